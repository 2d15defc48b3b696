/*
 * Holds the capture that a session is writing. Without a path the capture is temporary, and only
 * serves to make a report: it is kept in memory while it is small, then in an unnamed file.
 */
#pragma once

#include "memspy/base/output.h"
#include "memspy/profile/capture_writer.h"
#include "memspy/profile/selection.h"

/* A callback for a full disk, which returns whether it has freed anything. May be zeroed. */
struct ms_room_maker {
    bool (*make_room)(void *context);
    void *context;
};

struct ms_capture_sink {
    struct ms_room_maker room;
    struct ms_capture_writer *writer;
    struct ms_output output; /* no stream while it is all in memory */
    ms_buffer unwritten;
    bool has_samples; /* some have been written */
    bool failed;
    struct ms_error failure;
};

/* @path may be NULL. A failure is kept in the sink, which must be closed all the same. */
void ms_capture_sink_open(struct ms_capture_sink *sink, const char *path,
                          struct ms_room_maker room);
/* Writes the profile's timeline and empties it. After a failure, the timeline is only emptied. */
void ms_capture_sink_add(struct ms_capture_sink *sink, struct ms_profile *profile, bool last);
/* Reads back what has been written so far. Does not work for a pipe. */
int ms_capture_sink_read(const struct ms_capture_sink *sink, const struct ms_selection *selection,
                         struct ms_profile *ret, struct ms_error *err);
/* Gives a capture that has a path its final name, which may replace a file. */
int ms_capture_sink_commit(struct ms_capture_sink *sink, struct ms_error *err);
/* Closes the sink. An uncommitted file is kept if it has samples, and is removed otherwise. */
void ms_capture_sink_close(struct ms_capture_sink *sink);
