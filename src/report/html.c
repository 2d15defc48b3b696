/*
 * Writes a profile as one self-contained page, whose data page/capture.js reads. One of the writers
 * in formats.h.
 */
#include "memspy/base/alloc.h"
#include "memspy/base/buffer.h"
#include "memspy/base/clock.h"
#include "memspy/base/text.h"
#include "memspy/report/events.h"
#include "memspy/report/formats.h"
#include "memspy/report/html_findings.h"
#include "memspy/report/json.h"
#include "memspy/report/label.h"
#include "memspy/report/line_list.h"
#include "memspy/report/markup.h"
#include "memspy/report/outcome.h"
#include "memspy/report/parts.h"
#include "memspy/report/summary.h"
#include "memspy/report/verdict.h"

static double seconds_in(const struct ms_profile *profile, uint64_t date)
{
    return ms_seconds(date - MS_MIN(date, profile->recording.start));
}

static void add_code(json_t *root, const struct ms_profile *profile)
{
    ms_ids leaders = {0};
    ms_autofree uint32_t *numbers = ms_number_functions(profile, &leaders);
    json_t *functions = json_array();
    ms_vec_each(leader, &leaders) {
        const struct ms_frame *frame = &profile->frames.items[*leader];
        json_array_append_new(functions, json_pack("[oos]", ms_json_shown_text(frame->function),
                                                   ms_json_shown_text(frame->module ?: frame->file),
                                                   ms_origin_name(ms_frame_origin(frame))));
    }
    json_t *frames = json_array();
    for (size_t i = 0; i < profile->frames.count; i++) {
        const struct ms_frame *frame = &profile->frames.items[i];
        json_array_append_new(frames,
                              json_pack("[iioob]", (int)numbers[i], frame->line,
                                        ms_json_shown_text(frame->module ? frame->file : NULL),
                                        ms_json_shown_text(frame->source), frame->source_changed));
    }
    json_object_set_new(root, "functions", functions);
    json_object_set_new(root, "frames", frames);
    ms_vec_free(&leaders);
}

static void add_tasks(json_t *root, const struct ms_profile *profile)
{
    json_t *processes = json_array();
    ms_vec_each(process, &profile->processes)
        json_array_append_new(
            processes, json_pack("{si so so so sb}", "pid", process->pid, "role",
                                 ms_json_shown_text(ms_process_role(
                                     profile, (uint32_t)(process - profile->processes.items))),
                                 "command", ms_json_shown_text(process->command), "python",
                                 ms_json_shown_text(process->python_version), "freeThreaded",
                                 process->free_threaded));
    json_t *threads = json_array();
    ms_vec_each(thread, &profile->threads)
        json_array_append_new(
            threads, json_pack("{si si so}", "process", (int)thread->process, "tid", thread->tid,
                               "name", ms_json_shown_text(thread->name ?: thread->kernel_name)));
    json_object_set_new(root, "processes", processes);
    json_object_set_new(root, "threads", threads);
}

static json_t *gaps_json(const struct ms_profile *profile)
{
    json_t *gaps = json_array();
    const struct ms_interval *intervals = profile->timeline.intervals.items;
    for (size_t i = 1; i < profile->timeline.intervals.count; i++) {
        if (intervals[i].start > intervals[i - 1].end)
            json_array_append_new(gaps, json_pack("[ff]", seconds_in(profile, intervals[i - 1].end),
                                                  seconds_in(profile, intervals[i].start)));
    }
    return gaps;
}

static json_t *printed(void (*print)(FILE *, const struct ms_profile *),
                       const struct ms_profile *profile)
{
    struct ms_text_stream stream;
    print(ms_text_stream_open(&stream), profile);
    return ms_json_label(ms_text_stream_close(&stream));
}

/* Returns the leak estimate to show, or NULL. A comparison shows only time. */
static const struct ms_leak_estimate *estimate_of(const struct ms_report *report)
{
    return report->baseline ? NULL : report->estimate;
}

static json_t *verdict_json(const struct ms_leak_estimate *estimate)
{
    json_t *holders = json_array();
    ms_vec_each(holder, &estimate->holders)
        json_array_append_new(holders, json_pack("{si sf sf sf sf so}", "frame", (int)holder->frame,
                                                 "bytes", holder->bytes, "low", holder->low, "high",
                                                 holder->high, "samples", holder->samples, "blocks",
                                                 ms_json_label(ms_bucket_text(holder->bucket))));
    return json_pack("{so so so sb so}", "headline", ms_json_label(ms_verdict_headline(estimate)),
                     "remarks", ms_json_label(ms_leak_estimate_text(ms_write_remarks, estimate)),
                     "blindSpots",
                     ms_json_label(ms_leak_estimate_text(ms_write_blind_spots, estimate)),
                     "allocatedIsLow", estimate->allocated_is_low, "holders", holders);
}

static json_t *growers_json(const struct ms_leak_estimate *estimate)
{
    json_t *rows = json_array();
    ms_ids processes = {0};
    ms_list_processes_by_growth(estimate, &processes);
    ms_vec_each(index, &processes) {
        const struct ms_process_account *account = &estimate->account.processes.items[*index];
        json_array_append_new(
            rows, json_pack("{si sf sf sb sb si}", "process", (int)*index, "grew",
                            account->growth.bytes, "size", (double)account->growth.last, "isJudged",
                            account->is_judged, "hasEnded", !account->is_present, "frame",
                            (int)estimate->parts.main_lines.items[*index]));
    }
    ms_vec_free(&processes);
    return rows;
}

static json_t *memory_json(const struct ms_report *report)
{
    const struct ms_leak_estimate *estimate = estimate_of(report);
    const struct ms_profile *profile = report->profile;
    if (!estimate || !(profile->recording.memory || report->view == MS_VIEW_PEAK ||
                       ms_peak_is_notable(estimate)))
        return json_null();
    bool has_verdict = profile->recording.memory;
    /* Without growth, the peak is all that there is to see. */
    enum ms_view view = report->view == MS_VIEW_TIME ? MS_VIEW_HELD : report->view;
    if (!has_verdict ||
        (view == MS_VIEW_HELD && !estimate->held.weight && ms_peak_is_notable(estimate)))
        view = MS_VIEW_PEAK;
    return json_pack("{ss so so}", "view", ms_view_name(view), "verdict",
                     has_verdict ? verdict_json(estimate) : json_null(), "processes",
                     has_verdict && estimate->account.count > 1 ? growers_json(estimate)
                                                                : json_array());
}

static json_t *ends_json(const struct ms_profile *profile)
{
    json_t *ends = json_array();
    ms_vec_each(end, &profile->timeline.ends)
        json_array_append_new(ends, json_pack("{sf si sb so}", "time",
                                              seconds_in(profile, end->date), "process",
                                              (int)end->process, "isClean", !ms_end_is_unclean(end),
                                              "text", ms_json_label(ms_end_text(profile, end))));
    return ends;
}

/* Deaths are on the timeline already, as ends. */
static json_t *events_json(const struct ms_report *report)
{
    json_t *rows = json_array();
    ms_told_events events = ms_events_list(report);
    ms_vec_each(told, &events) {
        const struct ms_event *event = &told->event;
        if (event->kind != MS_EVENT_DEATH)
            json_array_append_new(
                rows,
                json_pack("{sf sf si ss ss}", "time", seconds_in(report->profile, event->date),
                          "length", ms_seconds(event->length), "process", (int)event->process,
                          "kind", ms_event_kind_name(event->kind), "text", told->text));
    }
    ms_told_events_free(&events);
    return rows;
}

static json_t *recording_json(const struct ms_recording *recording)
{
    return json_pack("{sf sf sf sf sf}", "start", ms_seconds(recording->start), "length",
                     ms_seconds(recording->end - recording->start), "period",
                     ms_seconds(recording->period), "meanPeriod",
                     ms_seconds(ms_mean_period(recording)), "observed",
                     ms_seconds(ms_observed_time(recording)));
}

static json_t *baseline_json(const struct ms_baseline *baseline)
{
    json_t *threads = json_array();
    ms_vec_each(thread, &baseline->threads)
        json_array_append_new(threads,
                              json_pack("{so so}", "name", ms_json_shown_text(thread->name), "role",
                                        ms_json_shown_text(thread->role)));
    return json_pack("{so so sb so}", "name", ms_json_shown_text(baseline->name), "recording",
                     recording_json(&baseline->recording), "comparesTotals",
                     baseline->compares_totals, "threads", threads);
}

static json_t *facts_json(const struct ms_report *report)
{
    const struct ms_profile *profile = report->profile;
    json_t *root = json_pack(
        "{so ss so so so so}", "recording", recording_json(&profile->recording), "mode",
        ms_mode_name(profile->recording.mode), "host", ms_json_shown_text(profile->recording.host),
        "gaps", gaps_json(profile), "quality", printed(ms_write_quality, profile), "caveats",
        printed(ms_write_caveats, profile));
    json_object_set_new(root, "baseline",
                        report->baseline ? baseline_json(report->baseline) : json_null());
    json_object_set_new(root, "memory", memory_json(report));
    json_object_set_new(root, "ends", ends_json(profile));
    json_object_set_new(root, "events", events_json(report));
    json_object_set_new(
        root, "hasWaits",
        json_boolean(profile->recording.has_waits || profile->recording.mode == MS_MODE_WALL));
    json_object_set_new(root, "findings", ms_findings_json(report));
    json_object_set_new(root, "openingMode", json_string(ms_mode_name(ms_opening_mode(report))));
    add_code(root, profile);
    add_tasks(root, profile);
    return root;
}

static void add_number(ms_buffer *bytes, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        ms_vec_push(bytes, (uint8_t)(number | 0x80));
    ms_vec_push(bytes, (uint8_t)number);
}

/* Adds the time since *@previous in microseconds, doubled, plus 1 if it is negative. */
static void add_step(ms_buffer *bytes, uint64_t *previous, uint64_t date)
{
    date /= MS_MICROSECOND;
    add_number(bytes, date >= *previous ? (date - *previous) * 2 : (*previous - date) * 2 + 1);
    *previous = date;
}

#define ADD_COLUMN(bytes, rows, row, value) \
    ms_vec_each(row, rows)                  \
    add_number(bytes, value)

/* Each table is its length and then its columns, all as variable-length numbers. */
static void add_tables(ms_buffer *bytes, const struct ms_report *report)
{
    const struct ms_profile *profile = report->profile;
    const struct ms_timeline *timeline = &profile->timeline;
    const struct ms_stack_tree *stacks = &profile->stacks;
    add_number(bytes, stacks->nodes.count);
    ADD_COLUMN(bytes, &stacks->nodes, node, (uint64_t)(node - stacks->nodes.items) - node->caller);
    ADD_COLUMN(bytes, &stacks->nodes, node, node->frame);
    ms_autofree uint32_t *credited = ms_credit_stacks(profile);
    ADD_COLUMN(bytes, &stacks->nodes, node, credited[node - stacks->nodes.items]);

    uint64_t date = profile->recording.start / MS_MICROSECOND;
    add_number(bytes, timeline->samples.count);
    ms_vec_each(sample, &timeline->samples)
        add_step(bytes, &date, sample->date);
    ADD_COLUMN(bytes, &timeline->samples, sample, sample->weight);
    ADD_COLUMN(bytes, &timeline->samples, sample, sample->stack);
    ADD_COLUMN(bytes, &timeline->samples, sample, sample->thread);
    ADD_COLUMN(bytes, &timeline->samples, sample, sample->state);
    ADD_COLUMN(bytes, &timeline->samples, sample, sample->cpu_time);

    date = profile->recording.start / MS_MICROSECOND;
    add_number(bytes, timeline->intervals.count);
    ms_vec_each(interval, &timeline->intervals)
        add_step(bytes, &date, interval->start);
    ADD_COLUMN(bytes, &timeline->intervals, interval, interval->end - interval->start);
    ADD_COLUMN(bytes, &timeline->intervals, interval, interval->stats.cpu_wait);

    date = profile->recording.start / MS_MICROSECOND;
    add_number(bytes, timeline->sizes.count);
    ms_vec_each(size, &timeline->sizes)
        add_step(bytes, &date, size->date);
    ADD_COLUMN(bytes, &timeline->sizes, size, size->process);
    ADD_COLUMN(bytes, &timeline->sizes, size, ms_counted_size(size));
    ADD_COLUMN(bytes, &timeline->sizes, size, size->details.limit);

    date = profile->recording.start / MS_MICROSECOND;
    add_number(bytes, timeline->page_changes.count);
    ms_vec_each(change, &timeline->page_changes)
        add_step(bytes, &date, change->date);
    ADD_COLUMN(bytes, &timeline->page_changes, change,
               (change->date - change->since) / MS_MICROSECOND);
    ADD_COLUMN(bytes, &timeline->page_changes, change,
               ms_stack_without_allocator(profile, change->stack));
    ADD_COLUMN(bytes, &timeline->page_changes, change, change->thread);
    ADD_COLUMN(bytes, &timeline->page_changes, change,
               ms_pages_raise_size(profile, change->kind) ? (uint64_t)MS_MAX(change->bytes, 0) : 0);
    ADD_COLUMN(bytes, &timeline->page_changes, change,
               ms_pages_raise_size(profile, change->kind) ? (uint64_t)MS_MAX(-change->bytes, 0)
                                                          : 0);

    const struct ms_tallies *base =
        report->baseline ? &report->baseline->tallies : &(struct ms_tallies){0};
    add_number(bytes, base->count);
    ADD_COLUMN(bytes, base, tally, tally->stack);
    ADD_COLUMN(bytes, base, tally, tally->thread);
    ADD_COLUMN(bytes, base, tally, tally->weight);

    const struct ms_leak_estimate *estimate = estimate_of(report) ?: &(struct ms_leak_estimate){0};
    date = profile->recording.start / MS_MICROSECOND;
    add_number(bytes, estimate->slices.count);
    ms_vec_each(slice, &estimate->slices)
        add_step(bytes, &date, slice->date);
    ADD_COLUMN(bytes, &estimate->slices, slice, slice->stack);
    ADD_COLUMN(bytes, &estimate->slices, slice, slice->thread);
    ADD_COLUMN(bytes, &estimate->slices, slice, slice->allocated);
    ADD_COLUMN(bytes, &estimate->slices, slice, slice->held);
}

static void write_base64(FILE *out, const ms_buffer *bytes)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < bytes->count; at += 3) {
        size_t count = MS_MIN(bytes->count - at, 3);
        uint32_t group = 0;
        for (size_t i = 0; i < count; i++)
            group |= (uint32_t)bytes->items[at + i] << (16 - 8 * i);
        for (size_t i = 0; i < 4; i++)
            putc_unlocked(i <= count ? digits[group >> (18 - 6 * i) & 63] : '=', out);
    }
}

void ms_write_html(FILE *out, const struct ms_report *report)
{
    ms_autofree char *title = ms_profile_title(report->profile);
    ms_page_begin(out, title, ms_page_body, facts_json(report));
    ms_buffer tables = {0};
    add_tables(&tables, report);
    ms_buffer_gzip(&tables);
    fputs("<script id=\"tables\" type=\"application/gzip\">", out);
    write_base64(out, &tables);
    ms_vec_free(&tables);
    fputs("</script>\n", out);
    ms_page_end(out, ms_page_script);
}
