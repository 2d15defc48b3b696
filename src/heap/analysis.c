#include "memspy/heap/analysis.h"

#include "memspy/base/clock.h"
#include "memspy/base/text.h"
#include "memspy/heap/counts.h"
#include "memspy/heap/leaked_blocks.h"
#include "memspy/heap/noise.h"
#include "memspy/heap/object_search.h"
#include "memspy/heap/places.h"
#include "memspy/heap/resident.h"
#include "memspy/heap/retention.h"
#include "memspy/heap/storage.h"
#include "memspy/heap/unreachable.h"

/*
 * A thread that was stopped inside an allocator or a resize leaves a little inconsistency. If
 * threads were running, it takes this many bytes, or broken objects, to make a snapshot partial.
 */
#define TORN_BYTES_TO_TELL ((uint64_t)256 << 10)
#define BROKEN_TO_TELL 3

static void add_part(struct ms_heap_snapshot *snapshot, struct ms_type_total part, const char *name)
{
    part.name = ms_heap_snapshot_text(snapshot, name);
    if (part.count)
        ms_vec_push(&snapshot->types, part);
}

/* Lists the totals by type. Classes with the same name, made repeatedly, share one row. */
static void list_types(const struct ms_object_table *table, struct ms_type_total native,
                       struct ms_heap_snapshot *snapshot)
{
    struct ms_map by_name = {0};
    ms_vec_each(each, &table->types.all) {
        const struct ms_heap_type *type = *each;
        if (!type->count)
            continue;
        struct ms_map_entry *entry = ms_map_put(&by_name, (uintptr_t)type->name);
        if (!entry->number) {
            ms_vec_push(&snapshot->types, (struct ms_type_total){type->name});
            entry->number = snapshot->types.count;
        }
        snapshot->types.items[entry->number - 1].count += type->count;
        snapshot->types.items[entry->number - 1].bytes += type->bytes;
        snapshot->objects += type->count;
    }
    ms_map_free(&by_name);
    add_part(snapshot, table->attribute_values, "(attribute tables of instances)");
    add_part(snapshot, native, "(buffers that C objects point at)");
    ms_heap_snapshot_sort(snapshot);
}

static void note_partial(struct ms_heap_snapshot *snapshot, char *text)
{
    ms_vec_push(&snapshot->notes, ms_heap_snapshot_keep(snapshot, text));
    snapshot->is_partial = true;
}

static void note_flaws(const struct ms_object_table *table, const struct ms_roots *roots,
                       struct ms_heap_snapshot *snapshot)
{
    const struct ms_heap_input *input = table->input;
    uint64_t torn = table->allocations.torn_bytes;
    bool was_at_work = !input->was_all_asleep;
    if (input->is_collecting)
        note_partial(
            snapshot,
            ms_strdup(
                "A collection was under way and did not end, so some garbage is half freed."));
    if (torn > (was_at_work ? TORN_BYTES_TO_TELL : 0))
        note_partial(snapshot,
                     ms_format("The allocators' records are inconsistent for %s. Objects there are "
                               "counted only if a reference leads to them.",
                               ms_size_text(torn).text));
    if (table->allocations.unread_bytes)
        note_partial(
            snapshot,
            ms_format("%s of malloc's heaps could not be read, and count as other. Objects "
                      "there are counted only if a reference leads to them.",
                      ms_size_text(table->allocations.unread_bytes).text));
    if (table->broken >= (was_at_work ? BROKEN_TO_TELL : 1))
        note_partial(snapshot,
                     ms_format("The storage of %zu object%s is inconsistent, and was not followed.",
                               table->broken, ms_plural(table->broken)));
    if (roots->unread_threads)
        note_partial(
            snapshot,
            ms_format(
                "The frames of %zu thread%s could not be read, so their variables have no names.",
                roots->unread_threads, ms_plural(roots->unread_threads)));
    if (ms_has_unknown_allocator(table))
        ms_heap_snapshot_note(
            snapshot,
            "Some objects are in an allocator that memspy does not know, such as tcmalloc. They "
            "are "
            "found through references alone. Its other memory has no holder, and counts as other.");
    if (input->was_read_late) {
        ms_heap_snapshot_note(
            snapshot,
            "A table of references was taken for plain data, and read only after the pause.");
        snapshot->is_approximate = true;
    }
}

static void tell(const struct ms_analysis_options *options, const char *stage, uint64_t objects)
{
    if (options->tell)
        options->tell(stage, objects);
}

static char *late_copy_text(const struct ms_heap_input *input)
{
    return ms_format("To keep within --max-pause, %s was copied while the process ran%s.",
                     ms_size_text(input->copied_late).text,
                     input->has_changed
                         ? ", so counts and holders are approximate"
                         : ". That part had no pointers just before, so it is the sizes of native "
                           "blocks and of free space that are approximate");
}

static void describe_copy(const struct ms_heap_input *input, struct ms_heap_snapshot *snapshot)
{
    snapshot->python_version = ms_heap_snapshot_text(snapshot, input->runtime.version.text);
    snapshot->date = input->date;
    snapshot->pause = input->pause;
    snapshot->stopped_threads = input->stopped_threads;
    snapshot->copied = ms_copy_size(&input->copy);
    snapshot->copy_time = input->copy_time;
    snapshot->is_approximate |= input->has_changed || input->copied_late;
    if (input->copied_late)
        ms_vec_push(&snapshot->notes, ms_heap_snapshot_keep(snapshot, late_copy_text(input)));
    else if (input->has_changed)
        ms_heap_snapshot_note(
            snapshot,
            "The process ran while it was copied, so counts and holders are approximate.");
    if (input->space.spill_folder)
        ms_vec_push(
            &snapshot->notes,
            ms_heap_snapshot_keep(
                snapshot,
                ms_format("To spare memory the copy went to a disk, in %s, which is slower.",
                          input->space.spill_folder)));
}

void ms_heap_analyse(struct ms_heap_input *input, const struct ms_analysis_options *options,
                     struct ms_heap_snapshot *snapshot)
{
    uint64_t start = ms_now();
    struct ms_object_table table;
    struct ms_roots roots = {0};
    struct ms_reach reach;
    struct ms_native_owners owners;
    struct ms_error err;
    describe_copy(input, snapshot);
    snapshot->has_strings = options->shows_keys;

    tell(options, "Finding objects", 0);
    ms_object_table_find(&table, input, snapshot);
    if (ms_roots_find_named(&roots, &table, &err) < 0)
        note_partial(snapshot,
                     ms_strdup("The list of threads is inconsistent, so no holder has a name."));
    tell(options, "Counting references", table.count);
    ms_noise_find(&table);
    ms_counts_explain(&table);
    ms_object_table_void_leftovers(&table);
    ms_storage_settle(&table);
    ms_roots_find_outside(&roots, &table);
    ms_resident_divide(&table, roots.stacks, snapshot);

    tell(options, "Following chains", table.count);
    ms_reach_init(&reach, &table, &roots, options->shows_keys);
    ms_reach_spread(&reach, &roots.modules);
    ms_reach_spread(&reach, &roots.threads);
    ms_reach_spread(&reach, &roots.outside);
    ms_native_owners_init(&owners, &reach, &roots);
    ms_native_owners_spread(&owners);
    note_flaws(&table, &roots, snapshot);
    snapshot->was_searched_for_leaks =
        !input->has_changed && !input->copied_late && !snapshot->is_partial;
    if (!snapshot->was_searched_for_leaks)
        ms_heap_snapshot_note(
            snapshot, "Leaks in C extensions were not looked for, as that needs an exact copy.");
    ms_roots_free(&roots);
    ms_unreachable_find(&owners, snapshot->was_searched_for_leaks);
    ms_leaked_blocks_find(&owners, snapshot->was_searched_for_leaks);
    list_types(&table, owners.of_objects, snapshot);
    ms_native_owners_free(&owners);
    if (options->is_own_file) {
        ms_containers_list(&reach, snapshot);
        ms_code_lines_list(&table, options->is_own_file, snapshot);
    }

    tell(options, "Finding holders", table.count);
    ms_object_table_forget_places(&table);
    ms_copy_free(&input->copy);
    ms_retention_sum(&reach, &input->space, snapshot);
    ms_reach_free(&reach);
    ms_object_table_free(&table);
    snapshot->analysis_time = ms_now() - start;
}
