/*
 * Turns a profile that is still growing into the bytes of a capture, a piece at a time.
 * record/capture_sink.c and report/capture.c call it.
 */
#pragma once

#include "memspy/base/buffer.h"
#include "memspy/profile/profile.h"

struct ms_capture_writer;

struct ms_capture_writer *ms_capture_writer_create(void);
void ms_capture_writer_destroy(struct ms_capture_writer *writer);

/*
 * Adds to @out what the profile's tables have gained since the last call, its renamed threads, and
 * its whole timeline. The caller empties the last two before it calls again.
 */
void ms_capture_write(struct ms_capture_writer *writer, const struct ms_profile *profile, bool last,
                      ms_buffer *out);
