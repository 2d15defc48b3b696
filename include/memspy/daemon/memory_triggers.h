/*
 * Makes an event when a cgroup nears its limit, with the lines that raised its memory, and saves a
 * heap snapshot for --heap-at.
 */
#pragma once

#include "memspy/base/rate_limit.h"
#include "memspy/daemon/event_log.h"
#include "memspy/daemon/settings.h"
#include "memspy/daemon/subcommand.h"

struct ms_memory_triggers {
    struct ms_event_log *log;
    struct ms_ring *ring;
    struct ms_heap_threshold heap_at;
    bool is_nonblocking;

    struct ms_map processes; /* by serial */
    bool is_near_limit;
    bool is_past_share;
    struct ms_rate_limit warnings;
    struct ms_rate_limit snapshots;

    /* The snapshot that is being taken. */
    struct ms_subcommand command;
    struct ms_pending_event pending;
    char *text;
    char *file;
    uint64_t least_headroom;
    bool has_given_way;
};

/* Set the first four members, and zero the rest, before this. @pid is the daemon's target. */
int ms_memory_triggers_open(struct ms_memory_triggers *triggers, pid_t pid, struct ms_error *err);
void ms_memory_triggers_close(struct ms_memory_triggers *triggers);

/* Returns whether @size is the first of its process. */
bool ms_memory_triggers_add_size(struct ms_memory_triggers *triggers,
                                 const struct ms_resident_size *size);
void ms_memory_triggers_add_page_change(struct ms_memory_triggers *triggers,
                                        const struct ms_page_change *change);
/* Call this regularly. It never blocks. */
void ms_memory_triggers_work(struct ms_memory_triggers *triggers);
/* Ends a snapshot that is being taken, as the daemon ends. With @waits, it gets time to finish. */
void ms_memory_triggers_finish(struct ms_memory_triggers *triggers, bool waits);
