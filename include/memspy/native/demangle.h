/* From a linker's name to the one in the source. */
#pragma once

/*
 * Undoes C++ and Rust mangling, and drops versions and the optimiser's suffixes. Free the result.
 */
char *ms_demangle(const char *symbol);
