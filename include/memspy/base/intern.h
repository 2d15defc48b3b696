/*
 * Interns strings: keeps one copy of each, so that equal strings have equal pointers. Profiles,
 * heap snapshots and reports keep their names this way.
 */
#pragma once

#include "memspy/base/map.h"

struct ms_strings {
    struct ms_map by_hash;
    size_t bytes;
};

/* Returns the table's copy of @text, which lives as long as the table. NULL gives NULL. */
const char *ms_intern(struct ms_strings *strings, const char *text);
void ms_strings_free(struct ms_strings *strings);
