/*
 * Limits the time that --memory takes from a target. The budget is a token bucket: it fills at a
 * share of wall time, and each stop or breakpoint hit spends from it. Each tracked process has one,
 * which its engine and traced_threads.c charge. Times are in nanoseconds.
 */
#pragma once

#include "memspy/target/stop.h"

/* What the target loses to each thing, in nanoseconds, beyond what memspy can time. */
struct ms_costs {
    uint64_t hit;       /* on a breakpoint, with no stop */
    uint64_t interrupt; /* to change a perf event while the thread runs */
    uint64_t timer;     /* an interrupt of a clock */
    uint64_t stop;      /* a stop, while memspy is awake and waiting for it */
    uint64_t wake;      /* added to a stop, if memspy was asleep */
    /* Each time that a thread is put on a CPU: */
    uint64_t switch_events;     /* if it has any perf events, even ones that are off */
    uint64_t switch_breakpoint; /* for each that is on, and once more for the first */
    uint64_t switch_clock;      /* for each that is on */
};

/* Times a breakpoint hit on this machine, and derives the other costs from it. */
struct ms_costs ms_costs_measure(void);
uint64_t ms_costs_of_stop(const struct ms_costs *costs, const struct ms_stop *stop);
/* Returns what perf events add to a context switch, if @breakpoints of them are on. */
uint64_t ms_costs_of_switch(const struct ms_costs *costs, uint64_t breakpoints);
/* Updates the cost of a stop from the @time between a resume and a stop that was due at once. */
void ms_costs_note_round_trip(struct ms_costs *costs, uint64_t time);
/* Updates the cost of waking from how late memspy woke for a timer. */
void ms_costs_note_delay(struct ms_costs *costs, uint64_t delay);

/* Set share and zero the rest. */
struct ms_budget {
    double share;        /* of wall time, that the target may lose */
    int64_t savings_max; /* 0 for the usual limit */
    int64_t balance;     /* negative in debt */
    uint64_t loan;       /* borrowed, and not yet repaid */
    uint64_t time;       /* up to which the balance has accrued */
    uint64_t spent;      /* in all */
};

void ms_budget_accrue(struct ms_budget *budget, uint64_t now);
void ms_budget_spend(struct ms_budget *budget, uint64_t cost);
/*
 * Charges a cost that is spread thinly, and so delays nothing much, without lowering the balance.
 * Half of what accrues repays it.
 */
void ms_budget_borrow(struct ms_budget *budget, uint64_t cost);
/* Returns the time until the balance is back to zero. */
uint64_t ms_budget_wait(const struct ms_budget *budget);
/* Whether the debt is so large that no more probes should be enabled. */
bool ms_budget_is_overdrawn(const struct ms_budget *budget);
/* Whether the threads must be released: just being traced costs too much, as in a signal storm. */
bool ms_budget_is_exhausted(const struct ms_budget *budget);
