#include "memspy/alloc/allocations.h"

#include "memspy/alloc/malloc_heap.h"

/*
 * The most bytes in a block before the address that its owner points at. Debug hooks, a
 * free-threaded list's length and the order of a dict's values each put a header there.
 */
#define HEADER_SIZE_MAX 64

void ms_allocations_add(struct ms_allocations *allocations, uint64_t start)
{
    size_t slot = ms_copy_slot(allocations->copy, start);
    if (slot < MS_PAGE_WORDS || ms_bit(allocations->starts, slot))
        return;
    ms_bit_set(allocations->starts, slot);
    allocations->count++;
}

bool ms_allocations_remove(struct ms_allocations *allocations, uint64_t start)
{
    size_t slot = ms_copy_slot(allocations->copy, start);
    if (start % sizeof(uint64_t) || !ms_bit(allocations->starts, slot))
        return false;
    ms_bit_clear(allocations->starts, slot);
    allocations->count--;
    return true;
}

void ms_allocations_mark(struct ms_allocations *allocations, struct ms_range range, uint32_t use)
{
    const struct ms_copy *copy = allocations->copy;
    for (uint64_t page = range.start & -MS_PAGE_SIZE;
         (page = ms_copy_next_written(copy, page)) < range.end; page += MS_PAGE_SIZE) {
        size_t index = ms_copy_slot(copy, page) / MS_PAGE_WORDS;
        if (index && allocations->page_uses[index] == MS_USE_UNKNOWN)
            allocations->page_uses[index] = use;
    }
}

void ms_allocations_find(const struct ms_copy *copy, const struct ms_space *space,
                         const struct ms_layout *layout, struct ms_allocations *ret)
{
    *ret = (struct ms_allocations){
        .copy = copy,
        .page_uses = ms_space_new(space, uint32_t, copy->pages),
        .starts = ms_bits_new(space, copy->pages * MS_PAGE_WORDS),
        .taken = ms_bits_new(space, copy->pages * MS_PAGE_WORDS),
    };
    ms_allocations_add_heaps(ret);
    uint64_t page = 0;
    ms_vec_each(run, &copy->runs) {
        for (page = MS_MAX(page, run->start); page < run->end;) {
            uint64_t size = ms_page_use(ret, page)
                                ? 0
                                : ms_allocations_add_pool(ret, page)
                                      ?: ms_allocations_add_mapped_chunk(ret, page)
                                      ?: ms_allocations_add_segment(ret, layout, page);
            page += size ?: MS_PAGE_SIZE;
        }
    }
}

void ms_allocations_free(struct ms_allocations *allocations)
{
    ms_space_free(allocations->page_uses);
    ms_space_free(allocations->starts);
    ms_space_free(allocations->taken);
}

static struct ms_allocation describe(const struct ms_allocations *allocations, uint64_t start,
                                     size_t slot)
{
    uint32_t use = allocations->page_uses[slot / MS_PAGE_WORDS];
    if (use != MS_USE_MALLOC)
        return (struct ms_allocation){.start = start, .size = use, .is_mallocs = false};
    /* A block may use the first word of the next chunk, unless its own ends with its mapping. */
    uint64_t word = ms_copy_word(allocations->copy, ms_chunk_size_word(start));
    uint64_t size = word & ~(uint64_t)MS_CHUNK_FLAGS;
    bool is_last = word & MS_CHUNK_IS_MAPPED && size % MS_PAGE_SIZE == 0;
    return (struct ms_allocation){.start = start,
                                  .size =
                                      size - (is_last ? MS_CHUNK_HEADER_SIZE : sizeof(uint64_t)),
                                  .is_mallocs = true};
}

struct ms_allocation ms_allocation_at(const struct ms_allocations *allocations, uint64_t address)
{
    size_t slot = ms_copy_slot(allocations->copy, address);
    return address % sizeof(uint64_t) == 0 && ms_bit(allocations->starts, slot)
               ? describe(allocations, address, slot)
               : (struct ms_allocation){0};
}

struct ms_allocation ms_allocation_near(const struct ms_allocations *allocations, uint64_t address)
{
    for (uint64_t before = 0; before <= HEADER_SIZE_MAX; before += sizeof(uint64_t)) {
        struct ms_allocation block = ms_allocation_at(allocations, address - before);
        if (block.start)
            return before < block.size ? block : (struct ms_allocation){0};
    }
    return (struct ms_allocation){0};
}

bool ms_allocation_take(struct ms_allocations *allocations, struct ms_allocation block)
{
    size_t slot = ms_copy_slot(allocations->copy, block.start);
    if (!block.start || ms_bit(allocations->taken, slot))
        return false;
    ms_bit_set(allocations->taken, slot);
    return true;
}

bool ms_allocations_next(const struct ms_allocations *allocations,
                         struct ms_allocation_cursor *cursor, struct ms_allocation *ret)
{
    const struct ms_copy *copy = allocations->copy;
    size_t slot = cursor->slot + 1;
    for (;; slot = (slot | 63) + 1) {
        if (slot >= copy->pages * MS_PAGE_WORDS)
            return false;
        uint64_t bits =
            (allocations->starts[slot / 64] & ~allocations->taken[slot / 64]) >> slot % 64;
        if (bits) {
            slot += (size_t)__builtin_ctzll(bits);
            break;
        }
    }
    cursor->slot = slot;
    for (;; cursor->run++) {
        const struct ms_page_run *run = &copy->runs.items[cursor->run];
        uint64_t offset = (slot - MS_PAGE_WORDS - cursor->run_slot) * sizeof(uint64_t);
        if (offset < run->end - run->start) {
            *ret = describe(allocations, run->start + offset, slot);
            return true;
        }
        cursor->run_slot += (run->end - run->start) / sizeof(uint64_t);
    }
}
