/*
 * Divides the growth that no line was seen to hold, for leak_estimate.c: into copied pages, pages
 * of files, free space in allocators, and the lines that first touched the rest.
 */
#pragma once

#include "memspy/analysis/leak_result.h"

#define MS_COPIED_PAGES_ADVICE                                                        \
    "That is no leak: a forked process copies each page that it writes to, and even " \
    "reading an object writes its reference count. Keep large shared data in arrays " \
    "or bytes, and call gc.freeze() before the fork."
#define MS_MALLOC_FREE_SPACE_ADVICE                                                 \
    "That is no leak: malloc keeps freed memory, in an arena for each thread. Set " \
    "MALLOC_ARENA_MAX=2, or call malloc_trim(0) after a peak."
#define MS_MUSL_FREE_SPACE_CURE                                                                  \
    "It gives back only a group of blocks that is wholly free, and has no settings. Make fewer " \
    "large temporaries at once, or do that work in a process that ends."
#define MS_MUSL_FREE_SPACE_ADVICE \
    "That is no leak: musl's malloc keeps freed memory. " MS_MUSL_FREE_SPACE_CURE
#define MS_PYTHON_FREE_SPACE_ADVICE                                               \
    "That is no leak: a few objects that survive keep a whole arena. Make fewer " \
    "temporary objects at once, or do that work in a process that ends."
#define MS_FILE_PAGES_ADVICE                                                          \
    "The kernel drops pages of files when it needs the room, but not shared memory, " \
    "which has to be closed and unlinked."

/* Fills in @estimate's parts. Its account, its holders and its free space must be there. */
void ms_growth_parts_compute(const struct ms_profile *profile, struct ms_leak_estimate *estimate);
