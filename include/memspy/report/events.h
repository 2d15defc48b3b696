/*
 * Lists what happened in a daemon's captures, in the order of time, and puts it into words. Text,
 * JSON and the page open with it.
 */
#pragma once

#include <jansson.h>

#include "memspy/report/report.h"

struct ms_told_event {
    struct ms_event event; /* first, for sorting */
    char *text;            /* escaped */
};

typedef MS_VEC(struct ms_told_event) ms_told_events;

/* Returns the daemon's own events, with the deaths and a notable peak. None if no daemon recorded.
 */
ms_told_events ms_events_list(const struct ms_report *report);
void ms_told_events_free(ms_told_events *events);

/* Leaves only @limit of them, in order: the latest of each kind. */
void ms_events_choose(ms_told_events *events, size_t limit);
/* Returns "stall, for 15.0 s". The caller frees it. */
char *ms_event_title(const struct ms_event *event);
/* Returns "Saved dump-....txt." or NULL. The caller frees it. */
char *ms_event_file_text(const struct ms_event *event);

/* Returns whether there were any. */
bool ms_write_events(FILE *out, const struct ms_report *report);
json_t *ms_events_json(const struct ms_report *report);
