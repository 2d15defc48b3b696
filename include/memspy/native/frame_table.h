/*
 * Derives from machine code what an unwind table would say, for musl, which is built without one.
 * It follows every path from the start of each function, and counts what goes on the stack. A
 * function gets rows only if all its paths agree wherever they meet, and leave the stack as they
 * found it. derived_frames.c calls it.
 */
#pragma once

#include "memspy/base/vec.h"
#include "memspy/target/arch.h"

#define MS_FRAME_SIZE_VARIES (-1)
/* In saved_at, after the registers of ms_callee_saved. */
#define MS_SAVED_RETURN_ADDRESS MS_CALLEE_SAVED_COUNT

/* Each member is in bytes below the caller's stack pointer. */
struct ms_frame_shape {
    int32_t size;           /* to the stack pointer, or MS_FRAME_SIZE_VARIES */
    uint16_t frame_pointer; /* 0 if the function has none */
    uint16_t saved_at[MS_CALLEE_SAVED_COUNT + 1]; /* 0 while it is in its register */
};

struct ms_frame_row {
    uint64_t offset; /* first, for searching. The row holds up to the next one's */
    struct ms_frame_shape shape;
};

typedef MS_VEC(struct ms_frame_row) ms_frame_table;

struct ms_machine_code {
    const uint8_t *bytes;
    size_t size;
    MS_VEC(uint64_t) functions; /* the offsets of some. The others are found from there */
    bool has_constants;         /* before or after the functions */
};

void ms_frame_table_build(const struct ms_machine_code *code, ms_frame_table *ret);
/* Returns the frame's shape before the instruction that has the byte at @offset, or NULL. */
const struct ms_frame_shape *ms_frame_table_find(const ms_frame_table *table, uint64_t offset);
