/*
 * Judges what a signal would do to a sleeping thread. The kernel normally discards a signal that a
 * process ignores, but queues it if the thread is traced. That wakes the thread or, while it is
 * paused, another one. The sampler and --memory ask here before they trace a thread.
 */
#pragma once

#include "memspy/sample/sampled_process.h"

/* Whether the code that made @call retries it after EINTR, with the time that was left. */
bool ms_wait_is_retried(struct ms_sampled_process *sampled, const struct ms_syscall *call,
                        uint64_t sp);
/*
 * Whether @thread is in no wait that an ignored signal would disturb. @view is its last known
 * state, and is read again if it may be out of date.
 */
bool ms_thread_survives_signal(struct ms_sampled_thread *thread, struct ms_task_view *view);
/* Counts a signal that has reached @sampled only because it is traced. Returns whether such signals
 * have just become frequent. */
bool ms_count_ignored_signal(struct ms_sampled_process *sampled, uint64_t now);
/*
 * Whether an ignored signal that came during a pause of @thread could break the call of another,
 * or such signals are so frequent that one would soon meet even a short call.
 * The other threads are looked at once for each value of @now.
 */
bool ms_pause_endangers_sibling(struct ms_sampled_thread *thread, uint64_t now);
/* Whether the thread is in a call that a signal would break, or was in one a short while ago. */
bool ms_is_in_fragile_call(struct ms_sampled_thread *thread, uint64_t now);
