/* A plain Lock records no owner, but the `with` blocks that threads and tasks are inside suggest
 * one. */
#pragma once

#include "memspy/dump/findings.h"
#include "memspy/python/coroutine.h"

/* For each thread that waits for such a lock. */
void ms_owners_infer(struct ms_frame_reader *reader, struct ms_explanation *explanation);
