/*
 * Watches the lengths of a few containers with hardware breakpoints, and takes the stack of each
 * write that raises one. That stack has the very statement that adds to the container. tracker.c
 * runs it in place of the other engines, since it needs all four breakpoints.
 */
#pragma once

#include "memspy/memory/overhead.h"
#include "memspy/memory/traced_threads.h"

struct ms_watched_container {
    struct ms_length_target target;
    uint64_t length;
    unsigned hits;
    bool is_done; /* it has had enough hits, or has been freed */
};

struct ms_length_watch {
    /* First, so that the operations on threads can find the watch. */
    struct ms_tracked_process tracked;
    struct ms_overhead overhead;
    struct ms_watched_container containers[MS_LENGTH_TARGETS_MAX];
    size_t count;
    bool is_waiting; /* for its budget */
    uint64_t deadline;
    uint64_t polled_at;
    uint64_t cpu_time; /* the process's, at that poll */
    unsigned polls;
    double utilization;
};

struct ms_length_watch *ms_length_watch_create(struct ms_tracker_shared *shared,
                                               struct ms_sampled_process *sampled,
                                               const struct ms_length_request *request);
void ms_length_watch_destroy(struct ms_length_watch *watch);
/* Does the periodic work that is due. Returns false once its time is up, or no container is left.
 */
bool ms_length_watch_act(struct ms_length_watch *watch, uint64_t now);
const struct ms_perf_event *ms_length_watch_event(const struct ms_length_watch *watch, pid_t tid,
                                                  int signal, int fd);
/* Is offered every stop of the process. Returns true if it has resumed the thread. */
bool ms_length_watch_take_stop(struct ms_length_watch *watch, const struct ms_stop *stop);
