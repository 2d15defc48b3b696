/*
 * Names native addresses for record/recorder.c. The tables of each build are loaded once, on first
 * need, into a bounded cache.
 */
#pragma once

#include "memspy/native/dwarf.h"

struct ms_symbolizer;

/* @debuginfod is NULL to stay off the network. */
struct ms_symbolizer *ms_symbolizer_create(struct ms_debuginfod *debuginfod);
void ms_symbolizer_destroy(struct ms_symbolizer *symbolizer);

/* Starts the slow part of finding the source of @address, so that libraries load side by side. */
void ms_symbolizer_prepare(struct ms_symbolizer *symbolizer, struct ms_binary *binary,
                           uint64_t address);
/*
 * Fills the empty @ret with at least one location for @address, as it is in the file. Without
 * @wants_source that is the function alone, which spares loading DWARF.
 */
void ms_symbolize(struct ms_symbolizer *symbolizer, struct ms_binary *binary, uint64_t address,
                  bool wants_source, ms_locations *ret);
