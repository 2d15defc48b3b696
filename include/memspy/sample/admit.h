/* Decides whether a process that the user named can be sampled, and says why not. */
#pragma once

#include "memspy/sample/options.h"
#include "memspy/sample/sampled_process.h"

/* Waits a moment for an interpreter that is still starting. */
int ms_admit(struct ms_sampled_process *sampled, const struct ms_sampling *options,
             struct ms_error *err);
