/*
 * Finds which pages a process has written, from /proc/PID/pagemap and so without touching any.
 * copy.c and scan.c read only those, and the samples of page faults follow single pages.
 */
#pragma once

#include "memspy/target/image.h"
#include "memspy/target/page_runs.h"

/* The most pages before its own that a probe counts. */
#define MS_PROBE_PRECEDING_MAX 15

struct ms_page_probe {
    enum ms_page_state state;
    bool has_neighbours; /* the pages around it are present too, as in a huge page */
    size_t preceding;    /* the pages in a row just before it that are the process's own */
};

/* Reads the state of one page from the open file @pagemap. False if the process has ended. */
bool ms_pagemap_probe(int pagemap, uint64_t address, struct ms_page_probe *ret);

/*
 * Replaces the contents of @ret with the written pages of the private mappings. Small data segments
 * of libraries, and those that @wanted_whole overlaps, are listed in full.
 */
int ms_pagemap_read(const struct ms_process *process, const struct ms_maps *maps,
                    struct ms_range wanted_whole, ms_page_runs *ret, struct ms_error *err);
