/*
 * Makes one attempt to read a running or a sleeping thread's stack, for visit.c.
 * docs/architecture.md has the table of cases.
 */
#pragma once

#include "memspy/sample/read_outcome.h"
#include "memspy/sample/tick_context.h"

enum ms_read_outcome ms_read_runner(struct ms_tick_context *tick_context,
                                    struct ms_sampled_thread *thread, struct ms_tick_span span);
enum ms_read_outcome ms_read_sleeper(struct ms_tick_context *tick_context,
                                     struct ms_sampled_thread *thread, struct ms_tick_span span);
/* Reads a running thread from a single copy, for --nonblocking. */
enum ms_read_outcome ms_read_nonblocking(struct ms_tick_context *tick_context,
                                         struct ms_sampled_thread *thread,
                                         struct ms_tick_span span);
/* Reads a thread that may be running. The sample is marked approximate if its stack moved. */
enum ms_read_outcome ms_read_without_stop(struct ms_tick_context *tick_context,
                                          struct ms_sampled_thread *thread,
                                          struct ms_tick_span span, bool is_active);
/* Reads a thread that was asleep at its last poll, and makes no sample. Fails if it has run since.
 */
int ms_read_asleep(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread,
                   struct ms_reading *ret);
