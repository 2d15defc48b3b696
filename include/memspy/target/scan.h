/*
 * Searches all the memory that a process has written, while it runs. dump/finder.c finds objects
 * with it.
 */
#pragma once

#include "memspy/target/process.h"

typedef MS_VEC(uint64_t) ms_addresses;

/*
 * Appends each 16-byte-aligned address A at which the word at A + @offset is one of the @count
 * @words, such as an object with one of several types.
 */
int ms_scan_for_words(struct ms_process *process, const uint64_t *words, size_t count,
                      uint64_t offset, ms_addresses *ret, struct ms_error *err);
