/*
 * A copy of all that a process has written. Its words are numbered by *slot*, in the order of their
 * addresses, so that tables can be kept beside it. Whatever was not copied reads as zero.
 */
#pragma once

#include "memspy/base/space.h"
#include "memspy/target/arch.h"
#include "memspy/target/pagemap.h"

#define MS_PAGE_WORDS (MS_PAGE_SIZE / sizeof(uint64_t))
#define MS_COPY_REGION_SHIFT 30
#define MS_COPY_REGIONS ((size_t)1 << 17)

/* The kernel's own figures, in bytes. */
struct ms_kernel_resident {
    uint64_t anonymous;
    uint64_t files;
    uint64_t shared_memory;
};

/* A zeroed one is ready. */
struct ms_copy {
    /* This also gives the constants of libraries and what was left out, by asking @source. */
    struct ms_reader reader;
    struct ms_reader *source;

    struct ms_maps maps;
    struct ms_kernel_resident resident;
    ms_page_runs written;
    ms_ranges left_out;
    ms_page_runs runs; /* what is written and not left out */

    uint64_t *words; /* a page of zeros, and then the runs */
    size_t room;     /* in pages */
    size_t pages;    /* that are filled, with the first */
    size_t next_run;
    uint64_t next_address;

    uint32_t **page_numbers;   /* by region, and by page in that */
    uint64_t *resident_before; /* each of the written runs, in bytes */
};

/* Reads what there is to copy now, and starts again. @wanted_whole is as for ms_pagemap_read. */
int ms_copy_plan(struct ms_copy *copy, struct ms_process *process, struct ms_range wanted_whole,
                 struct ms_error *err);
/* Takes @left_out into account, after a change. */
void ms_copy_leave_out(struct ms_copy *copy);
uint64_t ms_copy_size(const struct ms_copy *copy);
/* With some to spare. It does beforehand all that would make the filling slower. */
void ms_copy_make_room(struct ms_copy *copy, struct ms_process *process,
                       const struct ms_space *space);
bool ms_copy_has_room(const struct ms_copy *copy);
/* Copies a few more megabytes. False once nothing is left. */
bool ms_copy_fill(struct ms_copy *copy, struct ms_process *process);
/* Makes it ready for the functions below. @source may be NULL. */
void ms_copy_seal(struct ms_copy *copy, struct ms_reader *source);
void ms_copy_free(struct ms_copy *copy);

/* Below MS_PAGE_WORDS if it was not copied. */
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

/* The bytes from @address to the end of its word, which is all of it for an aligned address. */
static inline uint64_t ms_copy_word(const struct ms_copy *copy, uint64_t address)
{
    return copy->words[ms_copy_slot(copy, address)] >> address % sizeof(uint64_t) * 8;
}

/* How many bytes of @range were in the machine's memory, and the process's own. */
uint64_t ms_copy_resident(const struct ms_copy *copy, struct ms_range range);
/* Whether the process has written at @address, and that was not copied. */
bool ms_copy_left_out(const struct ms_copy *copy, uint64_t address);
/* The first address from @address on that the process has written, or UINT64_MAX. */
uint64_t ms_copy_next_written(const struct ms_copy *copy, uint64_t address);
