#include "memspy/report/parts.h"

#include <math.h>

#include "memspy/analysis/growth_parts.h"
#include "memspy/base/alloc.h"
#include "memspy/report/label.h"
#include "memspy/report/line_list.h"

/* A part gets a paragraph from this share of the growth. Less counts as unexplained. */
#define PART_SHARE_MIN 0.05
#define COMMAND_LENGTH_MAX 48

/* Returns ", most by LINE", or "" if no line stands out. */
static char *main_line_text(const struct ms_profile *profile, const ms_lines *lines, double bytes,
                            const char *verb)
{
    if (!lines->count || (double)lines->items[0].weight < bytes / 3)
        return ms_strdup("");
    ms_autofree char *label = ms_short_label(&profile->frames.items[lines->items[0].frame], true);
    return ms_format(", %s %s", verb, label);
}

struct part {
    const char *name; /* NULL for the holders */
    double bytes;
    const struct ms_tallies *stacks; /* or NULL */
    const char *verb;                /* before its main line */
    const char *heading;             /* of a table of its lines, or NULL */
    const char *advice;
};

static void write_part(FILE *out, const struct ms_profile *profile, const struct part *part,
                       size_t limit)
{
    ms_lines lines = {0};
    if (part->stacks)
        ms_lines_sum(profile, part->stacks, &lines);
    ms_autofree char *line = main_line_text(profile, &lines, part->bytes, part->verb);
    fprintf(out, "%s: %s%s. %s\n", part->name, ms_amount_text(part->bytes).text, line,
            part->advice);
    if (limit && lines.count && part->heading) {
        fputc('\n', out);
        ms_write_lines(out, profile, &lines, part->heading, limit);
        fputc('\n', out);
    }
    ms_vec_free(&lines);
}

static void write_holders(FILE *out, const struct ms_leak_estimate *estimate, size_t limit)
{
    if (!limit || !estimate->holders.count)
        return;
    fprintf(out, "%s %s:\n\n",
            estimate->holders.count == 1 ? "This line holds" : "These lines hold",
            ms_size_text(estimate->held_by_holders).text);
    ms_write_holders(out, estimate, limit);
    fputc('\n', out);
}

static int largest_part_first(const void *left, const void *right)
{
    return MS_COMPARE(((const struct part *)right)->bytes, ((const struct part *)left)->bytes);
}

static void write_unexplained(FILE *out, const struct ms_leak_estimate *estimate, double rest,
                              double growth)
{
    unsigned largest = 0;
    double unclaimed = 0;
    for (unsigned bucket = 0; bucket < MS_BUCKET_COUNT; bucket++) {
        unclaimed += estimate->unclaimed[bucket];
        largest = estimate->unclaimed[bucket] > estimate->unclaimed[largest] ? bucket : largest;
    }
    unclaimed = MS_MIN(MS_MAX(unclaimed - (double)estimate->parts.touched.weight, 0), rest);
    fprintf(out, "Unexplained: %s.", ms_amount_text(rest).text);
    ms_autofree char *blocks = ms_bucket_text(largest);
    if (unclaimed >= PART_SHARE_MIN * growth)
        fprintf(out,
                " %s is in use, most in %s, but no line was seen to keep it; a longer recording "
                "may tell.",
                ms_amount_text(unclaimed).text, blocks);
    double young = growth * ms_seconds(estimate->young) / ms_seconds(estimate->account.duration);
    if (rest - unclaimed - young >= 2 * PART_SHARE_MIN * growth)
        fprintf(out,
                " %s may be free space or blocks in an allocator that memspy cannot read, older "
                "blocks being filled, or blocks that came too suddenly to be counted.",
                ms_amount_text(rest - unclaimed - young).text);
    if (estimate->course == MS_COURSE_GROWING && rest >= young / 2)
        fprintf(out, " Blocks from the last %s are too young to judge.",
                ms_duration_text(estimate->young).text);
    fputc('\n', out);
}

void ms_write_parts(FILE *out, const struct ms_leak_estimate *estimate, size_t limit)
{
    const struct ms_growth_parts *all = &estimate->parts;
    struct part parts[] = {
        {.bytes = (double)estimate->held_by_holders},
        {.name = "First touched by a line, and still resident",
         .bytes = (double)all->touched.weight,
         .stacks = &all->touched,
         .verb = "most by",
         .heading = "RAISED",
         .advice = "An allocator can pass such pages on to another line, which then holds them."},
        {.name = "Copies of shared pages",
         .bytes = all->copied,
         .stacks = &all->copiers,
         .verb = "most by",
         .heading = "COPIED",
         .advice = MS_COPIED_PAGES_ADVICE},
        {.name = estimate->is_musl ? "Free space in musl's malloc" : "Free space in glibc's malloc",
         .bytes = all->free_in_malloc,
         .stacks = &all->freers,
         .verb = "most first touched by",
         .advice = estimate->is_musl ? MS_MUSL_FREE_SPACE_ADVICE : MS_MALLOC_FREE_SPACE_ADVICE},
        {.name = "Free space in Python's allocator",
         .bytes = all->free_in_python,
         .stacks = &all->freers,
         .verb = "most first touched by",
         .advice = MS_PYTHON_FREE_SPACE_ADVICE},
        {.name = "Pages of files and shared memory",
         .bytes = all->files,
         .advice = MS_FILE_PAGES_ADVICE},
    };
    double growth = estimate->divided;
    double rest = growth - estimate->in_other_threads;
    if (!growth)
        return;
    if (estimate->in_other_threads)
        fprintf(out, "Other threads hold %s.\n", ms_amount_text(estimate->in_other_threads).text);
    qsort(parts, MS_COUNT(parts), sizeof(*parts), largest_part_first);
    for (const struct part *part = parts; part < parts + MS_COUNT(parts); part++) {
        if (!part->name)
            write_holders(out, estimate, limit);
        else if (part->bytes >= PART_SHARE_MIN * growth)
            write_part(out, estimate->profile, part, limit);
        else
            continue;
        rest -= part->bytes;
    }
    write_unexplained(out, estimate, MS_MAX(rest, 0), growth);

    double turnover = estimate->account.growth.bytes - estimate->account.of_present;
    if (fabs(turnover) >= PART_SHARE_MIN * growth)
        fprintf(out, "Those parts are of the processes that still run. %s %s.\n",
                turnover > 0 ? "Processes that started added" : "Processes that ended gave back",
                ms_amount_text(turnover).text);
}

struct ranked {
    double bytes;
    uint32_t process;
};

static int largest_first(const void *left, const void *right)
{
    const struct ranked *a = left;
    const struct ranked *b = right;
    return MS_COMPARE(b->bytes, a->bytes) ?: MS_COMPARE(a->process, b->process);
}

void ms_list_processes_by_growth(const struct ms_leak_estimate *estimate, ms_ids *ret)
{
    MS_VEC(struct ranked) ranking = {0};
    for (uint32_t i = 0; i < estimate->account.processes.count; i++) {
        const struct ms_process_account *account = &estimate->account.processes.items[i];
        if (account->start)
            ms_vec_push(&ranking, (struct ranked){.bytes = account->growth.bytes, .process = i});
    }
    ms_vec_sort(&ranking, largest_first);
    ms_vec_each(ranked, &ranking)
        ms_vec_push(ret, ranked->process);
    ms_vec_free(&ranking);
}

static void write_process(FILE *out, const struct ms_leak_estimate *estimate, uint32_t index)
{
    const struct ms_profile *profile = estimate->profile;
    const struct ms_process_account *account = &estimate->account.processes.items[index];
    struct ms_profiled_process process = profile->processes.items[index];
    ms_autofree char *command = ms_shorten(process.command, COMMAND_LENGTH_MAX);
    process.command = command;
    ms_autofree char *name = ms_process_text(&process);
    fprintf(out, "%10s  %10s  %s",
            account->growth.bytes ? ms_amount_text(account->growth.bytes).text
            : account->is_judged  ? "no"
                                  : "unknown",
            ms_size_text(account->growth.last).text, name);
    if (!account->is_present)
        fputs(", ended", out);
    uint32_t frame = estimate->parts.main_lines.items[index];
    ms_autofree char *label =
        frame == MS_NO_FRAME ? NULL : ms_short_label(&profile->frames.items[frame], true);
    fprintf(out, "%s%s\n", label ? ", most in " : "", label ?: "");
}

void ms_write_processes(FILE *out, const struct ms_leak_estimate *estimate, size_t limit)
{
    ms_ids processes = {0};
    if (estimate->account.count < 2)
        return;
    ms_list_processes_by_growth(estimate, &processes);
    size_t shown = MS_MIN(processes.count, limit);
    fprintf(out, "\n%10s  %10s  PROCESS, with its share of shared pages\n", "GREW", "SIZE");
    for (size_t i = 0; i < shown; i++)
        write_process(out, estimate, processes.items[i]);
    if (shown < processes.count)
        fprintf(out, "%24s... and %zu more%s\n", "", processes.count - shown,
                estimate->account.processes.items[processes.items[shown]].growth.bytes
                    ? ""
                    : ", which did not grow");
    fputc('\n', out);
    ms_vec_free(&processes);
}
