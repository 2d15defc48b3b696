/*
 * Reads a running thread without stopping it, for read_runner.c and stop.c. A thread that is in the
 * kernel, is off a CPU or lacks the GIL cannot change its Python stack, which shows as two copies
 * that agree.
 */
#pragma once

#include "memspy/sample/tick_context.h"

enum ms_steadiness {
    MS_COPY_TORN,
    MS_COPY_MOVING, /* passed every check, but differs from the copy just before it */
    MS_COPY_STEADY,
};

/* Copies the Python stack, without registers. Each copy here is left in the tick context. */
int ms_unstopped_copy(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread);
enum ms_steadiness ms_unstopped_copy_twice(struct ms_tick_context *tick_context,
                                           struct ms_sampled_thread *thread);
/*
 * Copies the thread with registers that the kernel has sampled. Returns false unless they belong to
 * the Python stack that has @fingerprint.
 */
bool ms_unstopped_copy_with_registers(struct ms_tick_context *tick_context,
                                      struct ms_sampled_thread *thread, uint64_t fingerprint);
/* Decodes the tick context's copy, and marks it as approximate unless it is steady. */
int ms_unstopped_decode(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread,
                        enum ms_steadiness steadiness, struct ms_reading *ret);
