/*
 * A profile in memory: each distinct frame, stack, thread and process once, and the samples of
 * them. record/ and capture_reader.c build profiles; analysis/, report/ and top/ read them.
 */
#pragma once

#include <sys/types.h>

#include "memspy/base/intern.h"
#include "memspy/profile/alloc_table.h"
#include "memspy/profile/page_table.h"
#include "memspy/profile/pause_table.h"
#include "memspy/profile/stack_tree.h"
#include "memspy/profile/tally.h"
#include "memspy/profile/timeline.h"

/* Captures store these numbers. */
enum ms_frame_kind {
    MS_FRAME_PYTHON,
    MS_FRAME_NATIVE,
    MS_FRAME_GAP,
    MS_FRAME_TRUNCATED, /* or another marker that stands for no code */
};

/* The name of the marker under the line that set off a garbage collection. */
#define MS_GC_FRAME_NAME "[garbage collection]"

/* Here and below, strings are the target's own bytes, and need escaping wherever they are shown. */
struct ms_frame {
    enum ms_frame_kind kind;
    bool inlined;
    bool guessed;        /* the unwind reached it through a guess; only in dumps */
    bool source_changed; /* the file is newer than the process */
    int line;            /* 0 if unknown */
    const char *function;
    const char *file;   /* NULL if unknown */
    const char *module; /* of native code */
    const char *source; /* the text of the line, or NULL */
};

struct ms_profiled_process {
    uint64_t serial; /* unlike a pid, never reused */
    pid_t pid;
    pid_t inner_pid;
    pid_t parent;
    bool free_threaded;
    const char *command;
    const char *python_version;
};

struct ms_thread {
    uint64_t serial;
    uint32_t process;
    pid_t tid; /* 0 for all the threads that a full profile no longer keeps apart */
    pid_t inner_tid;
    const char *name; /* Python's, or NULL */
    const char *kernel_name;
    char kernel_state; /* as ps shows it, when the thread was first read */
    uint64_t cpu_time; /* in the samples that were read from captures */
};

struct ms_recording {
    uint64_t id;    /* tells its serials from those of other recordings */
    uint64_t start; /* dates */
    uint64_t end;
    uint64_t period; /* the weight that counts as one sample */
    enum ms_mode mode;
    bool native;
    bool memory;
    bool has_waits;   /* it has the samples of wall mode too, whatever @mode is */
    bool is_launched; /* memspy started the program */
    const char *host;
    struct ms_stats stats;
    const char *problem; /* the latest reason for a dropped sample, or NULL */
    const char *refusal; /* the latest reason for leaving out a process, or NULL */
    bool overflowed;     /* some detail was given up, to bound its size */
    bool cut;            /* its capture has no proper end */
};

/* A zeroed one with its period is ready. */
struct ms_profile {
    struct ms_recording recording;
    struct ms_strings strings;
    MS_VEC(struct ms_frame) frames;
    struct ms_stack_tree stacks;
    MS_VEC(struct ms_profiled_process) processes; /* the first is the one that was asked for */
    MS_VEC(struct ms_thread) threads;
    ms_ids renamed_threads; /* since they were last saved */
    struct ms_tallies tallies;
    struct ms_timeline timeline;
    struct ms_alloc_table alloc_table;
    struct ms_size_table size_table;
    struct ms_page_table page_table;
    struct ms_pause_table pause_table;

    struct ms_map frames_by_hash;
    struct ms_map processes_by_serial;
    struct ms_map threads_by_serial;
};

void ms_profile_free(struct ms_profile *profile);

/*
 * The next three find or add an item, copy its strings, and return its index. Frames that differ
 * only in their source text are the same. A thread whose serial is known takes the new name.
 */
uint32_t ms_profile_frame(struct ms_profile *profile, struct ms_frame frame);
uint32_t ms_profile_process(struct ms_profile *profile, struct ms_profiled_process process);
uint32_t ms_profile_thread(struct ms_profile *profile, struct ms_thread thread);

/* Adds to the page table. */
void ms_profile_add_page_change(struct ms_profile *profile, const struct ms_page_change *change);
/* Returns the stack for an allocation that has no frame to show. */
uint32_t ms_profile_unknown_stack(struct ms_profile *profile);

/* Returns the id of the process that was asked for. The profile must have a process. */
static inline pid_t ms_target_pid(const struct ms_profile *profile)
{
    return profile->processes.items[0].pid;
}

bool ms_is_gc_frame(const struct ms_frame *frame);

/* Returns @weight in samples, rounded to the nearest, but at least 1 unless it is 0. */
uint64_t ms_sample_count(const struct ms_recording *recording, uint64_t weight);
/* Returns the mean time between ticks, which is above the period if the rate was lowered. */
uint64_t ms_mean_period(const struct ms_recording *recording);
/* Returns the time that the ticks stand for: the weight of a thread that counted at every tick. */
uint64_t ms_observed_time(const struct ms_recording *recording);

const char *ms_mode_name(enum ms_mode mode);
/* Whether @end is unclean, and not the SIGTERM with which a pool or a master dismisses a worker. */
bool ms_end_is_death(const struct ms_profile *profile, const struct ms_end *end);
