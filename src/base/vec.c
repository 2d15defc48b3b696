#include "memspy/base/vec.h"

#include <stdint.h>

#include "memspy/base/alloc.h"

void *ms_vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
    *capacity = MS_MAX(wanted, MS_MAX(*capacity * 2, 4));
    return ms_resize(items, *capacity, item_size);
}

size_t ms_count_up_to(const void *items, size_t count, size_t item_size, unsigned long key)
{
    size_t low = 0;
    size_t high = count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (*(const uint64_t *)((const char *)items + middle * item_size) <= key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int ms_compare_keys(const void *left, const void *right)
{
    return MS_COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}
