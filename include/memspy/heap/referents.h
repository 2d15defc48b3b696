/* What an object refers to, and by which step. */
#pragma once

#include "memspy/heap/population.h"

enum ms_step_kind {
    MS_STEP_GUESSED,    /* a word that may be a reference, and has no name */
    MS_STEP_UNNAMED,    /* one that is */
    MS_STEP_TEXT,       /* ".name" or "[*]" */
    MS_STEP_INNER_PART, /* the same, for what is thought of as the object itself */
    MS_STEP_ATTRIBUTE,  /* named by the str at @key */
    MS_STEP_VALUE,      /* of @key, in a dict of @number entries */
    MS_STEP_LOCAL,      /* variable @number of the code at @key, or past those a temporary */
};

struct ms_step {
    enum ms_step_kind kind;
    bool is_unseen; /* by the collector */
    const char *text;
    uint64_t key;
    uint64_t number;
};

struct ms_referee {
    /* @address is not 0, and need not be that of an object. */
    void (*meet)(struct ms_referee *self, uint64_t address, const struct ms_step *step);
};

void ms_referents_visit(struct ms_population *population, uint32_t object,
                        struct ms_referee *referee);
/* Each word of @range that was copied. */
void ms_words_visit(const struct ms_copy *copy, struct ms_range range, const struct ms_step *step,
                    struct ms_referee *referee);

/* Once the counts are explained: the object that @step leads to, unless it is no true reference. */
static inline uint32_t ms_referent_at(const struct ms_population *population, uint64_t address,
                                      const struct ms_step *step)
{
    uint32_t object = ms_object_at(population, address);
    uint8_t flaws = MS_MARK_VOID | (step->kind == MS_STEP_GUESSED ? MS_MARK_SETTLED : 0);
    return object == MS_NO_OBJECT || population->marks[object] & flaws ? MS_NO_OBJECT : object;
}
