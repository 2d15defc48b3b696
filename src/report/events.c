#include "memspy/report/events.h"

#include "memspy/base/alloc.h"
#include "memspy/base/text.h"
#include "memspy/report/frame_json.h"
#include "memspy/report/json.h"
#include "memspy/report/label.h"
#include "memspy/report/outcome.h"

/* The daemon's own event stands for the peak if it came no more than this long before. */
#define PEAK_DELAY_MAX (60 * MS_SECOND)
/* Only the latest events have their frames in JSON, up to this many frames. */
#define JSON_FRAMES_MAX 200000

static void add_peak(const struct ms_report *report, ms_told_events *events)
{
    const struct ms_profile *profile = report->profile;
    const struct ms_peak *peak = &report->estimate->peak;
    if (!ms_peak_is_notable(report->estimate) || !peak->lines.count)
        return;
    ms_vec_each(event, &profile->timeline.events) {
        if (event->kind == MS_EVENT_PEAK &&
            peak->size.date + MS_SECOND - event->date < PEAK_DELAY_MAX)
            return;
    }
    const struct ms_line_weight *line = peak->lines.items;
    struct ms_event event = {.date = peak->size.date, .kind = MS_EVENT_PEAK, .stack = line->stack};
    ms_vec_each(tally, &peak->raised) {
        if (tally->stack == line->stack && tally->thread < profile->threads.count)
            event.process = profile->threads.items[tally->thread].process;
    }
    ms_autofree char *label = ms_short_label(&profile->frames.items[line->frame], true);
    ms_vec_push(events,
                (struct ms_told_event){
                    event, ms_format("Memory was at its most, %s. It was raised in %s by about %s.",
                                     ms_size_text(peak->size.bytes).text, label,
                                     ms_size_text(line->weight).text)});
}

static int by_date(const void *left, const void *right)
{
    const struct ms_event *a = left;
    const struct ms_event *b = right;
    return MS_COMPARE(a->date, b->date) ?: MS_COMPARE(a->kind, b->kind);
}

ms_told_events ms_events_list(const struct ms_report *report)
{
    const struct ms_profile *profile = report->profile;
    ms_told_events events = {0};
    if (report->baseline || (!profile->recording.has_waits && !profile->timeline.events.count))
        return events;
    ms_vec_each(event, &profile->timeline.events)
        ms_vec_push(&events, (struct ms_told_event){*event, ms_escape(event->text, "")});
    ms_vec_each(end, &profile->timeline.ends) {
        struct ms_event event = {.date = end->date,
                                 .kind = MS_EVENT_DEATH,
                                 .process = end->process,
                                 .stack = end->stack};
        if (ms_end_is_death(profile, end))
            ms_vec_push(&events, (struct ms_told_event){event, ms_end_text(profile, end)});
    }
    if (report->estimate)
        add_peak(report, &events);
    ms_vec_sort(&events, by_date);
    return events;
}

void ms_told_events_free(ms_told_events *events)
{
    ms_vec_each(told, events)
        free(told->text);
    ms_vec_free(events);
}

/* Each kind keeps its latest in turn, so that a thousand deaths do not hide one deadlock. */
void ms_events_choose(ms_told_events *events, size_t limit)
{
    size_t counts[MS_EVENT_KIND_COUNT] = {0};
    size_t shares[MS_EVENT_KIND_COUNT] = {0};
    ms_vec_each(told, events)
        counts[told->event.kind]++;
    for (size_t left = MS_MIN(limit, events->count), kind = 0; left;
         kind = (kind + 1) % MS_EVENT_KIND_COUNT) {
        left -= shares[kind] < counts[kind];
        shares[kind] += shares[kind] < counts[kind];
    }
    size_t kept = 0;
    ms_vec_each(told, events) {
        if (counts[told->event.kind]-- <= shares[told->event.kind])
            events->items[kept++] = *told;
        else
            free(told->text);
    }
    events->count = kept;
}

char *ms_event_title(const struct ms_event *event)
{
    const char *kind = ms_event_kind_name(event->kind);
    return event->length ? ms_format("%s, for %s%s", kind, event->is_over ? "" : "at least ",
                                     ms_duration_text(event->length).text)
                         : ms_strdup(kind);
}

char *ms_event_file_text(const struct ms_event *event)
{
    ms_autofree char *name = event->file ? ms_escape(event->file, "") : NULL;
    return name ? ms_format("Saved %s%s.", name, event->lacks_file ? ", since removed" : "") : NULL;
}

bool ms_write_events(FILE *out, const struct ms_report *report)
{
    ms_told_events events = ms_events_list(report);
    size_t count = events.count;
    ms_events_choose(&events, report->row_limit);
    if (count)
        fputs("\nEvents:\n", out);
    ms_vec_each(told, &events) {
        ms_autofree char *title = ms_event_title(&told->event);
        ms_autofree char *file = ms_event_file_text(&told->event);
        fprintf(out, "  %s  %s\n    %s\n", ms_date_text(told->event.date, MS_DATE_FORMAT).text,
                title, told->text);
        if (file)
            fprintf(out, "    %s\n", file);
    }
    if (count > events.count)
        fprintf(out, "  ... and %zu earlier; --rows shows more, and -f json has them all.\n",
                count - events.count);
    ms_told_events_free(&events);
    return count;
}

json_t *ms_events_json(const struct ms_report *report)
{
    const struct ms_profile *profile = report->profile;
    ms_told_events events = ms_events_list(report);
    ms_autofree json_t **stacks = ms_alloc(events.count * sizeof(json_t *));
    json_t *rows = json_array();
    for (size_t i = events.count, frames = 0; i-- > 0; frames += json_array_size(stacks[i]))
        stacks[i] = frames < JSON_FRAMES_MAX ? ms_stack_json(profile, events.items[i].event.stack)
                                             : json_array();
    ms_vec_each(told, &events) {
        const struct ms_event *event = &told->event;
        json_array_append_new(
            rows,
            json_pack("{ss so sf so sb si so ss so so}", "kind", ms_event_kind_name(event->kind),
                      "at", ms_moment_json(profile, event->date), "time", ms_seconds(event->date),
                      "seconds", event->length ? json_real(ms_seconds(event->length)) : json_null(),
                      "partial", event->length && !event->is_over, "pid",
                      profile->processes.items[event->process].pid, "tid",
                      event->tid ? json_integer(event->tid) : json_null(), "text", told->text,
                      "file", ms_json_text(event->lacks_file ? NULL : event->file), "frames",
                      stacks[told - events.items]));
    }
    ms_told_events_free(&events);
    return rows;
}
