/*
 * The entry point of --memory. It samples the allocations of the processes that a sampler serves,
 * as that sampler's companion, with one engine for each process. record/session.c calls it.
 */
#pragma once

#include "memspy/memory/events.h"
#include "memspy/sample/options.h"

struct ms_tracker;
struct ms_companion;

/* Fails with the cause and its remedy if allocations cannot be sampled in @pid, or at all for 0. */
int ms_tracker_check(pid_t pid, struct ms_error *err);

struct ms_tracker *ms_tracker_create(const struct ms_sampling *options);
struct ms_companion *ms_tracker_companion(struct ms_tracker *tracker);
/* Replaces the contents of @ret with the events since the last call. Any thread may call it. */
void ms_tracker_collect(struct ms_tracker *tracker, struct ms_memory_events *ret);
/* Destroy the tracker's sampler first. */
void ms_tracker_destroy(struct ms_tracker *tracker);
