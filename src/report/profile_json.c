/* Writes the summary of a profile as JSON, for scripts. One of the writers in formats.h. */
#include "memspy/base/alloc.h"
#include "memspy/report/events.h"
#include "memspy/report/formats.h"
#include "memspy/report/frame_json.h"
#include "memspy/report/json.h"
#include "memspy/report/outcome.h"
#include "memspy/report/parts.h"
#include "memspy/report/time_json.h"
#include "memspy/report/verdict.h"

#define SCHEMA 1

static json_t *bytes_json(double bytes)
{
    return json_integer((json_int_t)MS_MIN(MS_MAX(bytes, -0x1p62), 0x1p62));
}

static json_t *line_json(const struct ms_profile *profile, struct ms_line_weight line)
{
    json_t *row = ms_place_json(profile, line.frame, true);
    json_object_set_new(row, "bytes", bytes_json((double)line.weight));
    json_object_set_new(row, "frames", ms_stack_json(profile, line.stack));
    return row;
}

static json_t *lines_json(const struct ms_profile *profile, const struct ms_tallies *tallies)
{
    json_t *rows = json_array();
    ms_lines lines = {0};
    ms_lines_sum(profile, tallies, &lines);
    ms_vec_each(line, &lines)
        json_array_append_new(rows, line_json(profile, *line));
    ms_vec_free(&lines);
    return rows;
}

static json_t *holders_json(const struct ms_leak_estimate *estimate)
{
    json_t *rows = json_array();
    ms_vec_each(holder, &estimate->holders)
        json_array_append_new(
            rows, line_json(estimate->profile,
                            (struct ms_line_weight){.frame = holder->frame,
                                                    .stack = holder->stack,
                                                    .weight = (uint64_t)holder->bytes}));
    return rows;
}

struct parts {
    json_t *rows;
    json_int_t rest;
};

/* Keeps the rows in order, largest first. Takes over @lines. */
static void add_part(struct parts *parts, const char *kind, double bytes, json_t *lines)
{
    json_t *row = json_pack("{ss so so}", "kind", kind, "bytes", bytes_json(bytes), "lines",
                            lines ?: json_array());
    json_int_t own = json_integer_value(json_object_get(row, "bytes"));
    size_t index = 0;
    while (index < json_array_size(parts->rows) &&
           json_integer_value(json_object_get(json_array_get(parts->rows, index), "bytes")) >= own)
        index++;
    parts->rest -= own;
    if (own)
        json_array_insert(parts->rows, index, row);
    json_decref(row);
}

static json_t *parts_json(const struct ms_leak_estimate *estimate, json_int_t grew)
{
    const struct ms_profile *profile = estimate->profile;
    const struct ms_growth_parts *all = &estimate->parts;
    struct parts parts = {.rows = json_array(), .rest = grew};
    add_part(&parts, "held", (double)estimate->held_by_holders + estimate->in_other_threads,
             holders_json(estimate));
    add_part(&parts, "raised", (double)all->touched.weight, lines_json(profile, &all->touched));
    add_part(&parts, "copy-on-write", all->copied, lines_json(profile, &all->copiers));
    add_part(&parts, "free-in-malloc", all->free_in_malloc, lines_json(profile, &all->freers));
    add_part(&parts, "free-in-pymalloc", all->free_in_python, lines_json(profile, &all->freers));
    add_part(&parts, "files", all->files, NULL);
    add_part(&parts, "turnover", estimate->account.growth.bytes - estimate->account.of_present,
             NULL);
    add_part(&parts, "unexplained", (double)parts.rest, NULL);
    return parts.rows;
}

static json_t *processes_json(const struct ms_leak_estimate *estimate)
{
    const struct ms_profile *profile = estimate->profile;
    json_t *rows = json_array();
    ms_ids processes = {0};
    ms_list_processes_by_growth(estimate, &processes);
    ms_vec_each(index, &processes) {
        const struct ms_process_account *account = &estimate->account.processes.items[*index];
        uint32_t frame = estimate->parts.main_lines.items[*index];
        json_array_append_new(
            rows,
            json_pack(
                "{si so so sb so}", "pid", profile->processes.items[*index].pid, "grew",
                account->is_judged || account->growth.bytes ? bytes_json(account->growth.bytes)
                                                            : json_null(),
                "size", bytes_json((double)account->growth.last), "ended", !account->is_present,
                "line", frame == MS_NO_FRAME ? json_null() : ms_place_json(profile, frame, true)));
    }
    ms_vec_free(&processes);
    return rows;
}

static json_t *memory_json(const struct ms_leak_estimate *estimate)
{
    const struct ms_profile *profile = estimate->profile;
    const struct ms_peak *peak = &estimate->peak;
    struct ms_limit limit = estimate->account.limit;
    json_t *grew = bytes_json(ms_verdict_growth(estimate));
    bool is_reached = estimate->verdict == MS_VERDICT_GROWING && limit.reached_at;
    return json_pack(
        "{ss so so so so so so so so}", "verdict", ms_verdict_name(estimate->verdict), "grew", grew,
        "peak", peak->size.bytes ? bytes_json((double)peak->size.bytes) : json_null(), "peak_at",
        peak->size.bytes ? ms_moment_json(profile, peak->size.date) : json_null(), "limit",
        limit.bytes ? bytes_json((double)limit.bytes) : json_null(), "limit_at",
        is_reached ? ms_moment_json(profile, limit.reached_at) : json_null(), "parts",
        parts_json(estimate, json_integer_value(grew)), "peak_lines",
        lines_json(profile, &peak->raised), "processes", processes_json(estimate));
}

static int largest_first(const void *left, const void *right)
{
    const struct ms_end *a = left;
    const struct ms_end *b = right;
    return MS_COMPARE(b->facts.resident, a->facts.resident) ?: MS_COMPARE(a->date, b->date);
}

static json_t *ends_json(const struct ms_profile *profile)
{
    json_t *rows = json_array();
    MS_VEC(struct ms_end) ends = {0};
    ms_vec_each(end, &profile->timeline.ends)
        ms_vec_push(&ends, *end);
    ms_vec_sort(&ends, largest_first);
    ms_vec_each(end, &ends)
        json_array_append_new(
            rows,
            json_pack("{si so so so sb so so}", "pid", profile->processes.items[end->process].pid,
                      "at", ms_moment_json(profile, end->date), "signal",
                      ms_json_label(ms_end_signal_name(end)), "status",
                      end->facts.cause == MS_END_EXIT ? json_integer(end->facts.code) : json_null(),
                      "oom_killed", end->facts.by_oom_killer, "resident",
                      bytes_json((double)end->facts.resident), "frames",
                      ms_stack_json(profile, end->stack)));
    ms_vec_free(&ends);
    return rows;
}

void ms_write_json(FILE *out, const struct ms_report *report)
{
    const struct ms_profile *profile = report->profile;
    json_t *root = json_pack("{si so ss}", "schema", SCHEMA, "seconds",
                             ms_moment_json(profile, profile->recording.end), "mode",
                             ms_mode_name(profile->recording.mode));
    json_object_set_new(root, "events", ms_events_json(report));
    ms_add_time_json(root, report);
    json_object_set_new(root, "memory", memory_json(report->estimate));
    json_object_set_new(root, "ends", ends_json(profile));
    ms_json_print(out, root);
}
