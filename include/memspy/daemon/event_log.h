/*
 * Puts a daemon's events into its capture and its log, and counts them for `status` and /metrics.
 * The triggers call it. It also notices deaths and restarts.
 */
#pragma once

#include "memspy/profile/owned_stack.h"
#include "memspy/record/session.h"

/* An event that is not recorded yet. It can outlast the capture that was current when it began. */
struct ms_pending_event {
    struct ms_event event;              /* without its strings and its stack */
    struct ms_profiled_process process; /* its strings are its own */
    struct ms_owned_stack stack;
};

struct ms_recent_end {
    uint64_t date;
    pid_t pid;
    pid_t parent;
};

typedef MS_VEC(struct ms_recent_end) ms_recent_ends;

/* A zeroed one with its session is ready. */
struct ms_event_log {
    struct ms_session *session;
    uint64_t counts[MS_EVENT_KIND_COUNT];
    ms_recent_ends deaths; /* that no new worker has followed yet */
    MS_VEC(struct ms_pending_event) starts;
    ms_recent_ends stalls; /* when each was last known to last */
    bool follows_daemon; /* the folder has an earlier daemon's captures, and no event says so yet */
};

/* @event refers to the session's profile as it is now. */
struct ms_pending_event ms_event_begin(const struct ms_event_log *log, struct ms_event event);
void ms_pending_event_free(struct ms_pending_event *pending);
/* @file may be NULL. With no @text, this only stores the final length of the same event. */
void ms_event_log_add(struct ms_event_log *log, const struct ms_pending_event *pending,
                      const char *text, const char *file);

void ms_event_log_note_end(struct ms_event_log *log, const struct ms_end *end);
/* Call this at the first size of each process. */
void ms_event_log_note_start(struct ms_event_log *log, const struct ms_resident_size *size);
/* Call this after each collection, which can have a new worker before the end of the old one. */
void ms_event_log_find_restarts(struct ms_event_log *log);
void ms_event_log_free(struct ms_event_log *log);
