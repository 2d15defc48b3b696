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
typedef MS_VEC(struct ms_symbol) ms_symbol_table;

void ms_symbol_table_add_file(ms_symbol_table *table, Elf *elf);
void ms_symbol_table_add_exports(ms_symbol_table *table, const struct ms_exports *exports);
void ms_symbol_table_sort(ms_symbol_table *table);
/* The best-known name of the function that covers @address, or NULL. A symbol that only precedes it
 * does not count. */
const char *ms_symbol_table_find(const ms_symbol_table *table, uint64_t address);
