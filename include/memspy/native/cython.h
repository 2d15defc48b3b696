/*
 * Translates the names and lines of the C code that Cython generates back to the .pyx source, for
 * symbolizer.c.
 */
#pragma once

#include "memspy/base/map.h"
#include "memspy/native/dwarf.h"
#include "memspy/native/symbol_table.h"

/* One library's generated C files, read on first need. A zeroed one is ready. */
struct ms_cython_sources {
    struct ms_map by_path;
};

void ms_cython_sources_free(struct ms_cython_sources *sources);

/*
 * The name in the source of the generated function @symbol in the library at @path, or NULL if it
 * is not such a function. @symbols settles what a name alone leaves open. The caller frees it.
 */
char *ms_cython_function(const char *symbol, const char *path,
                         const struct ms_symbol_table *symbols);

/* Indexes @text, which it overwrites, as the generated C file that was compiled at @path. */
void ms_cython_sources_add(struct ms_cython_sources *sources, const char *path, char *text);

/*
 * Renames @location if it is Cython's. It also gets its .pyx line if the generated C file, whose
 * comments are the only record of that, is where it was compiled or beside the library.
 */
void ms_cython_translate(struct ms_cython_sources *sources, const struct ms_binary *binary,
                         const struct ms_symbol_table *symbols, struct ms_location *location);
