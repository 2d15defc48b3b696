/* Gives each pause of a profile its line, and groups those of one cause. For the reports. */
#pragma once

#include "memspy/profile/profile.h"

struct ms_placed_pause {
    const struct ms_pause *pause;
    uint32_t frame;  /* the line to blame, or for a collection the one that set it off */
    uint32_t stack;  /* the heaviest that has that line */
    bool is_partial; /* it began before the samples do, or outlasted them */
};

/* The pauses of one kind at one line, or the collections of one generation. */
struct ms_pause_group {
    struct ms_placed_pause longest;
    size_t count;
    uint64_t length; /* of all of them */
};

/* Both lists are longest first. */
struct ms_pauses {
    MS_VEC(struct ms_placed_pause) each;
    MS_VEC(struct ms_pause_group) groups;
};

/* The result refers to @profile. */
struct ms_pauses ms_pauses_find(const struct ms_profile *profile);
void ms_pauses_free(struct ms_pauses *pauses);
/* "loop", "gc" or "gil". */
const char *ms_pause_kind_name(enum ms_pause_kind kind);
