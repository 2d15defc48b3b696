/*
 * Runs one recording: a sampler that feeds a profile and a capture. dump, doctor, top, attach, run
 * and the daemon all use it.
 */
#pragma once

#include "memspy/base/signals.h"
#include "memspy/dump/task_sampler.h"
#include "memspy/memory/tracker.h"
#include "memspy/profile/interval_profile.h"
#include "memspy/record/capture_sink.h"
#include "memspy/record/daemon_client.h"
#include "memspy/record/recorder.h"
#include "memspy/sample/sampler.h"

struct ms_session_settings {
    struct ms_sampling sampling;
    bool samples_tasks;
    bool shows_plumbing; /* --native-all: keep the interpreter's own native frames */
    bool keeps_source;
    bool uses_debuginfod;
    uint64_t debuginfod_time; /* for all lookups together */
    bool is_daemon;           /* a daemon asks no other daemon to step aside */
    bool is_own_child;        /* the target may not have started Python yet */
};

/* Gets each record as it is made, for a live view or a log. Any of the functions may be NULL. */
struct ms_session_observer {
    void (*add_sample)(void *context, struct ms_timed_sample sample);
    void (*add_size)(void *context, struct ms_resident_size size, uint64_t cpu_time);
    void (*add_level_reading)(void *context, const struct ms_level_reading *level_reading);
    void (*add_block)(void *context, const struct ms_block_event *event);
    void (*add_page_change)(void *context, const struct ms_page_change *change);
    void (*add_end)(void *context, const struct ms_end *end);
    /* A watched container has changed its length, or by 0 has a gap. Only a rise has a stack. */
    void (*add_write)(void *context, uint64_t container, int64_t change, uint32_t stack);
    void *context;
};

struct ms_session {
    pid_t pid;
    struct ms_sampler *sampler;
    struct ms_sampler_events events;
    struct ms_tracker *tracker; /* NULL without --memory */
    struct ms_memory_events memory_events;
    struct ms_task_sampler *task_sampler; /* NULL without --tasks */
    uint64_t duration;
    uint64_t deadline;
    /* Its timeline holds only what has not been written to @sink yet, and it has no tallies. */
    struct ms_profile profile;
    struct ms_recorder recorder;
    struct ms_capture_sink sink;
    struct ms_session_observer observer;
    MS_VEC(struct ms_interval_profile *) interval_profiles; /* these get each record too */
    struct ms_room_maker room;
    struct ms_debuginfod debuginfod;
    struct ms_watch wanted; /* for which daemons are asked to step aside; zeroed to ask none */
    ms_aside_daemons aside_daemons;
    struct ms_process_label *asked_for; /* the target's label, once it runs Python */
    struct ms_map live; /* the processes that are being sampled, from id to serial */

    uint64_t interval_start; /* this and the next are times of ms_now() */
    uint64_t collected_at;
    struct ms_stats saved_stats;
    uint64_t drops_explained;                       /* the count when a reason was last stored */
    uint64_t refusals_explained;                    /* the same, for unread processes */
    MS_VEC(struct ms_resident_size) resident_sizes; /* by process, as last recorded */
    bool has_peak_or_end; /* some stack has raised memory, or some process has ended */
    bool paused;
    bool stopped;
    bool outlasts_shortage; /* otherwise running out of descriptors or memory ends the session */

    bool gives_way;                     /* this thread's priority has been lowered */
    bool wrote_over_screen;             /* debuginfod's progress was printed, so top must redraw */
    struct ms_signal_requests requests; /* the quit request stays set */
    short input_events;                 /* as poll() gives them */
};

/* Sets up only the recorder, to symbolize stacks that come from elsewhere, such as a core. */
void ms_session_init(struct ms_session *session, struct ms_session_settings settings);
/* Does not start sampling yet. Close the session even if this fails. */
int ms_session_open(struct ms_session *session, struct ms_session_settings settings, pid_t pid,
                    struct ms_error *err);
/* Starts sampling into a capture at @path, or into a temporary one if that is NULL. */
int ms_session_start(struct ms_session *session, const char *path, struct ms_error *err);
void ms_session_close(struct ms_session *session);

/* Waits for the end, a signal, @input (or -1) or a short while, and records the new events. */
void ms_session_wait(struct ms_session *session, int input);
/* These detach from the target and attach again. The capture has a gap in between. */
void ms_session_pause(struct ms_session *session);
int ms_session_resume(struct ms_session *session, struct ms_error *err);
/* Handles Ctrl-Z: detaches, stops memspy, and attaches again when it is continued. */
int ms_session_suspend(struct ms_session *session, struct ms_error *err);
/* Detaches, records what is left, and ends the capture. */
void ms_session_stop(struct ms_session *session);
bool ms_session_is_over(const struct ms_session *session);

/* Notes that @process is alive, and has its tasks sampled if it is new. */
void ms_session_note_process(struct ms_session *session, struct ms_process_label *process);
/* Collects from the samplers and the tracker, into the profile and for the observers. */
void ms_session_record_events(struct ms_session *session);
/* Converts a time of ms_now() to the date that the session's captures give it. */
uint64_t ms_session_date(const struct ms_session *session, uint64_t time);
/* Writes everything that has been recorded to the sink now. */
void ms_session_save(struct ms_session *session, bool last);
/* Starts a new capture with an empty profile, which is how a long session stays small. */
void ms_session_begin_capture(struct ms_session *session, const char *path);
void ms_session_end_capture(struct ms_session *session);

/* Fails if sampling broke off, or if every sample was lost. */
int ms_session_check(const struct ms_session *session, struct ms_error *err);
/* Fails if a process was left out for want of a descriptor. */
int ms_session_check_whole(const struct ms_session *session, struct ms_error *err);
