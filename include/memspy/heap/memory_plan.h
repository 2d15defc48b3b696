/* Decides where the copy and its tables go, so that a census never costs the target its life. */
#pragma once
#include "memspy/heap/heap_input.h"

/* For the planned copy of @input. Sets its space, or fails with MS_ERR_NO_ROOM. */
int ms_memory_plan_choose(struct ms_heap_input *input, struct ms_process *process,
                          const struct ms_take_options *options, struct ms_error *err);
