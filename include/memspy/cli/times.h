/* Parses the moments that --from and --to take, and resolves them to dates for load.c. */
#pragma once

#include "memspy/cli/calendar.h"

enum ms_moment_kind {
    MS_MOMENT_NONE,
    MS_MOMENT_AFTER_START, /* "90s" */
    MS_MOMENT_BEFORE_END,  /* "-10m" */
    MS_MOMENT_OF_DAY,      /* "03:00", "3pm" */
    MS_MOMENT_DATE,        /* "2026-03-01T03:00:30+01:00", "now", "10m ago" */
};

struct ms_moment {
    enum ms_moment_kind kind;
    uint64_t value;                    /* nanoseconds */
    struct ms_time_of_day time_of_day; /* for MS_MOMENT_OF_DAY, in place of the value */
};

/* Returns NULL, or else why @text is refused. */
const char *ms_parse_moment(const char *text, struct ms_moment *ret);

struct ms_moments {
    struct ms_moment from;
    struct ms_moment to;
};

struct ms_dates {
    uint64_t from;
    uint64_t to;
};

/* The dates that @moments mean in a recording of that extent: 0 and MS_NEVER where not given. */
struct ms_dates ms_resolve_moments(struct ms_moments moments, struct ms_dates recorded);
