/* Lengths of time and moments, as users write them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A plain decimal number. Returns what follows it, or NULL. */
const char *ms_take_decimal(const char *text, double *ret);
/* "30", "30s", "500ms", "5m", "2h" or "7d", in nanoseconds. False unless it is a positive time. */
bool ms_parse_duration(const char *text, uint64_t *ret);

enum ms_moment_kind {
    MS_MOMENT_NONE,
    MS_MOMENT_AFTER_START, /* "90s" */
    MS_MOMENT_BEFORE_END,  /* "-10m" */
    MS_MOMENT_OF_DAY,      /* "03:00", "03:00:30" */
    MS_MOMENT_DATE,        /* "2026-03-01", "2026-03-01T03:00:30+01:00" */
};

struct ms_moment {
    enum ms_moment_kind kind;
    uint64_t value; /* nanoseconds */
};

bool ms_parse_moment(const char *text, struct ms_moment *ret);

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
