/* The first half of leak_estimate.h: the growth of each bucket, and each site's stake in it. */
#pragma once
#include "memspy/analysis/leak_result.h"

/* For bounds that hold 19 times in 20. */
#define MS_DEVIATIONS 1.96
/* A count of one line alone can be somewhat high, too. */
#define MS_LINE_PROBE_TRUST 0.8
#define MS_HELD_BYTES_MAX 0x1p58

/* One bucket of one process. */
struct ms_bucket_growth {
    double growth;
    double margin;
    double thirds[3]; /* of the growth, and of the mass */
    double mass_thirds[3];
    double mass; /* of the samples that survive */
    double variance;
    double doubtful_mass; /* of those that may */
    double assured;       /* by counts of single lines */
    double ceiling;
    bool is_high_rate;
    double claimed;
};

/* How one site's samples count. */
struct ms_site_share {
    double share; /* of them that is held */
    bool by_line_probe;
    double assured;
    double mass; /* these two in the threads that were asked for */
    double samples;
};

/* Of one process's books. */
struct ms_judged_span {
    uint64_t start;
    uint64_t judged_until;
    uint64_t third;
};

struct ms_growth_table {
    const struct ms_profile *profile;
    struct ms_leak_estimate *estimate;
    struct ms_map by_key;
    struct ms_judged_span *spans;      /* by process */
    struct ms_site_share *site_shares; /* by site */
    double ownerless; /* growth in pots with no sample, which could be any line's */
};

/* Also fills in what @estimate has from the books. */
struct ms_growth_table ms_growth_table_weigh(const struct ms_profile *profile,
                                             struct ms_leak_estimate *estimate);
void ms_growth_table_free(struct ms_growth_table *table);

/* NULL unless that bucket has grown, and for a row unless it is also old enough to judge. */
struct ms_bucket_growth *ms_bucket_growth_of(const struct ms_growth_table *table, uint32_t process,
                                             unsigned bucket);
struct ms_bucket_growth *ms_bucket_growth_for_row(const struct ms_growth_table *table,
                                                  const struct ms_alloc_table_row *row);
/* What the row adds to the mass of its pot. */
double ms_growth_table_row_mass(const struct ms_growth_table *table,
                                const struct ms_alloc_table_row *row);
