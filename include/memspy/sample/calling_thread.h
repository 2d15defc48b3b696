/*
 * Finds the Python thread that a native thread works for. Libraries such as polars, Arrow and torch
 * touch their memory in pools of threads that have no Python frames, while the caller waits in the
 * library. rises.c and memory/fault_engine.c charge those pages to that caller's line.
 */
#pragma once

#include "memspy/sample/page_samples.h"
#include "memspy/sample/tick_context.h"

/*
 * Sets the thread, the trace and the place of @sample to those of the Python thread that is inside
 * an extension. If several are, it takes one that is in the library of @pc, or else the one that
 * ran last. Returns false if none is.
 */
bool ms_charge_calling_thread(struct ms_tick_context *tick_context,
                              struct ms_sampled_thread *worker, uint64_t pc,
                              struct ms_page_sample *sample);
/* Sets them from @copy, which has just been taken of @thread. Returns false if that is torn. */
bool ms_charge_copied_thread(struct ms_stack_copy *copy, struct ms_sampled_thread *thread,
                             struct ms_page_sample *sample);
/* Copies the Python stack of @thread into the tick context's @python_copy, without a stop. */
bool ms_copy_python_stack(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread);
