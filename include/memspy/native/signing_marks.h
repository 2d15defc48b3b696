/*
 * Hides from libunwind the marks with which aarch64's unwind tables say that a return address is
 * signed. Before 1.7 it rejects a function that has one. unwind.c strips every return address, so
 * it needs none of them.
 */
#pragma once

#include "memspy/target/reader.h"

/* A zeroed one is ready. */
struct ms_signing_marks {
    MS_VEC(uint64_t) addresses;
};

/* Finds the marks of one function. @unwind_info is that member of its unw_proc_info_t. */
void ms_signing_marks_find(struct ms_signing_marks *marks, struct ms_reader *tables,
                           const void *unwind_info);
/* Returns @word, which was read at @address, with each mark made a DW_CFA_nop. */
uint64_t ms_signing_marks_hide(const struct ms_signing_marks *marks, uint64_t address,
                               uint64_t word);
