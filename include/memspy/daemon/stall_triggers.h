/*
 * Saves a dump when work stalls, for --dump-after. The dump stops nothing, so the daemon need not
 * step aside for it. A first one, as JSON, gives the verdict and the wait for the event. If there
 * is something to tell, a second is saved as text.
 */
#pragma once

#include "memspy/analysis/stalls.h"
#include "memspy/base/rate_limit.h"
#include "memspy/daemon/dump_findings.h"
#include "memspy/daemon/event_log.h"
#include "memspy/daemon/ring.h"
#include "memspy/daemon/subcommand.h"

struct ms_stall_job {
    struct ms_pending_event pending;
    enum ms_stall_kind kind;
    uint64_t due; /* a time of ms_now() */
    char *thread_name;
    char *line;
};

typedef MS_VEC(struct ms_stall_job) ms_stall_jobs;

struct ms_stall_triggers {
    struct ms_event_log *log;
    struct ms_ring *ring;
    bool with_descendants;

    struct ms_stalls stalls;
    struct ms_map places;   /* when each may trigger again */
    struct ms_map verdicts; /* by their hashes, the dates at which they were told */
    ms_stall_jobs queue;    /* the first is being dumped, unless @step is MS_STEP_NONE */
    ms_stall_jobs ongoing;  /* told, and not over */
    enum {
        MS_STEP_NONE,
        MS_STEP_ASKING,
        MS_STEP_SAVING,
    } step;
    struct ms_dump_findings findings;
    struct ms_subcommand command;
    struct ms_rate_limit checks; /* of threads that are probably idle */
    struct ms_rate_limit stall_dumps;
    struct ms_rate_limit files;
};

/* Set the first three members, and zero the rest, before this. A @patience of 0 turns them off. */
int ms_stall_triggers_open(struct ms_stall_triggers *triggers, uint64_t patience,
                           struct ms_error *err);
void ms_stall_triggers_close(struct ms_stall_triggers *triggers);

void ms_stall_triggers_add_sample(struct ms_stall_triggers *triggers,
                                  const struct ms_timed_sample *sample);
/* Tells the stalls of a process that has ended how long they lasted. */
void ms_stall_triggers_note_end(struct ms_stall_triggers *triggers, const struct ms_end *end);
void ms_stall_triggers_note_new_capture(struct ms_stall_triggers *triggers);
/* Call this regularly. It never blocks. */
void ms_stall_triggers_work(struct ms_stall_triggers *triggers);
/* Records the stalls that still wait for their dump, as the daemon ends. */
void ms_stall_triggers_finish(struct ms_stall_triggers *triggers);
