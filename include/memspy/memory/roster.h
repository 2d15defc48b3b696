/*
 * Sampled blocks that no breakpoint watches any more. Looking at them can show that one is free,
 * but never that it is held: another owner may have it by now.
 */
#pragma once

#include "memspy/memory/books.h"

struct ms_block {
    uint64_t address;
    uint64_t size;
    struct ms_birth *birth;
    uint64_t type_word; /* the address of its object's type, or 0 */
    uint64_t type;
    bool may_move; /* by realloc, which would look like a free */
    bool was_looked_at;
    uint64_t text_mark; /* a hash of its text, if it is a str */
};

typedef MS_VEC(struct ms_block) ms_blocks;

/* A zeroed one is empty. */
struct ms_roster {
    ms_blocks blocks;
    struct ms_map by_address; /* to an index into blocks */
    size_t next;              /* to look at */
};

/* Takes over @block. One without a birth only shows that its address was given out again. */
void ms_roster_add(struct ms_roster *roster, struct ms_block block, struct ms_memory_news *news);
/* Looks at the next few. */
void ms_roster_check(struct ms_roster *roster, struct ms_books *books, struct ms_memory_news *news);
void ms_roster_free(struct ms_roster *roster);
