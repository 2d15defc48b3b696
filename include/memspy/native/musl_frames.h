/*
 * Finds the caller of a frame in musl or in aarch64's vDSO, which have no unwind tables, for
 * unwind.c. The tables that it derives instead are shared by all processes that have the same file.
 */
#pragma once

#include "memspy/native/frame_table.h"
#include "memspy/native/modules.h"

/* A zeroed one is ready. */
struct ms_musl_frames {
    struct ms_map tables; /* by a hash that tells one file from another */
};

void ms_musl_frames_free(struct ms_musl_frames *frames);

struct ms_musl_query {
    struct ms_modules *modules;
    struct ms_module *module; /* that has the frame's code */
    struct ms_reader *stack;
    const struct ms_regs *regs; /* those of the frame that are known, with pc and sp */
    bool is_interrupted;        /* that pc is exact, and no return address */
    bool may_be_slow;           /* no thread waits, so a table may be derived now */
};

enum ms_musl_step {
    MS_MUSL_UNKNOWN,
    MS_MUSL_NEEDS_REGISTER,
    MS_MUSL_CALLER,
    MS_MUSL_INTERRUPTED, /* the frame is a signal handler's return, to the code that it interrupted
                          */
    MS_MUSL_ROOT,
};

/* Derives the table of @module now, if that is musl, so that no later step is slow. */
void ms_musl_frames_prepare(struct ms_musl_frames *frames, struct ms_modules *modules,
                            struct ms_module *module);

/* Sets @caller for MS_MUSL_CALLER and MS_MUSL_INTERRUPTED. */
enum ms_musl_step ms_musl_frames_step(struct ms_musl_frames *frames, struct ms_musl_query query,
                                      struct ms_regs *caller);
