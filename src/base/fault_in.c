#include "memspy/base/fault_in.h"

#include <stdint.h>

#include "memspy/base/alloc.h"

#define PAGE_SIZE_MIN 4096
/* In bytes: a huge page. Two threads that fault on the same one would each clear a page for it. */
#define PART_SIZE ((size_t)2 << 20)

struct part {
    volatile char *start;
    size_t size;
};

static void fault_part(void *context)
{
    const struct part *part = context;
    for (size_t offset = 0; offset < part->size; offset += PAGE_SIZE_MIN)
        part->start[offset] = 0;
}

void ms_fault_in(struct ms_helpers *helpers, void *array, size_t size)
{
    for (size_t done = 0; done < size;) {
        struct part parts[MS_PARTS_MAX];
        size_t most = (size_t)ms_helpers_threads(helpers) * MS_PARTS_PER_THREAD / 2;
        size_t count = 0;
        for (; count < most && done < size; done += parts[count++].size) {
            char *start = (char *)array + done;
            parts[count] =
                (struct part){start, MS_MIN(size - done, PART_SIZE - (uintptr_t)start % PART_SIZE)};
        }
        ms_helpers_run(helpers, fault_part, parts, count, sizeof(*parts));
    }
}

void ms_fault_in_if_helped(struct ms_helpers *helpers, void *array, size_t size)
{
    if (size > PART_SIZE && ms_helpers_threads(helpers) > 1)
        ms_fault_in(helpers, array, size);
}
