/*
 * Reads variables and tasks for `memspy dump --locals` and `--tasks`. They belong to no one thread,
 * so they are read while no thread of the process runs.
 */
#pragma once

#include "memspy/dump/findings.h"
#include "memspy/sample/options.h"
#include "memspy/sample/sampled_process.h"

/* Replaces the threads of @explanation, and adds the variables and the tasks that it asks for. */
int ms_frozen_read(struct ms_sampled_process *sampled, const struct ms_sampling *options,
                   struct ms_explanation *explanation, struct ms_error *err);
