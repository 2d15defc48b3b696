/*
 * Finds the file, the line and the inlined calls of an address with libdw, for symbolizer.c.
 */
#pragma once

#include "memspy/native/elf_file.h"

struct ms_location {
    char *function; /* NULL if unknown, as is the file */
    char *file;
    int line;        /* 0 if unknown */
    bool is_wrapper; /* generated, to call the function of the same name */
};

/* The function that was compiled, then each call that was inlined into the one before. */
typedef MS_VEC(struct ms_location) ms_locations;

void ms_locations_free(ms_locations *locations);

struct ms_dwarf;

/* NULL if @file, which must outlive the result, has no usable DWARF. */
struct ms_dwarf *ms_dwarf_open(const struct ms_elf_file *file, struct ms_debug_search search);
void ms_dwarf_close(struct ms_dwarf *dwarf);
/* Starts to inflate, in other threads, what ms_dwarf_locate will need for @address. */
void ms_dwarf_prepare(struct ms_dwarf *dwarf, uint64_t address);
/* Appends nothing if @address is not described. */
void ms_dwarf_locate(struct ms_dwarf *dwarf, uint64_t address, ms_locations *ret);
