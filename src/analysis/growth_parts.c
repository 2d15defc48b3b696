#include "memspy/analysis/growth_parts.h"

#include "memspy/analysis/survival.h"
#include "memspy/base/alloc.h"

/* Free space counts from this share of a process's growth. Less is the noise of its readings. */
#define FREE_SHARE_MIN 0.1
/*
 * Lines are charged for first touching pages only if this share of the growth is left. Where lines
 * are seen to hold the most, the rest is their young blocks, which any line may have touched first.
 */
#define REST_SHARE_MIN 0.3
/*
 * If page samples outweigh the growth by more than this, most stand for pages that were given back
 * and then mapped again at the same address, perhaps by another line.
 */
#define TOUCHED_TO_GROWTH_MAX 2
/*
 * Small blocks are much of the growth from this share. In a recording's first seconds they can be
 * under a half of it though nothing else leaks. If smaller, a leak in Arrow is found late.
 */
#define SMALL_SHARE_MIN 0.25
/* In bytes. Reading a process brings in fewer pages of files than this, and they are no finding. */
#define FILES_MIN (2 << 20)
/* A line churns if it gave back this many page samples, and so many for each one that stayed. */
#define CHURN_RELEASES_MIN 32
#define CHURN_RATIO 6

struct divider {
    const struct ms_profile *profile;
    struct ms_leak_estimate *estimate;
    MS_VEC(struct ms_tallies) held; /* by process */
    MS_VEC(ms_ids) rows;            /* by process: indexes into the page table */
    struct ms_map lines;            /* by frame: bits of enum evidence */
    struct ms_map sampled_threads;  /* those in which a breakpoint has seen an allocation */
};

/* What the sampled allocations of a line show. */
enum evidence {
    HAS_GROWING_SIZE = 1, /* a block of a size that grew, or a large one */
    HAS_FREED = 2,        /* the watched small blocks of a site were all freed */
    MAY_KEEP = 4,         /* those of a site were not, or are large */
};

/* Whether much of the growth that no line holds is in the small blocks that breakpoints can watch.
 */
static bool is_in_small_blocks(const struct ms_leak_estimate *estimate)
{
    double small = 0;
    for (unsigned bucket = 0; bucket < MS_BUCKET_LARGE; bucket++)
        small += estimate->unclaimed[bucket];
    return small >=
           (estimate->account.of_present - (double)estimate->held.weight) * SMALL_SHARE_MIN;
}

/* Only growth in small blocks gets evidence. Other growth may be in an allocator that is not read.
 */
static void gather_evidence(struct divider *divider)
{
    const struct ms_alloc_table *table = &divider->profile->alloc_table;
    if (!is_in_small_blocks(divider->estimate))
        return;
    ms_autofree struct ms_survival *survivals = ms_survival_estimate(divider->profile);
    for (size_t i = 0; i < table->sites.count; i++) {
        const struct ms_alloc_table_site *site = &table->sites.items[i];
        struct ms_map_entry *line =
            ms_map_put(&divider->lines, ms_line_to_blame(divider->profile, site->stack));
        bool is_large = site->bucket >= MS_BUCKET_LARGE;
        if (is_large || divider->estimate->unclaimed[site->bucket] > 0)
            line->number |= HAS_GROWING_SIZE;
        if (site->lives)
            line->number |= is_large || survivals[i].share > 0 ? MAY_KEEP : HAS_FREED;
    }
    ms_vec_each(row, &table->rows)
        ms_map_put(&divider->sampled_threads, row->thread);
}

/*
 * Small blocks share pages, so a temporary, such as a server's buffer for recv, often touches one
 * first for whoever keeps it later. In a thread that breakpoints see, a first touch therefore
 * counts only for a line that allocates a size that grew, and is not seen to free it all.
 */
static bool touches_for_others(const struct divider *divider, const struct ms_tally *pages)
{
    const struct ms_map_entry *line =
        ms_map_find(&divider->lines, ms_line_to_blame(divider->profile, pages->stack));
    uint64_t evidence = line ? line->number : 0;
    return (evidence & (HAS_FREED | MAY_KEEP)) == HAS_FREED ||
           (!(evidence & HAS_GROWING_SIZE) &&
            ms_map_find(&divider->sampled_threads, pages->thread));
}

enum pages_wanted {
    OLD_PAGES,
    ALL_PAGES,
    COPIED_PAGES,
};

/* Sums what the process's page samples had at its end. */
static void sum_pages(const struct divider *divider, uint32_t process, enum pages_wanted wanted,
                      struct ms_tallies *ret)
{
    const struct ms_profile *profile = divider->profile;
    const struct ms_process_account *account = &divider->estimate->account.processes.items[process];
    uint64_t edge = wanted == OLD_PAGES ? ms_edge_time(account->end - account->start) : 0;
    ms_tallies_clear(ret);
    ms_vec_each(index, &divider->rows.items[process]) {
        const struct ms_page_row *row = &profile->page_table.rows.items[*index];
        uint64_t bytes = ms_page_row_at_end(row, account->end);
        if (bytes && row->since + edge <= account->end && row->kind != MS_PAGES_OF_FILE &&
            (row->kind == MS_PAGES_COPIED) == (wanted == COPIED_PAGES))
            ms_tallies_add(
                ret, (struct ms_tally){.thread = row->thread,
                                       .stack = ms_stack_without_allocator(profile, row->stack),
                                       .weight = bytes});
    }
}

/* Takes from each line of @pages what it is known to hold, since that is counted already. */
static void subtract_held(const struct divider *divider, uint32_t process, struct ms_tallies *pages)
{
    struct ms_map held = {0};
    ms_vec_each(tally, &divider->held.items[process])
        ms_map_put(&held, ms_line_to_blame(divider->profile, tally->stack))->number +=
            tally->weight;
    ms_vec_each(tally, pages) {
        struct ms_map_entry *entry =
            ms_map_put(&held, ms_line_to_blame(divider->profile, tally->stack));
        uint64_t counted = MS_MIN(entry->number, tally->weight);
        entry->number -= counted;
        tally->weight -= counted;
        pages->weight -= counted;
    }
    ms_map_free(&held);
}

static void subtract_temporaries(const struct divider *divider, struct ms_tallies *pages)
{
    ms_vec_each(tally, pages) {
        if (touches_for_others(divider, tally)) {
            pages->weight -= tally->weight;
            tally->weight = 0;
        }
    }
}

/* Adds to @ret the frame of each line that gave back nearly all of its page samples. */
static void find_churners(const struct divider *divider, uint32_t process, struct ms_map *ret)
{
    const struct ms_profile *profile = divider->profile;
    uint64_t end = divider->estimate->account.processes.items[process].end;
    struct ms_map released = {0};
    struct ms_map stayed = {0};
    ms_vec_each(index, &divider->rows.items[process]) {
        const struct ms_page_row *row = &profile->page_table.rows.items[*index];
        uint32_t line = ms_line_to_blame(profile, ms_stack_without_allocator(profile, row->stack));
        ms_map_put(ms_page_row_at_end(row, end) ? &stayed : &released, line)->number++;
    }
    ms_map_each(line, &released) {
        uint64_t survivors = ms_map_put(&stayed, line->key)->number;
        if (line->number >= MS_MAX(CHURN_RELEASES_MIN, CHURN_RATIO * survivors))
            ms_map_put(ret, line->key);
    }
    ms_map_free(&released);
    ms_map_free(&stayed);
}

/*
 * The last pages of a burst of temporaries seem to stay if another line maps their addresses at
 * once, since only some faults are seen. So as much as other lines keep is taken from @churners.
 */
static void subtract_remapped(const struct ms_profile *profile, const struct ms_map *churners,
                              struct ms_tallies *pages)
{
    uint64_t churned = 0;
    ms_vec_each(tally, pages)
        churned +=
            ms_map_find(churners, ms_line_to_blame(profile, tally->stack)) ? tally->weight : 0;
    if (!churned)
        return;
    double share = MS_MIN((double)(pages->weight - churned) / (double)churned, 1);
    ms_vec_each(tally, pages) {
        if (!ms_map_find(churners, ms_line_to_blame(profile, tally->stack)))
            continue;
        uint64_t remapped = ms_scale(tally->weight, share);
        tally->weight -= remapped;
        pages->weight -= remapped;
    }
}

/* Adds @pages to @sum, scaled down to at most @most bytes. Returns how many it added. */
static double add_up_to(struct ms_tallies *sum, const struct ms_tallies *pages, double most)
{
    uint64_t before = sum->weight;
    double share = pages->weight ? MS_MIN(most / (double)pages->weight, 1) : 0;
    ms_vec_each(each, pages) {
        struct ms_tally tally = *each;
        tally.weight = (uint64_t)((double)tally.weight * share);
        if (tally.weight)
            ms_tallies_add(sum, tally);
    }
    return (double)(sum->weight - before);
}

static double take_free_space(double *sum, double free_space, double rest, double growth)
{
    double taken = MS_MIN(free_space, rest);
    taken = taken >= FREE_SHARE_MIN * growth ? taken : 0;
    *sum += taken;
    return taken;
}

static void charge_first_touches(struct divider *divider, uint32_t process, double rest)
{
    struct ms_tallies pages = {0};
    struct ms_map churners = {0};
    find_churners(divider, process, &churners);
    /* The newest pages are mostly of temporaries, unless one large block is replaced all the time.
     */
    for (enum pages_wanted wanted = OLD_PAGES; wanted <= ALL_PAGES; wanted++) {
        sum_pages(divider, process, wanted, &pages);
        subtract_held(divider, process, &pages);
        subtract_temporaries(divider, &pages);
        subtract_remapped(divider->profile, &churners, &pages);
        if ((double)pages.weight >= rest * 3 / 4)
            break;
    }
    add_up_to(&divider->estimate->parts.touched, &pages, rest);
    ms_map_free(&churners);
    ms_tallies_free(&pages);
}

static uint32_t main_line(const struct divider *divider, uint32_t process)
{
    const struct ms_process_account *account = &divider->estimate->account.processes.items[process];
    struct ms_tallies pages = {0};
    ms_lines lines = {0};
    const struct ms_tallies *held = &divider->held.items[process];
    sum_pages(divider, process,
              account->copied > account->growth.bytes / 2 ? COPIED_PAGES : ALL_PAGES, &pages);
    subtract_temporaries(divider, &pages);
    ms_lines_sum(divider->profile, (double)held->weight > account->growth.bytes / 2 ? held : &pages,
                 &lines);
    uint32_t frame = lines.count && (double)lines.items[0].weight >= account->growth.bytes / 3
                         ? lines.items[0].frame
                         : MS_NO_FRAME;
    ms_tallies_free(&pages);
    ms_vec_free(&lines);
    return frame;
}

static void divide(struct divider *divider, uint32_t process)
{
    struct ms_growth_parts *parts = &divider->estimate->parts;
    const struct ms_process_account *account = &divider->estimate->account.processes.items[process];
    const struct ms_free_space *free_space = &divider->estimate->free_spaces.items[process];
    double growth = account->growth.bytes;
    double rest = MS_MAX(
        growth - (double)divider->held.items[process].weight - free_space->in_other_threads, 0);
    double copied = MS_MIN(account->copied, rest);
    double files = account->files >= FILES_MIN ? MS_MIN(account->files, rest - copied) : 0;
    struct ms_tallies pages = {0};
    rest -= copied + files;
    parts->copied += copied;
    parts->files += files;
    sum_pages(divider, process, COPIED_PAGES, &pages);
    add_up_to(&parts->copiers, &pages, copied);

    double in_malloc = take_free_space(&parts->free_in_malloc, free_space->in_malloc, rest, growth);
    double in_python =
        take_free_space(&parts->free_in_python, free_space->in_python, rest - in_malloc, growth);
    sum_pages(divider, process, ALL_PAGES, &pages);
    add_up_to(&parts->touched_any, &pages, growth);
    uint64_t touched = pages.weight;
    subtract_held(divider, process, &pages);
    add_up_to(&parts->freers, &pages, in_malloc + in_python);
    rest -= in_malloc + in_python;
    /* Once lines are seen to hold many pages that others touched, a first touch shows nothing. */
    uint64_t passed_on = divider->held.items[process].weight - (touched - pages.weight);
    if (rest >= REST_SHARE_MIN * growth && (double)passed_on < rest / 2 &&
        (double)touched <= TOUCHED_TO_GROWTH_MAX * growth)
        charge_first_touches(divider, process, rest);
    ms_tallies_free(&pages);
}

void ms_growth_parts_compute(const struct ms_profile *profile, struct ms_leak_estimate *estimate)
{
    struct divider divider = {.profile = profile, .estimate = estimate};
    struct ms_growth_parts *parts = &estimate->parts;
    if (!profile->processes.count)
        return;
    ms_vec_lengthen(&divider.held, profile->processes.count);
    ms_vec_lengthen(&divider.rows, profile->processes.count);
    ms_vec_each(tally, &estimate->held)
        ms_tallies_add(&divider.held.items[profile->threads.items[tally->thread].process], *tally);
    ms_vec_each(row, &profile->page_table.rows)
        ms_vec_push(&divider.rows.items[row->process],
                    (uint32_t)(row - profile->page_table.rows.items));
    gather_evidence(&divider);
    for (uint32_t process = 0; process < profile->processes.count; process++) {
        const struct ms_process_account *account = &estimate->account.processes.items[process];
        ms_vec_push(&parts->main_lines,
                    account->growth.bytes ? main_line(&divider, process) : MS_NO_FRAME);
        if (account->is_present && account->growth.bytes)
            divide(&divider, process);
        ms_tallies_free(&divider.held.items[process]);
        ms_vec_free(&divider.rows.items[process]);
    }
    ms_vec_free(&divider.held);
    ms_vec_free(&divider.rows);
    ms_map_free(&divider.lines);
    ms_map_free(&divider.sampled_threads);
}
