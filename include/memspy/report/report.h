/*
 * What a report is to show. cli/, daemon/ and top fill one in, and every profile writer takes one.
 */
#pragma once

#include <stdio.h>

#include "memspy/analysis/baseline.h"
#include "memspy/analysis/leak_estimate.h"
#include "memspy/analysis/ranking.h"

/* What a stack's weight measures. */
enum ms_view {
    MS_VIEW_TIME,
    MS_VIEW_HELD,
    MS_VIEW_ALLOCATED,
    MS_VIEW_PEAK,
    MS_VIEW_COUNT,
};

const char *ms_view_name(enum ms_view view);

struct ms_report {
    const struct ms_profile *profile;
    const struct ms_baseline *baseline;      /* or NULL */
    const struct ms_leak_estimate *estimate; /* NULL only for a capture, or for pprof of time */
    enum ms_view view;
    bool has_chosen_mode; /* for the page, which otherwise opens on the time on a CPU */
    bool by_thread;
    bool by_process;
    bool is_for_fleet; /* for pprof: no ids and no command line, which differ between machines */
    size_t row_limit;  /* for text: of functions; lists of lines are a third as long */
};

/* Returns the weights by stack for the report's view. */
const struct ms_tallies *ms_report_tallies(const struct ms_report *report);
