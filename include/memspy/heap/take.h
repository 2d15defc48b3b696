/* Takes a consistent copy of a Python process, with the least pause. For cli/heap_source.c. */
#pragma once
#include "memspy/heap/heap_input.h"

/*
 * Copies @process into @ret. Fails with MS_ERR_NO_ROOM if the analysis could leave the machine
 * short of memory.
 */
int ms_heap_input_take(struct ms_process *process, const struct ms_runtime *runtime,
                       const struct ms_take_options *options, struct ms_heap_input *ret,
                       struct ms_error *err);
void ms_heap_input_free(struct ms_heap_input *input);
