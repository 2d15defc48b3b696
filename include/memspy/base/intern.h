/* One copy of each distinct string, so that equal strings have equal pointers. */
#pragma once

#include "memspy/base/map.h"

struct ms_strings {
    struct ms_map by_hash;
    size_t bytes;
};

/* The table's copy of @text, which lives as long as the table. NULL gives NULL. */
const char *ms_intern(struct ms_strings *strings, const char *text);
void ms_strings_free(struct ms_strings *strings);
