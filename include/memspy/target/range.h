/* Addresses in a target: ranges and pages, for every layer that reads one. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "memspy/base/vec.h"

#define MS_PAGE_SIZE UINT64_C(4096)

struct ms_range {
    uint64_t start;
    uint64_t end;
};

static inline bool ms_range_holds(struct ms_range range, uint64_t address)
{
    return address >= range.start && address < range.end;
}

typedef MS_VEC(struct ms_range) ms_ranges;
