/* Decodes the arguments of a call to one of libc's allocating functions, for pending_alloc.c. */
#pragma once

#include "memspy/memory/tracked_process.h"

struct ms_alloc_request {
    uint64_t size; /* in bytes, with the allocator's padding */
    /* The members below are only for calls of libc, not for pymalloc's blocks. */
    uint64_t old_size; /* of a block that it resizes */
    uint64_t return_address;
    uint64_t return_sp;
    uint64_t result_place; /* where the block's address is stored, if it is not returned */
    bool for_malloc;       /* a mapping that malloc makes */
};

/*
 * Fills in @request from the registers of a thread at @function's first instruction. Returns the
 * bucket, or -1 for a call that is counted elsewhere, or not at all.
 */
int ms_call_read(const struct ms_tracked_process *tracked, enum ms_libc_function function,
                 const struct ms_regs *regs, struct ms_alloc_request *request);
