/* Searches all that a process has written, while it runs. */
#pragma once

#include "memspy/target/process.h"

typedef MS_VEC(uint64_t) ms_addresses;

/*
 * Appends each multiple of 16 from which one of the @count @words lies @offset bytes further.
 */
int ms_scan_for_words(struct ms_process *process, const uint64_t *words, size_t count,
                      uint64_t offset, ms_addresses *ret, struct ms_error *err);
