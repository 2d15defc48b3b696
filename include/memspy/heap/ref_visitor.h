/* The callback by which referents.c and frames.c report each reference that they find. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum ms_step_kind {
    MS_STEP_GUESSED,       /* a field that may be a reference, at offset @number unless that is 0 */
    MS_STEP_IN_BLOCK,      /* a word in a native block that may be a reference */
    MS_STEP_UNNAMED,       /* a certain reference that has no name */
    MS_STEP_TEXT,          /* ".name" or "[*]" */
    MS_STEP_INNER_PART,    /* like MS_STEP_TEXT, to a part of the object such as its __dict__ */
    MS_STEP_ATTRIBUTE,     /* named by the str at @key */
    MS_STEP_VALUE,         /* the value of @key, in a dict of @number entries */
    MS_STEP_CONTEXT_VALUE, /* the value of the context variable named by the str at @key */
    MS_STEP_LOCAL,         /* variable @number of the code at @key; a temporary if past the last */
};

struct ms_step {
    enum ms_step_kind kind;
    bool is_unseen; /* the GC cannot see this reference */
    bool is_guess;  /* the object's count of references does not confirm it */
    const char *text;
    uint64_t key;
    uint64_t number;
};

struct ms_ref_visitor {
    /* Called for each reference. @address need not be that of an object. */
    void (*meet)(struct ms_ref_visitor *self, uint64_t address, const struct ms_step *step);
};
