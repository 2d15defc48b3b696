#pragma once

#include "memspy/base/buffer.h"

/* Damages a capture as @input says, reads it, and writes what it can in every format. */
void fuzz_capture(struct ms_bytes input);
