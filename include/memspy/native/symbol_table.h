/*
 * Looks up function symbols by address, for symbolizer.c.
 */
#pragma once

#include <libelf.h>

#include "memspy/target/image.h"

struct ms_symbol {
    struct ms_range range;
    const char *name;
    bool global;
};

/* A zeroed one is empty. Names point into whatever they were added from. */
struct ms_symbol_table {
    MS_VEC(struct ms_symbol) all;
    unsigned scans; /* the lookups so far, until there have been enough to sort it */
};

void ms_symbol_table_add_file(struct ms_symbol_table *table, Elf *elf);
void ms_symbol_table_add_exports(struct ms_symbol_table *table, const struct ms_exports *exports);
/* The best-known name of the function that covers @address, or NULL. A symbol that only precedes it
 * does not count. */
const char *ms_symbol_table_find(struct ms_symbol_table *table, uint64_t address);
