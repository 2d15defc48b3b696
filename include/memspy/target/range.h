/* Addresses in a target: ranges and pages, for every layer that reads one. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <unistd.h>

#include "memspy/base/vec.h"

/* The unit in which memspy copies and caches memory: the smallest page that any kernel has. */
#define MS_PAGE_SIZE UINT64_C(4096)
/* The kernel maps nothing higher, unless a program asks for that. */
#ifdef __aarch64__
#define MS_ADDRESS_BITS 48
#else
#define MS_ADDRESS_BITS 47
#endif

/* The unit of page faults, pagemap and mmap on this machine, which may be 16 or 64 KiB. */
static inline uint64_t ms_kernel_page_size(void)
{
    return (uint64_t)getpagesize();
}

struct ms_range {
    uint64_t start;
    uint64_t end;
};

static inline bool ms_range_holds(struct ms_range range, uint64_t address)
{
    return address >= range.start && address < range.end;
}

typedef MS_VEC(struct ms_range) ms_ranges;
