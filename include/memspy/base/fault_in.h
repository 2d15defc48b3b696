/*
 * Has the kernel supply the pages of a large new array before they are used, for the heap copy and
 * its analysis. That can take as long as the work on them, and any number of threads can share it.
 */
#pragma once

#include "memspy/base/helpers.h"

/* Faults in the first @size bytes of @array, whose contents are lost. */
void ms_fault_in(struct ms_helpers *helpers, void *array, size_t size);
/* The same, but only if there are helpers to share it and enough pages to share. */
void ms_fault_in_if_helped(struct ms_helpers *helpers, void *array, size_t size);
