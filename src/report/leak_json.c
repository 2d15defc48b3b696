/* Writes the answer of `memspy leak` as JSON, for --json and for leak_html.c. See leak.h. */
#include "memspy/report/frame_json.h"
#include "memspy/report/leak.h"

static json_t *frames_json(const struct ms_cause_line *line)
{
    json_t *array = json_array();
    ms_ids frames = {0};
    ms_stack_frames(&line->profile->stacks, line->stack, &frames);
    ms_vec_each(frame, &frames)
        json_array_append_new(array, ms_frame_json(&line->profile->frames.items[*frame]));
    ms_vec_free(&frames);
    return array;
}

static json_t *line_json(const struct ms_cause_line *line)
{
    static const char *const bases[] = {
        [MS_LINE_ADDS] = "write",   [MS_LINE_ALLOCATES] = "allocation", [MS_LINE_TOUCHES] = "fault",
        [MS_LINE_COPIES] = "fault", [MS_LINE_MATCHES] = "source",
    };
    const struct ms_frame *frame = &line->profile->frames.items[line->frame];
    return json_pack("{so so so sb ss so}", "function", ms_json_text(frame->function), "file",
                     ms_json_text(frame->file), "line",
                     frame->line ? json_integer(frame->line) : json_null(), "inferred",
                     line->is_inferred, "basis", bases[line->basis], "source",
                     ms_json_text(frame->source));
}

static json_t *cause_json(const struct ms_leak_answer *answer, const struct ms_cause *cause)
{
    static const char *const kinds[] = {
        [MS_CAUSE_HOLDER] = "holder",
        [MS_CAUSE_NATIVE] = "native",
        [MS_CAUSE_EXTENSION] = "extension",
        [MS_CAUSE_GARBAGE] = "garbage",
        [MS_CAUSE_FRAGMENTATION] = "fragmentation",
        [MS_CAUSE_COPY_ON_WRITE] = "copy-on-write",
        [MS_CAUSE_RESOURCE] = "resource",
    };
    json_t *other_lines = json_array();
    for (size_t i = 1; i < cause->line_count; i++)
        json_array_append_new(other_lines, line_json(&cause->lines[i]));
    return json_pack("{ss si sI ss ss? ss? ss? so so so ss?}", "kind", kinds[cause->kind], "pid",
                     ms_series_last(&answer->evidence->series)->pid, "bytes",
                     (json_int_t)cause->bytes, "name", cause->name, "path", cause->path, "type",
                     cause->type, "detail", cause->detail, "line",
                     cause->line_count ? line_json(&cause->lines[0]) : json_null(), "frames",
                     cause->line_count ? frames_json(&cause->lines[0]) : json_array(),
                     "other_lines", other_lines, "advice", cause->advice);
}

static json_t *workers_json(const struct ms_leak_answer *answer)
{
    return answer->workers ? json_pack("{si si si si}", "count", answer->workers, "growing",
                                       answer->growing_workers, "checked", answer->checked_workers,
                                       "sharing", answer->sharing_workers)
                           : json_null();
}

json_t *ms_leak_json(const struct ms_leak_answer *answer)
{
    static const char *const verdicts[] = {[MS_VERDICT_UNKNOWN] = "unknown",
                                           [MS_VERDICT_STEADY] = "steady",
                                           [MS_VERDICT_GROWING] = "growing"};
    const struct ms_heap_snapshot *last = ms_series_last(&answer->evidence->series);
    json_t *causes = json_array();
    json_t *others = json_array();
    json_t *notes = json_array();
    ms_vec_each(cause, &answer->causes)
        json_array_append_new(causes, cause_json(answer, cause));
    ms_vec_each(other, &answer->others)
        json_array_append_new(others, json_pack("{ss ss? sI ss}", "path", other->path, "type",
                                                other->type, "bytes", (json_int_t)other->bytes,
                                                "reason", ms_pattern_text(other->growth.pattern)));
    ms_vec_each(note, &answer->notes)
        json_array_append_new(notes, json_string(*note));
    return json_pack(
        "{si ss sf sI sI so so so si ss ss si so so}", "schema", 1, "verdict",
        verdicts[answer->verdict], "seconds", answer->seconds, "grew", (json_int_t)answer->grew,
        "unexplained", (json_int_t)answer->unexplained, "causes", causes, "not_leaks", others,
        "watch_for", answer->watch_for ? json_real(answer->watch_for) : json_null(), "pid",
        last->pid, "command", last->command, "python_version", last->python_version, "snapshots",
        (int)answer->evidence->series.count, "workers", workers_json(answer), "notes", notes);
}

void ms_write_leak_json(FILE *out, const struct ms_leak_answer *answer)
{
    ms_json_print(out, ms_leak_json(answer));
}
