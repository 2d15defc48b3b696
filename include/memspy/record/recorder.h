/*
 * Turns the sampler's traces into a profile's stacks, naming each native address once. A session
 * calls it on the main thread, and so does `memspy dump`.
 */
#pragma once

#include "memspy/memory/events.h"
#include "memspy/native/symbolizer.h"
#include "memspy/profile/profile.h"
#include "memspy/sample/page_samples.h"
#include "memspy/sample/trace.h"
#include "memspy/target/sources.h"

/* A zeroed one with its profile is ready. */
struct ms_recorder {
    struct ms_profile *profile;
    bool shows_plumbing;
    bool keeps_source;
    uint64_t date_of_time_zero;
    struct ms_debuginfod *debuginfod; /* NULL to stay off the network */

    struct ms_symbolizer *symbolizer;
    struct ms_sources sources;
    uint64_t era;
    struct ms_map named;    /* from a hash of an entry to where its frames start in runs */
    ms_ids runs;            /* each a count, then that many frames */
    struct ms_map wrappers; /* the frames that give way to a callee of the same name */
};

uint32_t ms_recorder_stack(struct ms_recorder *recorder, struct ms_trace *trace);
/*
 * Starts to load the debug data that naming @trace will need, in other threads. @seen starts empty,
 * and keeps an address that many traces share from being looked up for each.
 */
void ms_recorder_prepare(struct ms_recorder *recorder, const struct ms_trace *trace,
                         struct ms_map *seen);
uint32_t ms_recorder_process(struct ms_recorder *recorder, const struct ms_process_label *label);
uint32_t ms_recorder_thread(struct ms_recorder *recorder, const struct ms_thread_label *label);
/* False if none of its frames is shown. */
bool ms_recorder_sample(struct ms_recorder *recorder, const struct ms_sample *sample,
                        struct ms_timed_sample *ret);
struct ms_resident_size ms_recorder_size(struct ms_recorder *recorder,
                                         const struct ms_gauge *gauge);
struct ms_page_change ms_recorder_page_change(struct ms_recorder *recorder,
                                              const struct ms_page_event *event);
struct ms_end ms_recorder_end(struct ms_recorder *recorder, const struct ms_process_end *end);
/* Returns MS_EMPTY_STACK if @record is NULL, or its stack could not be read. */
uint32_t ms_recorder_record_stack(struct ms_recorder *recorder,
                                  const struct ms_alloc_record *record);
/* False if its stack could not be read. */
bool ms_recorder_block(struct ms_recorder *recorder, const struct ms_block_change_event *event,
                       struct ms_block_event *ret);
struct ms_level_reading ms_recorder_level_reading(struct ms_recorder *recorder,
                                                  const struct ms_stats_sample *sample);
/* For when the profile starts again from nothing. Symbol tables stay loaded. */
void ms_recorder_forget(struct ms_recorder *recorder);
void ms_recorder_free(struct ms_recorder *recorder);
