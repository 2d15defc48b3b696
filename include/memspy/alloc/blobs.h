/*
 * Finds blobs: large blocks that hold no pointers, such as arrays of numbers. heap/take.c leaves
 * their contents out of its copy of the process.
 */
#pragma once

#include "memspy/target/copy.h"

/* Adds the blobs to @ret, while the process runs. Each is a whole chunk that malloc has mapped. */
void ms_blobs_find(struct ms_reader *reader, const struct ms_copy *plan, ms_ranges *ret);
/* Leaves the @blobs that still exist out of @copy, except for their first pages. */
void ms_blobs_leave_out(struct ms_reader *reader, const ms_ranges *blobs, struct ms_copy *copy);
