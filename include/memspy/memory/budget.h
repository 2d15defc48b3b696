/* The time that may be taken from a target: it accrues as a share of all time, and is spent. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What the target loses to each thing, in nanoseconds, beyond what memspy can time. */
struct ms_costs {
    uint64_t hit;       /* on a breakpoint, with no stop */
    uint64_t interrupt; /* to change an alarm while the thread runs */
    uint64_t timer;     /* an interrupt of a clock */
    uint64_t stop;      /* while memspy is looking out for it */
    uint64_t wake;      /* more, if memspy was asleep */
    /* Each time that a thread is put on a CPU: */
    uint64_t switch_events;     /* if it has any perf events, even ones that are off */
    uint64_t switch_breakpoint; /* for each that is on, and once more for the first */
    uint64_t switch_clock;      /* for each that is on */
};

struct ms_costs ms_costs_measure(void);
/* Learns from the time between resuming a thread and its next stop, which was due at once. */
void ms_costs_note_round_trip(struct ms_costs *costs, uint64_t time);
/* Learns from how late memspy woke for a timer. */
void ms_costs_note_delay(struct ms_costs *costs, uint64_t delay);

/* A zeroed one with its share is ready. */
struct ms_budget {
    double share;
    int64_t balance;
    uint64_t loan;
    uint64_t time;
    uint64_t spent; /* in all */
};

void ms_budget_accrue(struct ms_budget *budget, uint64_t now);
void ms_budget_spend(struct ms_budget *budget, uint64_t cost);
/* For a cost that is spread thinly, and so delays nothing much. Half of what accrues repays it. */
void ms_budget_borrow(struct ms_budget *budget, uint64_t cost);
/* Until the balance is back to zero. */
uint64_t ms_budget_wait(const struct ms_budget *budget);
/* No more stops should be invited. */
bool ms_budget_is_overdrawn(const struct ms_budget *budget);
/* Just being traced costs too much, as with a storm of signals. */
bool ms_budget_is_exhausted(const struct ms_budget *budget);
