/* Lists of pages by their state, as pagemap.c and a core give them for a heap copy. */
#pragma once

#include "memspy/target/range.h"

enum ms_page_state {
    MS_PAGE_OWN,
    MS_PAGE_SHARED, /* with a parent or a child since a fork, or else the page of zeros */
    MS_PAGE_SWAPPED,
    MS_PAGE_OF_FILE, /* of a library's data, and never written */
    MS_PAGE_ABSENT,
};

struct ms_page_run {
    uint64_t start; /* first, for searching */
    uint64_t end;
    enum ms_page_state state;
};

/* By address. */
typedef MS_VEC(struct ms_page_run) ms_page_runs;

/* Joins @run to the last one where it can. */
void ms_page_runs_add(ms_page_runs *runs, struct ms_page_run run);
/* Replaces the contents of @ret with @runs, less the @holes, which are by address. */
void ms_page_runs_subtract(const ms_page_runs *runs, const ms_ranges *holes, ms_page_runs *ret);
/* In bytes, of those in @state, or of all for MS_PAGE_ABSENT. */
uint64_t ms_page_runs_size(const ms_page_runs *runs, enum ms_page_state state);
