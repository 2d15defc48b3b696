/* Decodes CPython's three line table formats into one index, for code.c. */
#pragma once

#include "memspy/base/vec.h"
#include "memspy/python/layout.h"

struct ms_line_start {
    uint64_t offset; /* in bytes of bytecode */
    int line;        /* 0 for instructions that belong to no line */
};

typedef MS_VEC(struct ms_line_start) ms_line_index;

/* Appends to @ret. A damaged table gives wrong lines at worst. */
void ms_lines_decode(enum ms_line_format format, const uint8_t *table, size_t size, int first_line,
                     ms_line_index *ret);
int ms_lines_find(const ms_line_index *index, uint64_t offset);
