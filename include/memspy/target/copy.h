/*
 * A copy of all the private memory that a process has written, which heap/ takes and which heap/
 * and alloc/ analyse. Its 8-byte words are numbered by *slot*, in address order, so that side
 * tables can be plain arrays. Whatever was not copied reads as zero.
 *
 * To take one, call ms_copy_plan, ms_copy_make_room, ms_copy_fill until it is done, and
 * ms_copy_seal.
 */
#pragma once

#include "memspy/base/helpers.h"
#include "memspy/base/space.h"
#include "memspy/target/arch.h"
#include "memspy/target/pagemap.h"

#define MS_PAGE_WORDS (MS_PAGE_SIZE / sizeof(uint64_t))
/* Pages are looked up in two levels: regions of 1 GiB cover the address space. */
#define MS_COPY_REGION_SHIFT 30
#define MS_COPY_REGIONS ((size_t)1 << (MS_ADDRESS_BITS - MS_COPY_REGION_SHIFT))

/* Resident bytes, and those of them that another process maps too. */
struct ms_residence {
    uint64_t all;
    uint64_t shared;
};

static inline void ms_residence_add(struct ms_residence *sum, struct ms_residence more)
{
    sum->all += more.all;
    sum->shared += more.shared;
}

/* Takes as much of @wanted from @left as is there, and returns that. */
struct ms_residence ms_residence_take(struct ms_residence *left, struct ms_residence wanted);

/* RssAnon, RssFile and RssShmem from /proc/PID/status, in bytes. */
struct ms_kernel_resident {
    uint64_t anonymous;
    uint64_t files;
    uint64_t shared_memory;
};

/* A zeroed ms_copy is ready for ms_copy_plan. */
struct ms_copy {
    /*
     * Reads the copy, and falls back on @source for libraries' constants and for what was left out.
     */
    struct ms_reader reader;
    struct ms_reader *source;
    struct ms_helpers *helpers; /* not owned; may be NULL */

    struct ms_maps maps;
    struct ms_kernel_resident resident;
    ms_page_runs written;
    ms_ranges left_out;
    ms_page_runs runs;   /* what is written and not left out */
    ms_ranges postponed; /* by address; these are copied after all else */

    uint64_t *words; /* a page of zeros, and then the runs */
    size_t room;     /* in pages */
    size_t pages;    /* filled so far, including the page of zeros */
    size_t next_run;
    uint64_t next_address;
    bool is_at_postponed; /* all else has been copied */
    uint64_t filled;      /* bytes */

    uint32_t **page_numbers; /* each page's index in @words, by region and page within it */
    struct ms_residence *resident_before; /* for each written run, that of the runs before it */
};

/* Lists the pages to copy, and restarts the copy. @wanted_whole is as for ms_pagemap_read. */
int ms_copy_plan(struct ms_copy *copy, struct ms_process *process, struct ms_range wanted_whole,
                 struct ms_error *err);
/* Recomputes the pages to copy, and restarts the copy. Call it after changing @copy->left_out. */
void ms_copy_leave_out(struct ms_copy *copy);
uint64_t ms_copy_size(const struct ms_copy *copy);
/*
 * Allocates the copy, with room for the process to grow. It also faults pages in on both sides, so
 * that ms_copy_fill, during which the target is paused, is fast.
 */
void ms_copy_make_room(struct ms_copy *copy, struct ms_process *process,
                       const struct ms_space *space);
bool ms_copy_has_room(const struct ms_copy *copy);
/* Copies a few more megabytes. Returns false once nothing is left. */
bool ms_copy_fill(struct ms_copy *copy, struct ms_process *process);
/* Indexes the finished copy, for its reader and the functions below. @source may be NULL. */
void ms_copy_seal(struct ms_copy *copy, struct ms_reader *source);
void ms_copy_free(struct ms_copy *copy);

/* Returns the slot of the word at @address. It is below MS_PAGE_WORDS if that was not copied. */
static inline size_t ms_copy_slot(const struct ms_copy *copy, uint64_t address)
{
    uint64_t region = address >> MS_COPY_REGION_SHIFT;
    const uint32_t *numbers = region < MS_COPY_REGIONS ? copy->page_numbers[region] : NULL;
    size_t page =
        numbers ? numbers[(address - (region << MS_COPY_REGION_SHIFT)) / MS_PAGE_SIZE] : 0;
    return page * MS_PAGE_WORDS + address % MS_PAGE_SIZE / sizeof(uint64_t);
}

static inline bool ms_copy_has(const struct ms_copy *copy, uint64_t address)
{
    return ms_copy_slot(copy, address) >= MS_PAGE_WORDS;
}

/* Returns the bytes from @address to the end of its word: the whole word, if it is aligned. */
static inline uint64_t ms_copy_word(const struct ms_copy *copy, uint64_t address)
{
    return copy->words[ms_copy_slot(copy, address)] >> address % sizeof(uint64_t) * 8;
}

/* One page of the copy, for reading several words that are likely to be in it. */
struct ms_copy_page {
    const struct ms_copy *copy;
    uint64_t address; /* any in the page */
    const uint64_t *words;
};

static inline struct ms_copy_page ms_copy_page_at(const struct ms_copy *copy, uint64_t address)
{
    return (struct ms_copy_page){copy, address,
                                 &copy->words[ms_copy_slot(copy, address) & -MS_PAGE_WORDS]};
}

/* Like ms_copy_word, but with no lookup if @address is in @page. */
static inline uint64_t ms_page_word(struct ms_copy_page page, uint64_t address)
{
    if (__builtin_expect((address ^ page.address) >= MS_PAGE_SIZE, false))
        return ms_copy_word(page.copy, address);
    return page.words[address % MS_PAGE_SIZE / sizeof(uint64_t)] >> address % sizeof(uint64_t) * 8;
}

/* A cursor over the whole words of a range. To initialize it, set @rest. */
struct ms_words {
    struct ms_range rest;
    uint64_t address; /* of the first of @items */
    const uint64_t *items;
    size_t count;
};

/* Moves on to the words of the next page that was copied. Returns false at the end. */
bool ms_copy_next_words(const struct ms_copy *copy, struct ms_words *words);

/* Whether @word is in the range of addresses that can be mapped. */
static inline bool ms_may_be_address(uint64_t word)
{
    return word - MS_PAGE_SIZE < (MS_COPY_REGIONS << MS_COPY_REGION_SHIFT) - MS_PAGE_SIZE;
}

/* Returns how many bytes of @range were resident, as anonymous memory. */
struct ms_residence ms_copy_resident(const struct ms_copy *copy, struct ms_range range);
/* Whether the process has written at @address, and that was not copied. */
bool ms_copy_left_out(const struct ms_copy *copy, uint64_t address);
/* Returns the first address from @address on that the process has written, or UINT64_MAX. */
uint64_t ms_copy_next_written(const struct ms_copy *copy, uint64_t address);
