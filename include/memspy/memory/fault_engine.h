/*
 * Samples the page faults of one process, for tracker.c. A thread stops after every so many faults
 * in user mode, and its stack claims those pages in sample/page_samples.h. This needs to know
 * nothing of the allocator. docs/memory-methods.md explains the method.
 */
#pragma once

#include "memspy/memory/fault_state.h"

struct ms_fault_engine *ms_fault_engine_create(struct ms_tracker_shared *shared,
                                               struct ms_sampled_process *sampled);
void ms_fault_engine_destroy(struct ms_fault_engine *engine);
/* Does the periodic work that is due. */
void ms_fault_engine_act(struct ms_fault_engine *engine, uint64_t now);
const struct ms_perf_event *ms_fault_engine_event(const struct ms_fault_engine *engine, pid_t tid,
                                                  int signal, int fd);
/* Is offered every stop of the process. Returns true if it has resumed the thread. */
bool ms_fault_engine_take_stop(struct ms_fault_engine *engine, const struct ms_stop *stop);
/* Returns an address that a system call of the thread has just faulted in, or 0. */
uint64_t ms_fault_engine_kernel_address(struct ms_fault_engine *engine, pid_t tid);
/* Returns the nanoseconds that the process has lost since the last call. */
uint64_t ms_fault_engine_take_cost(struct ms_fault_engine *engine);
