/*
 * Charges rises in a process's resident size to stacks, from /proc alone. It reads a thread that
 * has been taking page faults, without a stop, and keeps the stack if the thread faults again in
 * that moment. That is coarse, but right for a spike. Every recording does it, and --memory more
 * often.
 */
#pragma once

#include "memspy/sample/tick_context.h"

/* Reads the resident size, if any thread has run, and charges a rise that is large enough. */
void ms_rises_poll(struct ms_tick_context *tick_context, struct ms_sampled_process *sampled);
