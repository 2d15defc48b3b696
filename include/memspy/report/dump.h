/* A dump for people, and for scripts. */
#pragma once

#include <stdio.h>

#include "memspy/profile/dump.h"

struct ms_source_finder {
    /* The text of a line, which the caller frees, or NULL. Sets *@changed if it may be outdated. */
    char *(*line)(void *context, uint32_t process, const char *file, int number, bool *changed);
    void *context;
};

void ms_write_dump_text(FILE *out, const struct ms_dump *dump, struct ms_source_finder sources,
                        bool colour);
void ms_write_dump_json(FILE *out, const struct ms_dump *dump, bool with_children);
