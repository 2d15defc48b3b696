/* Writes a heap report as text. See heap.h. */
#include <inttypes.h>
#include <string.h>

#include "memspy/base/clock.h"
#include "memspy/base/text.h"
#include "memspy/report/heap.h"
#include "memspy/report/table.h"

#define FUNCTIONS_SHOWN 5
#define HOLDERS_OF_PROCESS 3
/* A change of fewer bytes is noise in any running program. */
#define CHANGE_MIN 1024

struct change_text {
    char text[32];
};

static uint64_t magnitude(int64_t number)
{
    return number < 0 ? -(uint64_t)number : (uint64_t)number;
}

static const char *sign_of(int64_t number)
{
    return number < 0 ? "-" : number ? "+" : "";
}

static struct change_text size_change(int64_t bytes)
{
    struct change_text result;
    snprintf(result.text, sizeof(result.text), "%s%s", sign_of(bytes),
             ms_size_text(magnitude(bytes)).text);
    return result;
}

static struct change_text count_change(int64_t count)
{
    struct change_text result;
    snprintf(result.text, sizeof(result.text), "%s%s", sign_of(count),
             ms_count_text(magnitude(count)).text);
    return result;
}

static void write_heading(FILE *out, const struct ms_findings *findings)
{
    const struct ms_heap_snapshot *snapshot = findings->snapshot;
    fprintf(out, "Process %d%s, Python %s: %s\n%s objects at %s on %s%s%s\n", snapshot->pid,
            snapshot->processes.count ? " and its descendants" : "", snapshot->python_version,
            snapshot->command, ms_count_text(snapshot->objects).text,
            ms_date_text(snapshot->date, MS_DATE_FORMAT " %Z").text, snapshot->host,
            snapshot->is_approximate ? " (approximate)" : "",
            snapshot->is_partial ? " (partial)" : "");
    ms_autofree char *comparison = findings->earlier ? ms_heap_comparison_text(findings) : NULL;
    if (comparison)
        fprintf(out, "%s\n", comparison);
}

static void write_process(FILE *out, const struct ms_findings *findings,
                          const struct ms_member_process *process)
{
    const struct ms_member_process *earlier = ms_earlier_process(findings, process);
    fprintf(out, "%8d  %10s  %10s  ", process->pid, ms_size_text(process->resident).text,
            ms_size_text(process->resident - process->shared).text);
    if (findings->earlier)
        fprintf(out, "%10s  ",
                earlier ? size_change((int64_t)(process->resident - earlier->resident)).text
                        : "new");
    fprintf(out, "%13s  %s%s%s\n", ms_count_text(process->objects).text, process->command,
            process->is_approximate ? " (approximate)" : "",
            process->is_partial ? " (partial)" : "");
    ms_autofree bool *is_shown = ms_alloc(process->holders.count);
    for (size_t row = 0; row < HOLDERS_OF_PROCESS; row++) {
        const struct ms_member_holder *best = NULL;
        int64_t most = CHANGE_MIN;
        ms_vec_each(holder, &process->holders) {
            int64_t weight = (int64_t)holder->bytes;
            if (earlier)
                ms_member_holder_change(holder, earlier, &weight);
            if (weight > most && !is_shown[holder - process->holders.items]) {
                best = holder;
                most = weight;
            }
        }
        if (!best)
            break;
        is_shown[best - process->holders.items] = true;
        fprintf(out, "%20s    %s\n",
                earlier ? size_change(most).text : ms_size_text(best->bytes).text, best->path);
    }
}

static int most_private_first(const void *left, const void *right)
{
    const struct ms_member_process *a = left;
    const struct ms_member_process *b = right;
    return MS_COMPARE(b->resident - b->shared, a->resident - a->shared)
               ?: MS_COMPARE(a->pid, b->pid);
}

static void write_processes(FILE *out, const struct ms_heap_report *report)
{
    const struct ms_heap_snapshot *snapshot = report->findings->snapshot;
    MS_VEC(struct ms_member_process) sorted = {0};
    if (!snapshot->processes.count)
        return;
    ms_vec_each(process, &snapshot->processes)
        ms_vec_push(&sorted, *process);
    ms_vec_sort(&sorted, most_private_first);
    fprintf(out, "\n%8s  %10s  %10s  %s%13s  COMMAND, AND HOLDERS\n", "PID", "RESIDENT", "PRIVATE",
            report->findings->earlier ? "    GROWTH  " : "", "OBJECTS");
    ms_vec_each(process, &sorted)
        write_process(out, report->findings, process);
    ms_vec_free(&sorted);
    fprintf(out, "\n%s\n", MS_WHOLE_TREE_TEXT);
}

#define WRITE_PART(member) \
    write_part(out, findings, now->member, before->member, findings->snapshot->shared.member)

static void write_part(FILE *out, const struct ms_findings *findings, uint64_t bytes,
                       uint64_t before, uint64_t shared)
{
    fprintf(out, "%10s  %3.0f%%  ", ms_size_text(bytes).text,
            ms_percent(bytes, findings->snapshot->resident.total));
    if (findings->earlier)
        fprintf(out, "%10s  ", size_change((int64_t)(bytes - before)).text);
    if (findings->snapshot->proportional)
        fprintf(out, "%10s  %10s  ", ms_size_text(bytes - shared).text, ms_size_text(shared).text);
}

static void write_resident(FILE *out, const struct ms_findings *findings)
{
    const struct ms_resident *now = &findings->snapshot->resident;
    const struct ms_resident *before = findings->earlier ? &findings->earlier->resident : now;
    fputc('\n', out);
    if (findings->snapshot->proportional)
        fprintf(out, "%10s        %s%10s  %10s\n", "BYTES", findings->earlier ? "    GROWTH  " : "",
                "PRIVATE", "SHARED");
    WRITE_PART(total);
    fputs("Resident size\n", out);
    WRITE_PART(python_objects);
    fputs("  Python objects\n", out);
    WRITE_PART(allocator_free);
    fprintf(out, "  free in allocators: %s in Python's, %s in malloc\n",
            ms_size_text(now->python_allocator_free).text, ms_size_text(now->malloc_free).text);
    WRITE_PART(native_heap);
    fputs("  native heap in use\n", out);
    WRITE_PART(files);
    fputs("  files\n", out);
    WRITE_PART(other);
    fprintf(out, "  other, with %s of stacks", ms_size_text(now->stacks).text);
    if (now->shared_memory)
        fprintf(out, " and %s of shared memory", ms_size_text(now->shared_memory).text);
    fputc('\n', out);
    ms_autofree char *fragmentation = ms_fragmentation_text(findings->snapshot);
    if (fragmentation)
        fprintf(out, "%s\n", fragmentation);
}

static void write_types(FILE *out, const struct ms_heap_report *report)
{
    const struct ms_heap_snapshot *snapshot = report->findings->snapshot;
    uint64_t rest = 0;
    fprintf(out, "\n%10s  %13s  TYPE\n", "BYTES", "COUNT");
    for (size_t i = 0; i < snapshot->types.count; i++) {
        const struct ms_type_total *type = &snapshot->types.items[i];
        if (i < report->rows)
            fprintf(out, "%10s  %13s  %s\n", ms_size_text(type->bytes).text,
                    ms_count_text(type->count).text, type->name);
        else
            rest += type->bytes;
    }
    if (snapshot->types.count > report->rows)
        fprintf(out, "%10s  %13s  and %zu more\n", ms_size_text(rest).text, "",
                snapshot->types.count - report->rows);
}

static bool write_type_change(FILE *out, const struct ms_type_row *row, bool is_first)
{
    if (is_first)
        fprintf(out, "\n%10s  %13s  %10s  %13s  TYPE\n", "GROWTH", "IN COUNT", "BYTES", "COUNT");
    fprintf(out, "%10s  %13s  %10s  %13s  %s\n", size_change(row->bytes_change).text,
            count_change(row->count_change).text, ms_size_text(row->total.bytes).text,
            ms_count_text(row->total.count).text, row->total.name);
    return false;
}

/* Writes the types that grew most, and then a few of those that shrank most. */
static void write_type_changes(FILE *out, const struct ms_heap_report *report)
{
    const struct ms_findings *findings = report->findings;
    bool is_first = true;
    for (size_t i = 0; i < findings->types.count; i++) {
        const struct ms_type_row *row = &findings->types.items[i];
        if (row->bytes_change > 0
                ? i < report->rows
                : row->bytes_change <= -CHANGE_MIN && findings->types.count - i <= report->rows / 3)
            is_first = write_type_change(out, row, is_first);
    }
    if (is_first)
        fputs("\nNo type grew.\n", out);
}

static void write_holder(FILE *out, const struct ms_heap_snapshot *snapshot,
                         const struct ms_holder_row *row, bool compares)
{
    const struct ms_retainer *retainer = &snapshot->retainers.items[row->retainer];
    const char *type = snapshot->chains.items[retainer->chain].type;
    ms_autofree char *path = ms_path_text(snapshot, retainer->chain);
    bool names_type =
        strcmp(type, "root") != 0 && strcmp(type, "thread") != 0 && strcmp(type, "task") != 0;
    fprintf(out, "%10s  %s", ms_size_text(retainer->bytes).text, path);
    if (retainer->count > 1)
        fprintf(out, "  %s × %s", ms_count_text(retainer->count).text, type);
    else if (names_type)
        fprintf(out, "  %s", type);
    const struct ms_retainer *bulk = &snapshot->retainers.items[row->bulk];
    if (row->bulk)
        fprintf(out, "%s mostly %s × %s", names_type ? "," : " ", ms_count_text(bulk->count).text,
                snapshot->chains.items[bulk->chain].type);
    if (compares && row->count_change && (row->bulk || retainer->count > 1))
        fprintf(out, " (%s)", count_change(row->count_change).text);
    if (retainer->native > retainer->bytes / 2)
        fprintf(out, "; %s native", ms_size_text(retainer->native).text);
    if (ms_is_estimate(retainer))
        fputs(" (estimate)", out);
    fputc('\n', out);
}

static void write_holders(FILE *out, const struct ms_heap_report *report)
{
    const struct ms_findings *findings = report->findings;
    const ms_holder_rows *rows = findings->earlier ? &findings->growers : &findings->holders;
    size_t count = MS_MIN(rows->count, report->rows);
    while (findings->earlier && count && rows->items[count - 1].change < CHANGE_MIN)
        count--;
    if (count)
        fprintf(out, "\n%s%10s  HOLDER\n", findings->earlier ? "    GROWTH  " : "", "RETAINED");
    else if (findings->earlier)
        fputs("\nNo holder grew.\n", out);
    for (size_t i = 0; i < count; i++) {
        if (findings->earlier)
            fprintf(out, "%10s  ", size_change(rows->items[i].change).text);
        write_holder(out, findings->snapshot, &rows->items[i], findings->earlier);
    }
    for (size_t i = 0; i < MS_MIN(findings->shrinkers.count, report->rows / 3); i++) {
        const struct ms_holder_row *row = &findings->shrinkers.items[i];
        if (row->change > -CHANGE_MIN)
            break;
        if (!i)
            fprintf(out, "\n%10s  %10s  HOLDER, AS IT WAS\n", "SHRANK", "FROM");
        fprintf(out, "%10s  ", size_change(row->change).text);
        write_holder(out, findings->earlier, row, true);
    }
}

static void write_suspects(FILE *out, const struct ms_heap_report *report)
{
    const struct ms_findings *findings = report->findings;
    if (findings->snapshot->was_searched_for_leaks || findings->suspects.count)
        fputs(findings->suspects.count ? "\nSuspected leaks in C extensions:\n"
                                       : "\nNo leak seen in C extensions.\n",
              out);
    for (size_t i = 0; i < MS_MIN(findings->suspects.count, report->rows); i++) {
        const struct ms_suspect_row *row = &findings->suspects.items[i];
        const struct ms_suspect *suspect = row->suspect;
        ms_autofree char *reason = ms_suspect_text(suspect);
        fprintf(out, "  %s: %s × %s", ms_suspect_kind_name(suspect->kind),
                ms_count_text(suspect->count).text, suspect->type);
        if (row->change)
            fprintf(out, " (%s)", count_change(row->change).text);
        fprintf(out, ", holding %s; confidence %s\n    %s.\n", ms_size_text(suspect->bytes).text,
                ms_confidence_name(row->confidence), reason);
        for (size_t j = 0; j < MS_MIN(suspect->functions.count, FUNCTIONS_SHOWN); j++) {
            const struct ms_suspect_function *function = &suspect->functions.items[j];
            fprintf(out, "    %s of %s (%s)\n", ms_count_text(function->count).text, function->name,
                    function->file);
        }
    }
}

static void write_chains(FILE *out, const struct ms_heap_report *report)
{
    const struct ms_heap_snapshot *snapshot = report->findings->snapshot;
    const struct ms_type_total *type = report->explained;
    uint64_t rest = type->count;
    fprintf(out, "\n%s × %s take %s.\n", ms_count_text(type->count).text, type->name,
            ms_size_text(type->bytes).text);
    if (!report->chains.count) {
        fputs("They are parts of other objects, and have no chains of their own.\n", out);
        return;
    }
    uint64_t in_chains = 0;
    ms_vec_each(index, &report->chains)
        in_chains += snapshot->chains.items[*index].bytes;
    if (in_chains > type->bytes)
        fputs("The rows include the other blocks that those objects point at.\n", out);
    fprintf(out, "\n%10s  %13s  SHORTEST CHAIN FROM A ROOT\n", "BYTES", "COUNT");
    for (size_t i = 0; i < MS_MIN(report->chains.count, report->rows); i++) {
        const struct ms_chain *chain = &snapshot->chains.items[report->chains.items[i]];
        ms_autofree char *path = ms_path_text(snapshot, report->chains.items[i]);
        fprintf(out, "%10s  %13s  %s\n", ms_size_text(chain->bytes).text,
                ms_count_text(chain->count).text, path);
        rest -= MS_MIN(rest, chain->count);
    }
    if (rest)
        fprintf(out, "%25s  by other chains\n", ms_count_text(rest).text);
}

void ms_write_heap_text(FILE *out, const struct ms_heap_report *report)
{
    const struct ms_findings *findings = report->findings;
    ms_autofree char *cost = ms_heap_cost_text(findings->snapshot);
    write_heading(out, findings);
    if (report->explained) {
        write_chains(out, report);
    } else {
        write_processes(out, report);
        write_resident(out, findings);
        (findings->earlier ? write_type_changes : write_types)(out, report);
        write_holders(out, report);
        write_suspects(out, report);
    }
    fputc('\n', out);
    ms_vec_each(note, &findings->snapshot->notes)
        fprintf(out, "%s\n", *note);
    fprintf(out, "%s\n", cost);
}
