/*
 * Checks that a capture holds no more than is plausible for its size. Compression lets a few bytes
 * claim gigabytes, so cli/load.c has a file measured, in little memory, before anything is built
 * from it. docs/capture.md has the limits.
 */
#pragma once

#include "memspy/base/buffer.h"
#include "memspy/base/error.h"

/* Errors are worded to follow the file's name. Damage is left for the reader to report. */
int ms_capture_check_limits(struct ms_bytes file, struct ms_error *err);
