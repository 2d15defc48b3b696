/*
 * The dated events of a profile, which captures store and the reports plot. All times here are
 * dates or lengths, in nanoseconds.
 */
#pragma once

#include "memspy/base/map.h"
#include "memspy/base/vec.h"
#include "memspy/memory/terms.h"
#include "memspy/sample/sizes.h"
#include "memspy/sample/stats.h"

#define MS_THREADS_MAX ((size_t)1 << 24)

/*
 * A sample, or several in a row of a thread that did not run. Its ticks are a period apart. One
 * without weight carries only CPU time that no tick's sample could take.
 */
struct ms_timed_sample {
    uint64_t date;   /* of the first tick */
    uint64_t weight; /* in wall time */
    uint32_t stack;
    uint32_t thread;
    uint32_t state; /* of enum ms_thread_state */
    uint64_t cpu_time;
};

/* Returns the time that @sample counts for in @mode. */
static inline uint64_t ms_weight_in(enum ms_mode mode, const struct ms_timed_sample *sample)
{
    return mode == MS_MODE_CPU                   ? sample->cpu_time
           : ms_mode_counts(mode, sample->state) ? sample->weight
                                                 : 0;
}

/* A process's resident size, which holds until its next one. */
struct ms_resident_size {
    uint64_t date;
    uint64_t bytes; /* 0 once it has ended or called exec */
    uint32_t process;
    struct ms_size_details details;
};

/* Returns the size that counts in a sum over processes. */
static inline uint64_t ms_counted_size(const struct ms_resident_size *size)
{
    return size->bytes > size->details.overlap ? size->bytes - size->details.overlap : 0;
}

/* A change in the resident bytes of the page sample that a stack took at @since. */
struct ms_page_change {
    uint64_t date;
    uint64_t since;
    int64_t bytes;
    uint32_t stack;
    uint32_t thread;
    enum ms_page_kind kind;
};

struct ms_end {
    uint64_t date;
    uint32_t process;
    uint32_t stack; /* empty if it is not known where the process was */
    struct ms_end_facts facts;
};

/* Captures store these numbers, except for the last: a death is stored as an end. */
enum ms_event_kind {
    MS_EVENT_STALL,
    MS_EVENT_DEADLOCK,
    MS_EVENT_PEAK,
    MS_EVENT_RESTART,
    MS_EVENT_DEATH,
    MS_EVENT_KIND_COUNT,
};

/* Something that a daemon noticed. Its strings are interned in the profile, and need escaping. */
struct ms_event {
    uint64_t date;   /* of its start; first, for sorting */
    uint64_t length; /* 0 for a moment */
    enum ms_event_kind kind;
    uint32_t process;
    pid_t tid;        /* or 0 */
    uint32_t stack;   /* or empty */
    const char *text; /* NULL if this only gives the final length of an earlier event */
    const char *file; /* that was saved for it, or NULL */
    bool is_over;     /* otherwise it may have lasted longer */
    bool lacks_file;  /* which has since been removed */
};

typedef MS_VEC(struct ms_event) ms_events;

const char *ms_event_kind_name(enum ms_event_kind kind);
/* Whether the process did anything but exit with status 0. */
bool ms_end_is_unclean(const struct ms_end *end);

/* A stretch in which memspy was sampling. What lies between two of them is a gap. */
struct ms_interval {
    uint64_t start;
    uint64_t end;
    struct ms_stats stats;
};

struct ms_block_event {
    uint64_t date; /* of the block's allocation */
    uint32_t stack;
    uint32_t thread;
    struct ms_block_facts facts;
};

/* One reading of a process's allocator statistics and other levels. */
struct ms_level_reading {
    uint64_t date;
    uint32_t process;
    unsigned blind_spots;
    bool is_musl;              /* its C library */
    const char *repeated_file; /* the file with the most mappings, or NULL */
    const char *other_malloc;  /* the name of a malloc other than libc's, or NULL */
    struct ms_levels levels;
};

typedef MS_VEC(struct ms_timed_sample) ms_timed_samples;
typedef MS_VEC(struct ms_level_reading) ms_level_readings;

/* A zeroed one is ready. Samples are only roughly in order: some come late. */
struct ms_timeline {
    ms_timed_samples samples;
    MS_VEC(struct ms_resident_size) sizes;
    MS_VEC(struct ms_page_change) page_changes;
    MS_VEC(struct ms_end) ends;
    ms_events events;
    MS_VEC(struct ms_interval) intervals;
    MS_VEC(struct ms_block_event) blocks;
    ms_level_readings level_readings;
    MS_VEC(size_t) latest; /* by thread: the index of its latest sample, plus one */
};

/* Adds @sample, or lengthens the thread's latest one if this only continues the same sleep. */
void ms_timeline_add(struct ms_timeline *timeline, struct ms_timed_sample sample, uint64_t period);
/* Adds @interval. Unless it is to be kept @apart, it joins the one before if there is no gap. */
void ms_timeline_add_interval(struct ms_timeline *timeline, struct ms_interval interval,
                              bool apart);
void ms_timeline_clear(struct ms_timeline *timeline);
void ms_timeline_free(struct ms_timeline *timeline);

/* Cuts @sample down to its ticks from @from to before @to. False if there are none. */
bool ms_sample_clip(struct ms_timed_sample *sample, uint64_t from, uint64_t to, uint64_t period);
/* Returns the time from the first interval to the last that none of them covers. */
uint64_t ms_timeline_gaps(const struct ms_timeline *timeline);
