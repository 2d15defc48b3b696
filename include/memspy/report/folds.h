/* Puts together the threads or tasks that are alike, and lists their names in few words. */
#pragma once

#include "memspy/base/map.h"
#include "memspy/profile/stack_tree.h"

/* A zeroed one is empty. Folds are in the order of their first members. */
struct ms_folds {
    MS_VEC(ms_ids) all;
    struct ms_map by_key;
};

/* A @key of 0 keeps @member apart. */
void ms_folds_add(struct ms_folds *folds, uint64_t key, uint32_t member);
void ms_folds_free(struct ms_folds *folds);

typedef MS_VEC(char *) ms_names;

/* `"w-0" to "w-499", "idle" × 3`. Frees @names; the caller frees the result. */
char *ms_names_text(ms_names *names);
