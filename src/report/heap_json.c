/* Writes a heap report as JSON, for --json and for heap_html.c. See heap.h. */
#include "memspy/base/clock.h"
#include "memspy/report/heap.h"
#include "memspy/report/json.h"

static json_t *resident_json(const struct ms_resident *now, const struct ms_resident *before)
{
    json_t *object = json_object();
#define ADD_PART(key, member) \
    json_object_set_new(object, key, json_integer((json_int_t)(now->member - before->member)));
    MS_RESIDENT_PARTS(ADD_PART)
#undef ADD_PART
    return object;
}

static json_t *type_json(const char *name, int64_t count, int64_t bytes)
{
    return json_pack("{ss sI sI}", "name", name, "count", (json_int_t)count, "bytes",
                     (json_int_t)bytes);
}

static json_t *if_true(bool flag)
{
    return flag ? json_true() : NULL;
}

static json_t *holder_json(json_t *path, const char *type, int64_t bytes, uint64_t count)
{
    return json_pack("{so ss sI sI}", "path", path, "type", type, "bytes", (json_int_t)bytes,
                     "count", (json_int_t)count);
}

static json_t *holders_json(const struct ms_heap_snapshot *snapshot, const ms_holder_rows *rows,
                            bool by_change)
{
    json_t *array = json_array();
    ms_vec_each(row, rows) {
        const struct ms_retainer *retainer = &snapshot->retainers.items[row->retainer];
        const struct ms_chain *chain = &snapshot->chains.items[retainer->chain];
        json_t *holder =
            holder_json(ms_json_label(ms_chain_text(snapshot, retainer->chain, 0)), chain->type,
                        by_change ? row->change : (int64_t)retainer->bytes, retainer->count);
        json_object_update_new(holder, json_pack("{so* so* so*}", "native",
                                                 retainer->native && !by_change
                                                     ? json_integer((json_int_t)retainer->native)
                                                     : NULL,
                                                 "estimate", if_true(ms_is_estimate(retainer)),
                                                 "guessed", if_true(chain->is_guessed)));
        json_array_append_new(array, holder);
    }
    return array;
}

static json_t *sharing_json(const struct ms_heap_snapshot *snapshot)
{
    return snapshot->proportional
               ? json_pack("{so so sI}", "private",
                           resident_json(&snapshot->resident, &snapshot->shared), "shared",
                           resident_json(&snapshot->shared, &(struct ms_resident){0}),
                           "proportional", (json_int_t)snapshot->proportional)
               : NULL;
}

static json_t *arenas_json(const struct ms_heap_snapshot *snapshot)
{
    json_t *array = snapshot->arenas.count ? json_array() : NULL;
    ms_vec_each(arena, &snapshot->arenas)
        json_array_append_new(
            array, json_pack("{ss so* sI sI}", "allocator", ms_arena_name(arena->kind), "count",
                             arena->count ? json_integer((json_int_t)arena->count) : NULL, "bytes",
                             (json_int_t)arena->bytes, "free", (json_int_t)arena->free));
    return array;
}

static json_t *process_json(const struct ms_member_process *process,
                            const struct ms_member_process *earlier)
{
    json_t *holders = json_array();
    ms_vec_each(holder, &process->holders) {
        json_t *item = holder_json(json_string(holder->path), holder->type, (int64_t)holder->bytes,
                                   holder->count);
        int64_t growth;
        if (earlier && ms_member_holder_change(holder, earlier, &growth))
            json_object_set_new(item, "growth", json_integer(growth));
        json_array_append_new(holders, item);
    }
    return json_pack(
        "{si ss sI sb sb sf s{sI sI sI} so* so}", "pid", process->pid, "command", process->command,
        "objects", (json_int_t)process->objects, "approximate", process->is_approximate, "partial",
        process->is_partial, "pause_seconds", ms_seconds(process->pause), "resident", "total",
        (json_int_t)process->resident, "private", (json_int_t)(process->resident - process->shared),
        "shared", (json_int_t)process->shared, "growth",
        earlier ? json_integer((json_int_t)(process->resident - earlier->resident)) : NULL,
        "holders", holders);
}

static json_t *processes_json(const struct ms_findings *findings)
{
    json_t *array = findings->snapshot->processes.count ? json_array() : NULL;
    ms_vec_each(process, &findings->snapshot->processes)
        json_array_append_new(array, process_json(process, ms_earlier_process(findings, process)));
    return array;
}

static json_t *suspect_json(const struct ms_suspect_row *row, bool compares)
{
    const struct ms_suspect *suspect = row->suspect;
    json_t *functions = json_array();
    ms_vec_each(function, &suspect->functions)
        json_array_append_new(functions,
                              json_pack("{ss ss sI}", "function", function->name, "file",
                                        function->file, "count", (json_int_t)function->count));
    return json_pack("{ss ss sI sI ss ss? so so*}", "kind", ms_suspect_kind_name(suspect->kind),
                     "type", suspect->type, "count", (json_int_t)suspect->count, "bytes",
                     (json_int_t)suspect->bytes, "confidence", ms_confidence_name(row->confidence),
                     "ring", suspect->cycle, "functions", functions, "growth",
                     compares ? json_integer(row->change) : NULL);
}

static json_t *diff_json(const struct ms_findings *findings)
{
    const struct ms_heap_snapshot *snapshot = findings->snapshot;
    json_t *types = json_array();
    ms_vec_each(row, &findings->types) {
        if (row->count_change || row->bytes_change)
            json_array_append_new(types,
                                  type_json(row->total.name, row->count_change, row->bytes_change));
    }
    return json_pack("{sf so so so so}", "seconds",
                     ms_seconds(snapshot->date) - ms_seconds(findings->earlier->date), "types",
                     types, "holders", holders_json(snapshot, &findings->growers, true), "shrunk",
                     holders_json(findings->earlier, &findings->shrinkers, true), "resident",
                     resident_json(&snapshot->resident, &findings->earlier->resident));
}

static json_t *why_json(const struct ms_heap_report *report)
{
    const struct ms_heap_snapshot *snapshot = report->findings->snapshot;
    json_t *chains = json_array();
    ms_vec_each(number, &report->chains) {
        const struct ms_chain *chain = &snapshot->chains.items[*number];
        json_array_append_new(chains, json_pack("{so sI sI sb so*}", "path",
                                                ms_json_label(ms_chain_text(snapshot, *number, 0)),
                                                "count", (json_int_t)chain->count, "bytes",
                                                (json_int_t)chain->bytes, "repeats", chain->repeats,
                                                "guessed", if_true(chain->is_guessed)));
    }
    return json_pack("{ss so}", "type", report->explained->name, "chains", chains);
}

json_t *ms_heap_json(const struct ms_heap_report *report)
{
    const struct ms_findings *findings = report->findings;
    const struct ms_heap_snapshot *snapshot = findings->snapshot;
    json_t *types = json_array();
    json_t *suspects = json_array();
    json_t *notes = json_array();
    ms_vec_each(type, &snapshot->types)
        json_array_append_new(types,
                              type_json(type->name, (int64_t)type->count, (int64_t)type->bytes));
    ms_vec_each(row, &findings->suspects)
        json_array_append_new(suspects, suspect_json(row, findings->earlier));
    ms_vec_each(note, &snapshot->notes)
        json_array_append_new(notes, json_string(*note));

    json_t *root = json_pack(
        "{si si ss ss ss sI sI sb sb so}", "schema", 1, "pid", snapshot->pid, "python_version",
        snapshot->python_version, "command", snapshot->command, "host", snapshot->host, "time",
        (json_int_t)(snapshot->date / MS_SECOND), "objects", (json_int_t)snapshot->objects,
        "approximate", snapshot->is_approximate, "partial", snapshot->is_partial, "notes", notes);
    json_object_update_new(root, json_pack("{sf sI sI sf sf}", "pause_seconds",
                                           ms_seconds(snapshot->pause), "stopped_threads",
                                           (json_int_t)snapshot->stopped_threads, "copied_bytes",
                                           (json_int_t)snapshot->copied, "copy_seconds",
                                           ms_seconds(snapshot->copy_time), "analysis_seconds",
                                           ms_seconds(snapshot->analysis_time)));
    json_object_update_new(
        root,
        json_pack("{so so so so so* so*}", "resident",
                  resident_json(&snapshot->resident, &(struct ms_resident){0}), "types", types,
                  "holders", holders_json(snapshot, &findings->holders, false), "suspects",
                  suspects, "diff", findings->earlier ? diff_json(findings) : NULL, "why",
                  report->explained ? why_json(report) : NULL));
    json_object_update_new(root,
                           json_pack("{so* so* so*}", "sharing", sharing_json(snapshot), "arenas",
                                     arenas_json(snapshot), "processes", processes_json(findings)));
    return root;
}

void ms_write_heap_json(FILE *out, const struct ms_heap_report *report)
{
    ms_json_print(out, ms_heap_json(report));
}
