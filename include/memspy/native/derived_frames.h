/*
 * Finds the caller of a frame in musl or in aarch64's vDSO, which have no unwind tables, for
 * unwind.c. The tables that it derives instead are shared by all processes that have the same file.
 */
#pragma once

#include "memspy/native/frame_table.h"
#include "memspy/native/modules.h"

/* A zeroed one is ready. */
struct ms_derived_frames {
    struct ms_map tables; /* by a hash that tells one file from another */
};

void ms_derived_frames_free(struct ms_derived_frames *frames);

struct ms_derived_query {
    struct ms_modules *modules;
    struct ms_module *module; /* that has the frame's code */
    struct ms_reader *stack;
    const struct ms_regs *regs; /* those of the frame that are known, with pc and sp */
    bool is_interrupted;        /* that pc is exact, and no return address */
    bool may_be_slow;           /* no thread waits, so a table may be derived now */
};

enum ms_derived_step {
    MS_DERIVED_UNKNOWN,
    MS_DERIVED_NEEDS_REGISTER,
    MS_DERIVED_CALLER,
    MS_DERIVED_INTERRUPTED, /* the frame is a signal handler's return */
    MS_DERIVED_ROOT,
};

/* Derives the table of @module now, if it needs one, so that no later step is slow. */
void ms_derived_frames_prepare(struct ms_derived_frames *frames, struct ms_modules *modules,
                               struct ms_module *module);

/* Sets @caller for MS_DERIVED_CALLER and MS_DERIVED_INTERRUPTED. */
enum ms_derived_step ms_derived_frames_step(struct ms_derived_frames *frames,
                                            struct ms_derived_query query, struct ms_regs *caller);
