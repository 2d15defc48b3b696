/*
 * Sums the weight of each stack in each thread, without times. A profile keeps its samples so, and
 * analysis/ its bytes.
 */
#pragma once

#include "memspy/base/map.h"
#include "memspy/base/vec.h"

#define MS_ANY_THREAD UINT32_MAX

struct ms_tally {
    uint32_t thread;
    uint32_t stack;
    uint64_t weight;
};

/* A zeroed one is ready. */
struct ms_tallies {
    struct ms_tally *items;
    size_t count;
    size_t capacity;
    uint64_t weight;
    struct ms_map by_key;
};

void ms_tallies_add(struct ms_tallies *tallies, struct ms_tally tally);
/* Returns the weight of @stack in @thread, or 0 if it has none. */
uint64_t ms_tallies_find(const struct ms_tallies *tallies, uint32_t thread, uint32_t stack);
void ms_tallies_clear(struct ms_tallies *tallies);
void ms_tallies_free(struct ms_tallies *tallies);
