/*
 * The first half of the leak estimate, for leak_estimate.c: how much each bucket grew, and how much
 * of that each site's samples can stand for. Amounts are in bytes. The "mass" of some samples is
 * the bytes that they stand for, times the share of their site's blocks that is never freed.
 */
#pragma once
#include "memspy/analysis/leak_result.h"

/* The standard deviations for bounds that hold 19 times in 20. */
#define MS_DEVIATIONS 1.96
/*
 * The part of a line probe's count that is relied on for a lower bound, since it can be somewhat
 * high. If larger, that bound can exceed the truth. If smaller, the likely ranges are wider.
 */
#define MS_LINE_PROBE_TRUST 0.8
/* A cap on sums of bytes, so that they convert to 64-bit integers without overflow. */
#define MS_HELD_BYTES_MAX 0x1p58

/* The growth of one bucket of one process. */
struct ms_bucket_growth {
    double growth;
    double margin;         /* the uncertainty of the growth, either way */
    double thirds[3];      /* the growth in each third of the time */
    double seconds[3];     /* over which each of those was measured */
    double mass_thirds[3]; /* the mass in each third of the time */
    double mass;           /* of the sites that are proven to keep their blocks */
    double variance;       /* of the mass */
    double doubtful_mass;  /* of the sites that are only suspected to */
    double assured;        /* the growth that line probes vouch for */
    double ceiling;        /* the most growth that the samples could stand for */
    bool is_high_rate;
    double claimed; /* the growth that is attributed to sites */
};

/* How one site's samples count. */
struct ms_site_share {
    double share;       /* of its bytes that is never freed */
    bool by_line_probe; /* its line probe's count is used, not its ordinary samples */
    double assured;     /* the growth that its line probe vouches for */
    double mass;        /* in the threads that were asked for */
    double samples;     /* likewise */
};

/* The dates of one process's readings. Blocks from after judged_until are too young to judge. */
struct ms_judged_span {
    uint64_t start;
    uint64_t judged_until;
    uint64_t third; /* of the duration */
};

struct ms_growth_table {
    const struct ms_profile *profile;
    struct ms_leak_estimate *estimate;
    struct ms_map by_key;              /* process and bucket, to struct ms_bucket_growth */
    struct ms_judged_span *spans;      /* by process */
    struct ms_site_share *site_shares; /* by site */
    double ownerless; /* growth in buckets with no mass, which could be any line's */
};

/* Builds the table, and fills in the members of @estimate that describe growth. */
struct ms_growth_table ms_growth_table_build(const struct ms_profile *profile,
                                             struct ms_leak_estimate *estimate);
void ms_growth_table_free(struct ms_growth_table *table);

/* Returns NULL unless the bucket has grown. */
struct ms_bucket_growth *ms_bucket_growth_of(const struct ms_growth_table *table, uint32_t process,
                                             unsigned bucket);
/*
 * Returns the growth of the row's bucket, or NULL if it has none or the row is too young to judge.
 */
struct ms_bucket_growth *ms_bucket_growth_for_row(const struct ms_growth_table *table,
                                                  const struct ms_alloc_table_row *row);
/* Returns what the row adds to the mass of its bucket. */
double ms_growth_table_row_mass(const struct ms_growth_table *table,
                                const struct ms_alloc_table_row *row);
