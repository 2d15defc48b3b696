#pragma once

#include "memspy/base/buffer.h"

/* Damages what a heap snapshot holds as @input says, reads it, and writes it in every format. */
void fuzz_heap_snapshot(struct ms_bytes input);
