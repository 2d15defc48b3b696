/*
 * Decides whether a process is stuck, for `memspy dump`. Only waits that are seen to last count, so
 * a busy process gets no verdict.
 */
#pragma once

#include "memspy/dump/findings.h"
#include "memspy/sample/sampled_process.h"

/* Reads the waits, and sets the deadlocks and the stranded threads. Stops nothing. */
void ms_diagnose_waits(struct ms_sampled_process *sampled, struct ms_explanation *explanation);
/* The same, and watches the GIL for a stall. */
void ms_diagnose_hang(struct ms_sampled_process *sampled, struct ms_explanation *explanation);
