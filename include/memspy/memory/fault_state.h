/*
 * The state of the fault engine and of its threads, and the parts that fault_engine.c builds on:
 * fault_periods.c decides how often a thread stops, and fault_samples.c turns a stop into a sample.
 */
#pragma once

#include "memspy/memory/short_threads.h"
#include "memspy/memory/traced_threads.h"
#include "memspy/target/pagemap.h"
#include "memspy/target/perf_event.h"

#define MS_FAULT_POLL_INTERVAL (10 * MS_MILLISECOND)
/* A log has one in this many faults, and so one of any sample whose pages are all touched anew. */
#define MS_FAULT_LOG_PERIOD (MS_PROBE_PRECEDING_MAX + 1)

struct ms_fault_engine {
    /* First, so that the operations on threads can find the engine. */
    struct ms_tracked_process tracked;
    struct ms_short_threads short_threads;
    int pagemap;            /* or -1 */
    uint64_t stale;         /* the unclaimed bytes from before the memory last began to rise */
    uint64_t polled_at;     /* when the threads were last polled */
    uint64_t paid_switches; /* the part of tracked.switch_cost that the budget has been charged */
    uint64_t off_until;     /* it has no perf events until then, because they cost too much */
    uint64_t reported;      /* the part of the budget's spending that has been taken */
    double recent_share;    /* of the time, that it has cost lately */
    uint64_t spent_at_poll;
    uint64_t doubtful_stops; /* for this many more, a fault need not mean a new page */
    uint64_t watched_growth; /* set by the tracker: bytes of growth that breakpoints can explain */
};

struct ms_fault_thread {
    struct ms_traced_thread traced; /* first, to convert from it */
    struct ms_perf_event event;
    struct ms_perf_event kernel_log;
    struct ms_perf_event user_log;
    double period; /* the mean number of faults between stops */
    uint64_t stopped_at;
    uint64_t resumed_at;    /* from its last sample */
    uint64_t work_after;    /* memspy's time on that sample from then on */
    uint64_t started_at;    /* if it was traced from its start */
    uint64_t faults;        /* by the kernel's count, at the last stop of its short life */
    uint64_t place;         /* of its last sample */
    uint64_t page_size;     /* the most that each fault of that sample may have brought in */
    uint64_t small_samples; /* in a row, that stood for no huge page */
    bool found_data;        /* the page of its last sample was not all zeros */
};

/* Returns the balance of the engine's budget, as a share of the most that it can save. */
double ms_fault_saved_share(const struct ms_fault_engine *engine);
/* Returns the bytes that no sample has claimed of the present rise in size. */
uint64_t ms_fault_recent_rise(struct ms_fault_engine *engine);
/* Each of the @faults brought in a page. If they may have been larger, the rise tells by how much.
 */
uint64_t ms_fault_bytes(struct ms_fault_engine *engine, const struct ms_fault_thread *faulting,
                        uint64_t faults);
/* Returns the bytes that the threads may have faulted in since their last stops. */
uint64_t ms_fault_outstanding_bytes(const struct ms_fault_engine *engine);
/* A long period suits a thread that faults fast, but not once it is idle or gets huge pages. */
void ms_fault_review_periods(struct ms_fault_engine *engine, uint64_t now);
/* Sets a stopped thread's next gap, and returns how many threads it stands for. */
double ms_fault_pace(struct ms_fault_engine *engine, struct ms_fault_thread *faulting,
                     struct ms_sampled_thread *thread, uint64_t now);

/* Empties the log of @event. Returns its last address, or 0. */
uint64_t ms_fault_latest_address(struct ms_perf_event *event);
/* Marks the page samples whose addresses have faulted again. */
void ms_fault_read_user_logs(struct ms_fault_engine *engine);
/* Adds a page sample for the thread in @stop, and resumes it. */
void ms_fault_take_sample(struct ms_fault_engine *engine, struct ms_fault_thread *faulting,
                          struct ms_sampled_thread *thread, const struct ms_stop *stop);
