/*
 * Lists of runs of pages that share a state. pagemap.c and the core reader make them, and copy.c
 * and heap/ plan a heap copy from them.
 */
#pragma once

#include "memspy/target/range.h"

enum ms_page_state {
    MS_PAGE_OWN,
    MS_PAGE_SHARED, /* shared with another process since a fork, or the kernel's zero page */
    MS_PAGE_SWAPPED,
    MS_PAGE_OF_FILE, /* a page of a library's data that was never written */
    MS_PAGE_ABSENT,
};

struct ms_page_run {
    uint64_t start; /* first, for searching */
    uint64_t end;
    enum ms_page_state state;
};

/* Sorted by address. */
typedef MS_VEC(struct ms_page_run) ms_page_runs;

/* Appends @run, merging it with the last one if it can. Ignores an empty or absent run. */
void ms_page_runs_add(ms_page_runs *runs, struct ms_page_run run);
/* Replaces the contents of @ret with @runs minus @holes, which must be sorted by address. */
void ms_page_runs_subtract(const ms_page_runs *runs, const ms_ranges *holes, ms_page_runs *ret);
/* Returns the bytes in the runs that are in @state, or in all runs for MS_PAGE_ABSENT. */
uint64_t ms_page_runs_size(const ms_page_runs *runs, enum ms_page_state state);
