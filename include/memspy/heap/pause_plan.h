/* Decides how much of the heap copy fits in the longest pause that is allowed. For take.c. */
#pragma once

#include "memspy/heap/heap_input.h"

/*
 * Times a trial of @copy, which is planned and has room, while the process runs. If all of it would
 * take too long, postpones the pages that have no pointers. Returns false if the others would too.
 * @plan_time is what ms_copy_plan took, since the pause starts with that.
 */
bool ms_pause_plan_fits(struct ms_copy *copy, struct ms_process *process,
                        const struct ms_take_options *options, uint64_t plan_time);
