/*
 * Finds the threads that wait for a GIL but were read while awake, for verdict.c. A waiter wakes
 * every few milliseconds to ask again, and shows no sign of its wait until it has had a CPU.
 */
#pragma once

#include "memspy/dump/findings.h"
#include "memspy/sample/sampled_process.h"

/* Marks their samples as wanting the GIL. Watches only while that stays with its holder. */
void ms_gil_waiters_find(struct ms_sampled_process *sampled, struct ms_explanation *explanation);
