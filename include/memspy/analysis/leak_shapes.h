/* Knows the leaks that many programs have, with the cure for each. For leak_causes.c. */
#pragma once

#include "memspy/analysis/leak_answer.h"

/* The names of the causes that are counts. */
#define MS_PILING_THREADS "threads"
#define MS_PILING_MAPPINGS "mappings"
#define MS_PILING_DESCRIPTORS "open descriptors"

/* Sets the advice and the patterns of @cause, if it has a known shape. */
void ms_leak_shape_recognize(const struct ms_heap_snapshot *last, struct ms_cause *cause);
