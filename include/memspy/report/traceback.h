/* Writes one stack of a dump in the style of Python's tracebacks, for dump_text.c. */
#pragma once

#include <stdio.h>

#include "memspy/profile/dump.h"
#include "memspy/report/source_finder.h"

#define MS_BOLD "\033[1m"
#define MS_DIM "\033[2m"
#define MS_RED "\033[1;31m"
#define MS_YELLOW "\033[33m"
#define MS_CYAN "\033[36m"

struct ms_dump_page {
    FILE *out;
    const struct ms_dump *dump;
    /* The processes that are shown as one, @dump first. Their threads match, index by index. */
    MS_VEC(const struct ms_dump *) alike;
    struct ms_source_finder sources;
    bool colour;
    bool is_child; /* of a process that is shown above it */
};

/* Writes @text, escaped since it may be the target's, in @style, which may be NULL. */
void ms_dump_put(const struct ms_dump_page *page, const char *style, const char *text);
/* Writes a line of @prefix and such a text, which stands out. */
void ms_dump_remark(const struct ms_dump_page *page, const char *prefix, const char *text);
void ms_write_traceback(const struct ms_dump_page *page, uint32_t stack, const ms_locals *locals);
