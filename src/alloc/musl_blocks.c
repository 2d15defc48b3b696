/* Lists the blocks of musl's malloc that are in use in a copy, for allocations.c. */
#include <string.h>

#include "memspy/alloc/allocations.h"
#include "memspy/alloc/musl_heap.h"

/* Reads only what was copied, as zeros elsewhere, so that any thread may use it. */
struct plain_reader {
    struct ms_reader reader; /* first */
    const struct ms_copy *copy;
};

static size_t gather(struct ms_reader *reader, const struct ms_span *spans, size_t count)
{
    const struct ms_copy *copy = ((struct plain_reader *)reader)->copy;
    size_t total = 0;
    for (const struct ms_span *span = spans; span < spans + count; total += span++->size) {
        for (size_t done = 0, size; done < span->size; done += size) {
            uint64_t address = span->address + done;
            size = MS_MIN(span->size - done, MS_PAGE_SIZE - address % MS_PAGE_SIZE);
            memcpy((char *)span->into + done,
                   (const char *)ms_copy_page_at(copy, address).words + address % MS_PAGE_SIZE,
                   size);
        }
    }
    return total;
}

static struct plain_reader reader_of(const struct ms_copy *copy)
{
    return (struct plain_reader){.reader = {.gather = gather}, .copy = copy};
}

struct ms_allocation ms_allocation_describe_musl(const struct ms_copy *copy, uint64_t start,
                                                 struct ms_range *slot)
{
    struct plain_reader plain = reader_of(copy);
    struct ms_musl_block block = ms_musl_block_at(&plain.reader, start);
    *slot = block.slot.end ? block.slot : (struct ms_range){start, start};
    /* A pointer to an empty block must still be within it. */
    return (struct ms_allocation){start, MS_MAX(block.size, 1), MS_ALLOCATOR_MUSL};
}

static void add_block(struct ms_allocations *allocations, struct ms_reader *reader, uint64_t start,
                      struct ms_range slot)
{
    const struct ms_copy *copy = allocations->copy;
    size_t page = ms_copy_slot(copy, start) / MS_PAGE_WORDS;
    if (!page) {
        ms_vec_push(&allocations->odd,
                    (struct ms_odd_allocation){{start, slot.end - start, MS_ALLOCATOR_MUSL}});
    } else if (ms_musl_block_at(reader, start).slot.end) {
        ms_allocations_add(allocations, start);
        allocations->page_allocators[page] = MS_ALLOCATOR_MUSL;
    } else {
        /* A thread is in malloc or free. Its header and its bit change one after the other. */
        return;
    }
    ms_residence_add(&allocations->sizes[MS_ALLOCATOR_MUSL].in_use, ms_copy_resident(copy, slot));
}

static void add_group(struct ms_allocations *allocations, struct ms_reader *reader,
                      const struct ms_musl_group *group)
{
    /* The pages of a donated group also hold a library's own data, and so get no use. */
    if (group->place == MS_MUSL_MAPPED || group->place == MS_MUSL_LARGE)
        ms_allocations_mark_for(allocations, group->range, MS_USE_MALLOC, MS_ALLOCATOR_MUSL);
    if (group->place != MS_MUSL_NESTED)
        ms_residence_add(&allocations->sizes[MS_ALLOCATOR_MUSL].all,
                         ms_copy_resident(allocations->copy, group->range));
    for (unsigned i = 0; i < group->count; i++) {
        uint64_t start = group->in_use >> i & 1 ? ms_musl_block_in(reader, group, i) : 0;
        uint64_t slot = group->first_slot + i * group->stride - MS_MUSL_HEADER_SIZE;
        if (start)
            add_block(allocations, reader, start, (struct ms_range){slot, slot + group->stride});
    }
}

bool ms_allocations_add_musl(struct ms_allocations *allocations)
{
    const struct ms_copy *copy = allocations->copy;
    struct plain_reader plain = reader_of(copy);
    ms_musl_groups groups = {0};
    bool has_groups = false;
    ms_musl_find_groups(&plain.reader, &copy->maps, &groups);
    ms_vec_each(group, &groups) {
        struct ms_musl_group same;
        if (!ms_musl_group_at(&plain.reader, group->range.start, &same) ||
            same.range.end != group->range.end ||
            !ms_maps_cover(&copy->maps, group->range.start, group->range.end - group->range.start))
            continue;
        add_group(allocations, &plain.reader, group);
        has_groups = true;
    }
    /* A record points at its group, and holds none of the blocks there. */
    ms_vec_each(group, &groups) {
        uint64_t record = ms_copy_word(copy, group->range.start);
        if (ms_copy_word(copy, ms_musl_group_link(record)) == group->range.start)
            ms_allocations_mark(allocations, (struct ms_range){record, record + 1}, MS_USE_STALE);
    }
    ms_vec_free(&groups);
    return has_groups;
}
