/* Large blocks that hold no pointers, such as arrays of numbers. Their insides need no copying. */
#pragma once

#include "memspy/target/copy.h"

/* Looks for them while the process runs. Each range is a whole chunk that malloc has mapped. */
void ms_blobs_find(struct ms_reader *reader, const struct ms_copy *plan, ms_ranges *ret);
/* Leaves those that are still there out of @copy. */
void ms_blobs_leave_out(struct ms_reader *reader, const ms_ranges *blobs, struct ms_copy *copy);
