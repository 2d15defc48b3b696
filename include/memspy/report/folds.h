/* Groups similar threads or tasks into "folds", and lists their names briefly. For dump_text.c. */
#pragma once

#include "memspy/base/map.h"
#include "memspy/profile/stack_tree.h"

/* A zeroed one is empty. Folds are in the order of their first members. */
struct ms_folds {
    MS_VEC(ms_ids) all;
    struct ms_map by_key;
};

/* Adds @member to the fold for @key. A @key of 0 gives it a fold of its own. */
void ms_folds_add(struct ms_folds *folds, uint64_t key, uint32_t member);
void ms_folds_free(struct ms_folds *folds);

typedef MS_VEC(char *) ms_names;

/*
 * Abbreviates @names, as in `"w-0" to "w-499", "idle" × 3`, and frees them. The caller frees the
 * result.
 */
char *ms_names_text(ms_names *names);
