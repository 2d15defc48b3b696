/*
 * Samples waiting tasks on a background thread, for a session with --tasks. The main sampler covers
 * the task that is running. This one takes at most a third of a CPU, so with very many tasks it
 * polls less often than was asked.
 */
#pragma once

#include "memspy/sample/trace.h"

struct ms_task_sampler;

struct ms_task_sampler *ms_task_sampler_create(uint64_t period);
void ms_task_sampler_destroy(struct ms_task_sampler *sampler);

/* Samples the tasks of @process from now until its program ends. */
void ms_task_sampler_add(struct ms_task_sampler *sampler, struct ms_process_label *process);
/* Starts the thread, which ends by itself at @deadline. */
int ms_task_sampler_start(struct ms_task_sampler *sampler, uint64_t deadline, struct ms_error *err);
void ms_task_sampler_stop(struct ms_task_sampler *sampler);
/* Appends the samples taken since the last call. Returns how many had to be dropped in all. */
uint64_t ms_task_sampler_collect(struct ms_task_sampler *sampler, ms_samples *ret);
