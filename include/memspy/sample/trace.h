/*
 * A stack as it leaves the sampler: Python and native frames paired, but the native ones not yet
 * named. pair.c makes traces, and record/recorder.c names them.
 */
#pragma once

#include "memspy/native/binary.h"
#include "memspy/python/place.h"
#include "memspy/python/stack.h"
#include "memspy/sample/label.h"
#include "memspy/sample/sample.h"
#include "memspy/sample/sizes.h"
#include "memspy/sample/stats.h"
#include "memspy/target/arch.h"

enum ms_entry_kind {
    MS_ENTRY_PYTHON,
    MS_ENTRY_NATIVE,
    MS_ENTRY_GAP,
    MS_ENTRY_TRUNCATED,
};

/* What is known about a native frame without its name. */
enum ms_entry_role {
    MS_ROLE_INTERPRETER = 1,
    MS_ROLE_EVALUATOR = 2,
    MS_ROLE_TRAMPOLINE = 4,
    MS_ROLE_LEADS_TO_PYTHON = 8, /* calls the evaluator, or is older than every Python frame */
    MS_ROLE_NO_POSITION = 16,    /* only its function is known */
    MS_ROLE_GUESSED = 32,
};

struct ms_entry {
    enum ms_entry_kind kind;
    unsigned roles;
    union {
        struct ms_function *function;
        struct ms_binary *binary; /* NULL for generated code */
    };
    uint64_t place; /* a line, or an address in the binary's file */
};

/* What a dump needs beyond the stack, in order to tell what the thread waits for. */
struct ms_wait_context {
    ms_places places;
    struct ms_syscall call;
    uint64_t stack_pointer;
    struct ms_range native_stack;
    bool was_stopped;
    uint64_t gil; /* that it holds or waits for, or 0 */
    uint64_t gil_switches;
};

/* Reference-counted, because all the samples of one sleep share a trace. */
struct ms_trace {
    atomic_uint references;
    uint32_t memo; /* the recorder's stack for it, valid while the recorder's era is @memo_era */
    uint64_t memo_era;
    struct ms_wait_context *wait_context; /* or NULL */
    size_t count;
    struct ms_entry entries[]; /* outermost first */
};

/* Takes its own references to what @entries point at. */
struct ms_trace *ms_trace_create(const struct ms_entry *entries, size_t count);
struct ms_trace *ms_trace_of_places(const ms_places *places);
struct ms_trace *ms_trace_share(struct ms_trace *trace);
void ms_trace_release(struct ms_trace *trace);

/* The kernel's resident size and CPU time for a process, read a few times a second. */
struct ms_gauge {
    uint64_t time;
    uint64_t resident; /* in bytes; 0 once the process has ended */
    struct ms_size_details details;
    uint64_t cpu_time; /* used since the gauge before */
    struct ms_process_label *process;
};

typedef MS_VEC(struct ms_gauge) ms_gauges;

/* Where a process was last seen. */
struct ms_last_stack {
    struct ms_thread_label *thread;
    struct ms_trace *trace;
    uint64_t time;
    uint64_t sleep; /* the run count of the main thread, if this is the stack of its sleep */
};

/* Takes its own references. @thread and @trace may be NULL. */
void ms_last_stack_set(struct ms_last_stack *last, struct ms_thread_label *thread,
                       struct ms_trace *trace, uint64_t time);

struct ms_process_end {
    uint64_t time;
    struct ms_process_label *process;
    struct ms_end_facts facts;
    struct ms_thread_label *thread;
    struct ms_trace *trace; /* NULL if it is not known where the process was */
};

typedef MS_VEC(struct ms_process_end) ms_process_ends;

void ms_process_end_clear(struct ms_process_end *end);

void ms_sample_clear(struct ms_sample *sample);
/* These release the items and keep the capacity. */
void ms_samples_clear(ms_samples *samples);
void ms_gauges_clear(ms_gauges *gauges);
void ms_process_ends_clear(ms_process_ends *ends);
