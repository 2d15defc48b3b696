/* What a call to one of libc's allocating functions asks for. */
#pragma once

#include "memspy/memory/hunt.h"

/*
 * For a thread at the function's first instruction. Sets the sizes of @catch and where the result
 * will be, and returns the bucket; or -1 for a call that is counted elsewhere, or not at all.
 */
int ms_call_read(const struct ms_hunt *hunt, enum ms_libc_function function,
                 const struct ms_regs *regs, struct ms_catch *catch);
