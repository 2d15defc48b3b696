#include "memspy/heap/resident.h"

static struct ms_residence without(struct ms_residence whole, struct ms_residence part)
{
    ms_residence_take(&whole, part);
    return whole;
}

static void add_arena(struct ms_heap_snapshot *snapshot, enum ms_arena_kind kind, uint64_t count,
                      uint64_t all, uint64_t in_use)
{
    if (all)
        ms_vec_push(&snapshot->arenas, (struct ms_arena){.kind = kind,
                                                         .count = count,
                                                         .bytes = all,
                                                         .free = all - MS_MIN(all, in_use)});
}

static void list_arenas(const struct ms_allocations *allocations, struct ms_heap_snapshot *snapshot)
{
    const struct ms_allocator_size *sizes = allocations->sizes;
    add_arena(snapshot, MS_ARENA_PYTHON, allocations->python_arenas.count,
              sizes[MS_ALLOCATOR_PYTHON].all.all, sizes[MS_ALLOCATOR_PYTHON].in_use.all);
    add_arena(snapshot, MS_ARENA_JEMALLOC, 0, sizes[MS_ALLOCATOR_JEMALLOC].all.all,
              sizes[MS_ALLOCATOR_JEMALLOC].in_use.all);
    add_arena(snapshot, MS_ARENA_MIMALLOC, 0, sizes[MS_ALLOCATOR_MIMALLOC].all.all,
              sizes[MS_ALLOCATOR_MIMALLOC].in_use.all);
    add_arena(snapshot, MS_ARENA_MUSL, 0, sizes[MS_ALLOCATOR_MUSL].all.all,
              sizes[MS_ALLOCATOR_MUSL].in_use.all);
    ms_vec_each(arena, &allocations->arenas)
        add_arena(snapshot, arena->address ? MS_ARENA_THREAD : MS_ARENA_MAIN, 1, arena->all,
                  arena->in_use);
}

#define SET_PART(member, value)                \
    do {                                       \
        struct ms_residence part = (value);    \
        snapshot->resident.member = part.all;  \
        snapshot->shared.member = part.shared; \
    } while (0)

/* Sets the parts that are not anonymous. Pages of files are clean, and those of shared memory not.
 */
static void set_mapped_parts(const struct ms_heap_input *input, uint64_t shared_anonymous,
                             struct ms_heap_snapshot *snapshot)
{
    struct ms_kernel_resident kernel = input->copy.resident;
    uint64_t rest = input->sharing.clean + input->sharing.dirty;
    rest -= MS_MIN(rest, shared_anonymous);
    uint64_t in_files =
        MS_MAX(MS_MIN(input->sharing.clean, rest), rest - MS_MIN(rest, kernel.shared_memory));
    SET_PART(files, ((struct ms_residence){kernel.files, MS_MIN(kernel.files, in_files)}));
    SET_PART(shared_memory, ((struct ms_residence){kernel.shared_memory,
                                                   MS_MIN(kernel.shared_memory, rest - in_files)}));
}

/*
 * The kernel's counters can lag a little, so the parts are assigned most certain first, and the
 * last are cut to fit.
 */
void ms_resident_divide(const struct ms_object_table *table, struct ms_residence stacks,
                        struct ms_heap_snapshot *snapshot)
{
    const struct ms_allocator_size *python = &table->allocations.sizes[MS_ALLOCATOR_PYTHON];
    struct ms_allocator_size mallocs = {0};
    for (int allocator = MS_ALLOCATOR_GLIBC; allocator < MS_ALLOCATOR_COUNT; allocator++) {
        ms_residence_add(&mallocs.all, table->allocations.sizes[allocator].all);
        ms_residence_add(&mallocs.in_use, table->allocations.sizes[allocator].in_use);
    }
    struct ms_residence objects = python->in_use;
    ms_residence_add(&objects, table->in_malloc);
    ms_residence_add(&objects, table->elsewhere);
    struct ms_residence left = ms_copy_resident(table->copy, (struct ms_range){0, UINT64_MAX >> 1});
    left.all = table->copy->resident.anonymous;
    left.shared = MS_MIN(left.shared, left.all);

    set_mapped_parts(table->input, left.shared, snapshot);
    SET_PART(python_objects, ms_residence_take(&left, objects));
    SET_PART(native_heap, ms_residence_take(&left, without(mallocs.in_use, table->in_malloc)));
    SET_PART(python_allocator_free, ms_residence_take(&left, without(python->all, python->in_use)));
    SET_PART(malloc_free, ms_residence_take(&left, without(mallocs.all, mallocs.in_use)));
    SET_PART(other, left);
    SET_PART(stacks, ms_residence_take(&left, stacks));
    snapshot->resident.other += snapshot->resident.shared_memory;
    snapshot->shared.other += snapshot->shared.shared_memory;
    ms_resident_add_up(&snapshot->resident);
    ms_resident_add_up(&snapshot->shared);
    snapshot->proportional = table->input->sharing.proportional;
    list_arenas(&table->allocations, snapshot);
}
