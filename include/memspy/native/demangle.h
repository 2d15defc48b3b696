/*
 * Turns a linker's name for a function into the one in the source, for symbolizer.c and dwarf.c.
 */
#pragma once

/*
 * Undoes C++ and Rust mangling, and drops versions and the optimiser's suffixes. Free the result.
 */
char *ms_demangle(const char *symbol);
