/*
 * The entry point of --memory. It samples the allocations and the page faults of the processes that
 * a sampler serves, as that sampler's companion, with two engines for each. record/session.c calls
 * it.
 */
#pragma once

#include "memspy/memory/events.h"
#include "memspy/sample/options.h"

struct ms_tracker;
struct ms_companion;

/* Uses the engines that work on this machine for the process @pid, which may be neither. */
struct ms_tracker *ms_tracker_create(const struct ms_sampling *options, pid_t pid);
struct ms_companion *ms_tracker_companion(struct ms_tracker *tracker);
/*
 * Has the lengths of @request's containers watched in the sampler's one process, while the other
 * engines wait. Any thread may call it. Returns false if there are no breakpoints for it.
 */
bool ms_tracker_watch_lengths(struct ms_tracker *tracker, const struct ms_length_request *request);
/* Replaces the contents of @ret with the events since the last call. Any thread may call it. */
void ms_tracker_collect(struct ms_tracker *tracker, struct ms_memory_events *ret);
/* Destroy the tracker's sampler first. */
void ms_tracker_destroy(struct ms_tracker *tracker);
