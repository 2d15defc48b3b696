/* A copy of a process, as take.c makes it and the heap analysis reads it. */
#pragma once

#include "memspy/python/runtime.h"
#include "memspy/target/copy.h"

struct ms_take_options {
    bool nonblocking;
    uint64_t pause_max;
    uint64_t memory_max; /* 0 for whatever is free */
    const char *spill_folder;
    unsigned threads; /* 0 for as many as there are idle CPUs */
    bool (*should_quit)(void);
};

/* Shared_Clean, Shared_Dirty and Pss from /proc/PID/smaps_rollup, in bytes; 0 where unknown. */
struct ms_kernel_sharing {
    uint64_t clean;
    uint64_t dirty;
    uint64_t proportional;
};

/* What the analysis works from. A zeroed one is empty. */
struct ms_heap_input {
    struct ms_copy copy;
    struct ms_space space;
    struct ms_helpers *helpers; /* may be NULL */
    struct ms_runtime runtime;
    MS_VEC(struct ms_regs) registers; /* of each thread, where known */
    struct ms_kernel_sharing sharing;

    uint64_t date;
    uint64_t pause; /* total time for which the process was paused */
    uint64_t copy_time;
    uint64_t copied_late; /* bytes that were copied outside the pause, to keep it short */
    size_t stopped_threads;
    bool has_changed;           /* Python code may have run while it was copied */
    bool is_collecting;         /* a collection was under way */
    _Atomic bool was_read_late; /* a table that the analysis needed had been left out */
    bool was_all_asleep;        /* no thread ran, so another copy would be the same */
};
