/* Takes a copy of a Python process that holds together, at the least cost to it. */
#pragma once
#include "memspy/heap/specimen.h"

/* Fails with MS_ERR_NO_ROOM if the analysis could leave the machine short of memory. */
int ms_specimen_take(struct ms_process *process, const struct ms_runtime *runtime,
                     const struct ms_take_options *options, struct ms_specimen *ret,
                     struct ms_error *err);
void ms_specimen_free(struct ms_specimen *specimen);
