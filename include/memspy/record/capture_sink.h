/*
 * Where a capture goes while it is made. Without a name it is memspy's own, to make a report from:
 * in memory while it is small, then in a file that has no name.
 */
#pragma once

#include "memspy/base/output.h"
#include "memspy/profile/capture_writer.h"
#include "memspy/profile/selection.h"

/* Is called when the disk is full, and returns whether it has freed anything. May be zeroed. */
struct ms_room_maker {
    bool (*make_room)(void *context);
    void *context;
};

struct ms_capture_sink {
    struct ms_room_maker room;
    struct ms_capture_writer *writer;
    struct ms_output output; /* no stream while it is all in memory */
    ms_buffer unwritten;
    bool has_samples; /* that have been written */
    bool failed;
    struct ms_error failure;
};

/* @path may be NULL. A failure is kept in the tape, which must be closed all the same. */
void ms_capture_sink_open(struct ms_capture_sink *sink, const char *path,
                          struct ms_room_maker room);
/* Moves the profile's timeline to the tape. After a failure it is thrown away. */
void ms_capture_sink_add(struct ms_capture_sink *sink, struct ms_profile *profile, bool last);
/* Reads what is on it so far. Not for a pipe. */
int ms_capture_sink_read(const struct ms_capture_sink *sink, const struct ms_selection *selection,
                         struct ms_profile *ret, struct ms_error *err);
/* Gives a named tape its name, which may replace a file. */
int ms_capture_sink_commit(struct ms_capture_sink *sink, struct ms_error *err);
/* One that was not committed stays where it is if it has samples, and is removed otherwise. */
void ms_capture_sink_close(struct ms_capture_sink *sink);
