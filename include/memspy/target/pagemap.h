/*
 * Finds which pages a process has written, from /proc/PID/pagemap and so without touching any.
 * copy.c and scan.c read only those.
 */
#pragma once

#include "memspy/target/image.h"
#include "memspy/target/page_runs.h"

/*
 * Replaces the contents of @ret with the written pages of the private mappings. Small data segments
 * of libraries, and those that @wanted_whole overlaps, are listed in full.
 */
int ms_pagemap_read(const struct ms_process *process, const struct ms_maps *maps,
                    struct ms_range wanted_whole, ms_page_runs *ret, struct ms_error *err);
