/*
 * Says which of a recording's samples a report is about. cli/ fills it in from the options, and
 * capture_reader.c applies it.
 */
#pragma once

#include "memspy/base/clock.h"
#include "memspy/base/error.h"
#include "memspy/profile/profile.h"

#define MS_FILTERS_MAX 32

/* A zeroed one lets every thread through. */
struct ms_thread_filter {
    const char *threads[MS_FILTERS_MAX]; /* ids, names, or shell patterns for names */
    size_t thread_count;
    pid_t processes[MS_FILTERS_MAX];
    size_t process_count;
};

struct ms_selection {
    uint64_t from; /* dates */
    uint64_t to;
    bool has_mode; /* otherwise the recording's own */
    enum ms_mode mode;
    struct ms_thread_filter filter;
    bool keeps_timeline; /* as well as the tallies */
    bool keeps_blocks;   /* the timeline keeps the events of --memory, as well as alloc_table */
    bool without_source;
    bool without_native;
};

#define MS_SELECT_ALL ((struct ms_selection){.to = MS_NEVER})

bool ms_filter_takes_process(const struct ms_thread_filter *filter,
                             const struct ms_profiled_process *process);
bool ms_filter_takes_thread(const struct ms_thread_filter *filter, const struct ms_thread *thread);
