/* One attempt at one thread's stack, with or without stopping it. */
#pragma once

#include "memspy/sample/visitor.h"

enum ms_read_outcome {
    MS_READ_DONE, /* sampled, not wanted, gone, or left to a stop that is on its way */
    MS_READ_TORN,
    MS_READ_REFUSED,
};

enum ms_read_outcome ms_read_runner(struct ms_visitor *visitor, struct ms_watched_thread *thread,
                                    struct ms_claim claim);
enum ms_read_outcome ms_read_sleeper(struct ms_visitor *visitor, struct ms_watched_thread *thread,
                                     struct ms_claim claim);
/* The only place where a thread waits for memspy. @since is when that began, at the earliest. */
enum ms_read_outcome ms_read_stopped(struct ms_visitor *visitor, struct ms_watched_thread *thread,
                                     const struct ms_stop *stop, uint64_t since);
/* For a thread that was asked to stop and has not. It has run none of its own code since. */
enum ms_read_outcome ms_read_overdue(struct ms_visitor *visitor, struct ms_watched_thread *thread,
                                     struct ms_claim claim);

/*
 * Lets go of a held thread by stopping it, which starts its wait again. Ending the shift would not
 * do that, but a signal at that very moment would give it EINTR.
 */
void ms_release_by_stop(struct ms_visitor *visitor, struct ms_watched_thread *thread);

/* For a thread that gets signals, or makes waits that a signal would break while it is held. */
void ms_avoid_holding(struct ms_watched_thread *thread);
