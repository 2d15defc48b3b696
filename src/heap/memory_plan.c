#include "memspy/heap/memory_plan.h"

#include "memspy/alloc/pools.h"
#include "memspy/base/text.h"
#include "memspy/target/headroom.h"

/* What the analysis's tables are expected to need for each object. */
#define BYTES_PER_OBJECT 60
/* Bytes per object, to estimate their number when there are no pymalloc pools to count. */
#define USUAL_OBJECT_SIZE 48
/* The same outside the pools, where a native block needs about a third of an object's tables. */
#define USUAL_BLOCK_SIZE 256
/* Bytes for types, names and chains, which never go to disk. */
#define FIXED_NEED ((uint64_t)24 << 20)
/* The fraction of free memory to use. The rest is left for the target, which may be growing. */
#define SHARE_OF_FREE 0.75
/* On a disk, room is reserved for the most that each table could take. */
#define DISK_FACTOR 2

static uint64_t count_objects(const struct ms_heap_input *input, struct ms_process *process)
{
    struct ms_pools pools;
    struct ms_pools_usage usage;
    uint64_t size = ms_copy_size(&input->copy);
    if (!ms_pools_find(&process->reader, &input->runtime, &pools) ||
        !ms_pools_count(&process->bulk_reader, &pools, &usage))
        return size / USUAL_OBJECT_SIZE;
    uint64_t count = (size - MS_MIN(size, usage.arena_bytes)) / USUAL_BLOCK_SIZE;
    for (unsigned size_class = 0; size_class < MS_SIZE_CLASS_COUNT; size_class++)
        count += usage.in_use[size_class] / ms_class_size(size_class);
    return count;
}

int ms_memory_plan_choose(struct ms_heap_input *input, struct ms_process *process,
                          const struct ms_take_options *options, struct ms_error *err)
{
    uint64_t tables = ms_copy_size(&input->copy) + BYTES_PER_OBJECT * count_objects(input, process);
    uint64_t swapped = ms_page_runs_size(&input->copy.runs, MS_PAGE_SWAPPED);
    struct ms_headroom free = ms_memory_headroom();
    uint64_t usable = (uint64_t)((double)free.bytes * SHARE_OF_FREE);
    if (swapped + FIXED_NEED > usable)
        return ms_fail(
            err, MS_ERR_NO_ROOM,
            "only %s of memory is free %s, and a heap snapshot needs %s%s, with some to spare",
            ms_size_text(free.bytes).text, free.bound, ms_size_text(swapped + FIXED_NEED).text,
            swapped ? " as it brings swapped pages back" : " at the least");

    usable -= swapped;
    if (options->memory_max && options->memory_max < usable) {
        usable = free.bytes = options->memory_max;
        free.bound = "under --max-memory";
    }
    ms_volunteer_for_oom_kill();
    input->space.spill_folder = tables + FIXED_NEED > usable ? options->spill_folder : NULL;
    if (!input->space.spill_folder ||
        ms_disk_headroom(options->spill_folder) > DISK_FACTOR * (tables + FIXED_NEED))
        return 0;
    return ms_fail(
        err, MS_ERR_NO_ROOM,
        "a heap snapshot needs about %s of memory, and %s is free %s; to spill instead, set "
        "TMPDIR to a folder on a disk that has %s free, which %s is not",
        ms_size_text(tables + FIXED_NEED).text, ms_size_text(free.bytes).text, free.bound,
        ms_size_text(DISK_FACTOR * (tables + FIXED_NEED)).text, options->spill_folder);
}
