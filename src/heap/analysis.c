#include "memspy/heap/analysis.h"

#include <string.h>

#include "memspy/base/clock.h"
#include "memspy/base/text.h"
#include "memspy/heap/counts.h"
#include "memspy/heap/noise.h"
#include "memspy/heap/object_search.h"
#include "memspy/heap/retention.h"
#include "memspy/heap/storage.h"
#include "memspy/heap/strays.h"

/* A thread that is stopped inside an allocator leaves no more than this in doubt. */
#define TORN_BYTES_TO_TELL ((uint64_t)256 << 10)
#define BROKEN_TO_TELL 3
#define UNKNOWN_ALLOCATOR_BYTES ((uint64_t)512 << 10)

static int largest_first(const void *left, const void *right)
{
    const struct ms_type_total *a = left;
    const struct ms_type_total *b = right;
    return MS_COMPARE(b->bytes, a->bytes) ?: strcmp(a->name, b->name);
}

static void add_part(struct ms_census *census, struct ms_type_total part, const char *name)
{
    part.name = ms_census_text(census, name);
    if (part.count)
        ms_vec_push(&census->types, part);
}

/* Classes that are made again and again have one name, and one row. */
static void list_types(const struct ms_population *population, struct ms_census *census)
{
    struct ms_map by_name = {0};
    ms_vec_each(each, &population->types.all) {
        const struct ms_heap_type *type = *each;
        if (!type->count)
            continue;
        struct ms_map_entry *entry = ms_map_put(&by_name, (uintptr_t)type->name);
        if (!entry->number) {
            ms_vec_push(&census->types, (struct ms_type_total){type->name});
            entry->number = census->types.count;
        }
        census->types.items[entry->number - 1].count += type->count;
        census->types.items[entry->number - 1].bytes += type->bytes;
        census->objects += type->count;
    }
    ms_map_free(&by_name);
    add_part(census, population->attribute_values, "(attribute tables of instances)");
    add_part(census, population->c_buffers, "(buffers that C objects point at)");
    ms_vec_sort(&census->types, largest_first);
}

static uint64_t take_from(uint64_t *left, uint64_t wanted)
{
    uint64_t taken = MS_MIN(*left, wanted);
    *left -= taken;
    return taken;
}

/* The kernel's counters can lag a little, so the less certain parts give way. */
static struct ms_resident divide_resident(const struct ms_population *population,
                                          uint64_t stack_bytes)
{
    const struct ms_allocator_size *python = &population->allocations.python;
    const struct ms_allocator_size *chunks = &population->allocations.malloc;
    struct ms_kernel_resident kernel = population->copy->resident;
    struct ms_resident resident = {.total = kernel.anonymous + kernel.files + kernel.shared_memory,
                                   .files = kernel.files,
                                   .shared_memory = kernel.shared_memory};
    uint64_t left = kernel.anonymous;
    resident.python_objects =
        take_from(&left, python->in_use + population->in_malloc + population->elsewhere);
    resident.native_heap =
        take_from(&left, chunks->in_use - MS_MIN(chunks->in_use, population->in_malloc));
    resident.python_allocator_free =
        take_from(&left, python->all - MS_MIN(python->all, python->in_use));
    resident.malloc_free = take_from(&left, chunks->all - MS_MIN(chunks->all, chunks->in_use));
    resident.allocator_free = resident.python_allocator_free + resident.malloc_free;
    resident.other = left + kernel.shared_memory;
    resident.stacks = MS_MIN(left, stack_bytes);
    return resident;
}

static void note_partial(struct ms_census *census, char *text)
{
    ms_vec_push(&census->notes, ms_census_keep(census, text));
    census->is_partial = true;
}

static void note_flaws(const struct ms_population *population, const struct ms_roots *roots,
                       struct ms_census *census)
{
    const struct ms_specimen *specimen = population->specimen;
    uint64_t torn = population->allocations.torn_bytes;
    bool was_at_work = !specimen->was_all_asleep;
    if (specimen->is_collecting)
        note_partial(
            census,
            ms_strdup(
                "A collection was under way and did not end, so some garbage is half freed."));
    if (torn > (was_at_work ? TORN_BYTES_TO_TELL : 0))
        note_partial(census,
                     ms_format("The allocators' records make no sense for %s. Objects there are "
                               "counted only if a reference leads to them.",
                               ms_size_text(torn).text));
    if (population->broken >= (was_at_work ? BROKEN_TO_TELL : 1))
        note_partial(
            census,
            ms_format("The storage of %zu object%s does not hold together, and was not followed.",
                      population->broken, ms_plural(population->broken)));
    if (roots->unread_threads)
        note_partial(
            census,
            ms_format(
                "The frames of %zu thread%s could not be read, so their variables have no names.",
                roots->unread_threads, ms_plural(roots->unread_threads)));
    if (population->elsewhere >= UNKNOWN_ALLOCATOR_BYTES)
        ms_census_note(census,
                       "Some objects are in an allocator that memspy does not know, such as "
                       "jemalloc. They are "
                       "found through references alone, and its other memory counts as other.");
    if (specimen->was_read_late) {
        ms_census_note(
            census,
            "A table of references was taken for plain data, and read only after the pause.");
        census->is_approximate = true;
    }
}

static void tell(const struct ms_analysis_options *options, const char *stage, uint64_t objects)
{
    if (options->tell)
        options->tell(stage, objects);
}

static void describe_copy(const struct ms_specimen *specimen, struct ms_census *census)
{
    census->python_version = ms_census_text(census, specimen->runtime.version.text);
    census->date = specimen->date;
    census->pause = specimen->pause;
    census->stopped_threads = specimen->stopped_threads;
    census->copied = ms_copy_size(&specimen->copy);
    census->copy_time = specimen->copy_time;
    census->is_approximate |= specimen->has_changed;
    if (specimen->has_changed)
        ms_census_note(
            census, "The process ran while it was copied, so counts and holders are approximate.");
    if (specimen->space.spill_folder)
        ms_vec_push(
            &census->notes,
            ms_census_keep(
                census,
                ms_format("To spare memory the copy went to a disk, in %s, which is slower.",
                          specimen->space.spill_folder)));
}

void ms_heap_analyse(struct ms_specimen *specimen, const struct ms_analysis_options *options,
                     struct ms_census *census)
{
    uint64_t start = ms_now();
    struct ms_population population;
    struct ms_roots roots = {0};
    struct ms_reach reach;
    struct ms_error err;
    describe_copy(specimen, census);
    census->has_strings = options->shows_keys;

    tell(options, "Finding objects", 0);
    ms_population_find(&population, specimen, census);
    if (ms_roots_find_named(&roots, &population, &err) < 0)
        note_partial(census,
                     ms_strdup("The list of threads makes no sense, so no holder has a name."));
    tell(options, "Counting references", population.count);
    ms_noise_find(&population);
    ms_counts_explain(&population);
    ms_storage_settle(&population);
    ms_roots_find_outside(&roots, &population);
    list_types(&population, census);
    census->resident = divide_resident(&population, roots.stack_bytes);

    tell(options, "Following chains", population.count);
    ms_reach_init(&reach, &population, &roots, options->shows_keys);
    ms_reach_spread(&reach, &roots.modules);
    ms_reach_spread(&reach, &roots.threads);
    ms_reach_spread(&reach, &roots.outside);
    note_flaws(&population, &roots, census);
    census->was_searched_for_leaks = !specimen->has_changed && !census->is_partial;
    if (!census->was_searched_for_leaks)
        ms_census_note(census,
                       "Leaks in C extensions were not looked for, as that needs an exact copy.");
    ms_roots_free(&roots);
    ms_strays_reach(&reach, census->was_searched_for_leaks);

    tell(options, "Finding holders", population.count);
    ms_population_forget_places(&population);
    ms_copy_free(&specimen->copy);
    ms_retention_sum(&reach, &specimen->space, census);
    ms_reach_free(&reach);
    ms_population_free(&population);
    census->analysis_time = ms_now() - start;
}
