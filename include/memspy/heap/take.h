/* Takes a copy of a Python process that holds together, at the least cost to it. */
#pragma once
#include "memspy/heap/heap_input.h"

/* Fails with MS_ERR_NO_ROOM if the analysis could leave the machine short of memory. */
int ms_heap_input_take(struct ms_process *process, const struct ms_runtime *runtime,
                       const struct ms_take_options *options, struct ms_heap_input *ret,
                       struct ms_error *err);
void ms_heap_input_free(struct ms_heap_input *input);
