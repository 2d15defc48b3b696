/*
 * Samples a process, or a tree of them, on background threads; record/session.c drives it. The
 * sampler never waits for its caller, who may take as long as it likes over symbolization and
 * output. SIGCHLD must be blocked before it starts.
 */
#pragma once

#include "memspy/sample/options.h"
#include "memspy/sample/page_samples.h"

struct ms_sampler;

struct ms_companion;
struct ms_sampled_process;

/* @companion may be NULL. */
struct ms_sampler *ms_sampler_create(const struct ms_sampling *options,
                                     struct ms_companion *companion);
/* Detaches and frees the sampler. False if its thread is stuck, and may still use the companion. */
bool ms_sampler_destroy(struct ms_sampler *sampler);

/*
 * Sets the target, before the first start. Unless @patient, the target must be running a supported
 * Python, or be about to. Errors name their remedy.
 */
int ms_sampler_add(struct ms_sampler *sampler, pid_t pid, bool patient, struct ms_error *err);

/* Before the start: returns the target's label (borrowed), or NULL if it runs no Python yet. */
struct ms_process_label *ms_sampler_first_process(const struct ms_sampler *sampler);

/* Starts sampling, or resumes it after ms_sampler_detach. */
int ms_sampler_start(struct ms_sampler *sampler, struct ms_error *err);
/*
 * Both return once no thread is traced any more. ms_sampler_join waits for sampling to finish, and
 * ms_sampler_detach ends it at once.
 */
void ms_sampler_join(struct ms_sampler *sampler);
void ms_sampler_detach(struct ms_sampler *sampler);
/* While the sampler is not running: returns the process with @label (borrowed), or NULL. */
struct ms_sampled_process *ms_sampler_process(struct ms_sampler *sampler,
                                              const struct ms_process_label *label);
/* A descriptor that becomes readable when the time is up or the process has ended. */
int ms_sampler_finish_fd(const struct ms_sampler *sampler);

struct ms_sampler_events {
    ms_samples samples;
    ms_gauges gauges; /* a process has one as soon as its Python is found */
    ms_page_events page_events;
    ms_process_ends ends;
    struct ms_stats stats;
    bool finished;
    bool targets_ended;
    bool failed;             /* sampling ended early, or never found Python */
    struct ms_error problem; /* why it failed, or else the latest reason for a dropped sample */
    struct ms_error refusal; /* the latest reason for leaving out a descendant */
};

/* Replaces the vectors in @events with those taken since the last call. */
void ms_sampler_collect(struct ms_sampler *sampler, struct ms_sampler_events *events);
void ms_sampler_events_free(struct ms_sampler_events *events);
