/*
 * Sums the changes to a profile's page samples: what each has resident now, and had at the peak.
 * Samples that have gone are forgotten, so it stays small. Whatever builds the profile fills it,
 * after the sizes of the same time, and analysis/ reads it.
 */
#pragma once

#include "memspy/base/clock.h"
#include "memspy/profile/size_table.h"

/* What a process gives back within this time before its end is part of shutting down. */
#define MS_SHUTDOWN_TIME (2 * MS_SECOND)

struct ms_page_row {
    uint64_t since;
    uint32_t process;
    uint32_t thread;
    uint32_t stack;
    enum ms_page_kind kind;
    uint64_t bytes;
    uint64_t released_at;    /* when it last began to shrink, or 0 */
    uint64_t before_release; /* its bytes until then */
    uint64_t peak_date;      /* of the peak for which @at_peak holds */
    uint64_t at_peak;
};

/* A zeroed one is ready. */
struct ms_page_table {
    MS_VEC(struct ms_page_row) rows;
    struct ms_map rows_by_key;
    size_t kept; /* rows, after the last sweep */
};

void ms_page_table_add(struct ms_page_table *table, const struct ms_size_table *sizes,
                       uint32_t process, const struct ms_page_change *change);
/* Returns what @row had resident at the peak of @sizes. */
uint64_t ms_page_row_at_peak(const struct ms_page_row *row, const struct ms_size_table *sizes);
/* Returns what @row had resident at @date, which is the end of its process's judged time. */
uint64_t ms_page_row_at_end(const struct ms_page_row *row, uint64_t date);
void ms_page_table_free(struct ms_page_table *table);
