/*
 * Decides whether a process that the user named can be sampled, and says why not. The sampler and
 * `memspy heap` call it before they attach.
 */
#pragma once

#include "memspy/sample/options.h"
#include "memspy/sample/sampled_process.h"

/*
 * Fails unless @sampled runs a supported Python and, without --nonblocking, has no other tracer.
 * Waits briefly for an interpreter that is still starting. With --subprocesses, a process that runs
 * no Python is accepted.
 */
int ms_admit(struct ms_sampled_process *sampled, const struct ms_sampling *options,
             struct ms_error *err);
/* Whether a supported Python is running in @pid now. */
bool ms_runs_python(pid_t pid);
