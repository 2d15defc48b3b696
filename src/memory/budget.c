#include "memspy/memory/budget.h"

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"
#include "memspy/target/perf_event.h"

/*
 * The most that can be saved up, and the debt at which the budget is overdrawn. Their sum bounds
 * the delay that one short piece of work can meet. Smaller values leave a mostly idle process with
 * few samples from each burst of work.
 */
#define SAVINGS_MAX ((int64_t)(2500 * MS_MICROSECOND))
#define OVERDRAFT ((int64_t)(1500 * MS_MICROSECOND))
/*
 * The debt at which all threads are released. If larger, a storm of signals delays the target for
 * longer. If smaller, ordinary debts end the free watches.
 */
#define DEBT_MAX ((int64_t)(10 * MS_MILLISECOND))

/*
 * Floors on the estimated costs of a stop and of waking memspy. If lower, a few fast measurements
 * let the target lose more than is charged. If higher, a fast machine gets fewer samples.
 */
#define STOP_COST_MIN (15 * MS_MICROSECOND)
#define WAKE_COST_MIN (20 * MS_MICROSECOND)
/*
 * A cap on one measured delay: a longer one is the machine's doing, and would have come anyway. If
 * higher, one preemption inflates the costs. If lower, slow stops are undercharged.
 */
#define DELAY_MAX (500 * MS_MICROSECOND)
/* The costs average about this many measurements. Fewer are noisy; more adapt slowly. */
#define SMOOTHING 32

/* Each cost is a few exits from a virtual machine, as a hit is. Outside one, all are cheap. */
struct ms_costs ms_costs_measure(void)
{
    uint64_t hit = ms_perf_event_hit_cost();
    uint64_t stop = MS_MAX(8 * hit, STOP_COST_MIN);
    return (struct ms_costs){.hit = hit * 4 / 3,
                             .interrupt = 2 * hit,
                             .timer = 4 * hit,
                             .stop = stop,
                             .wake = 2 * stop,
                             .switch_events = hit * 2 / 5,
                             .switch_breakpoint = hit * 3 / 10,
                             .switch_clock = hit};
}

uint64_t ms_costs_of_stop(const struct ms_costs *costs, const struct ms_stop *stop)
{
    /* Such a watchpoint takes a second stop, and a breakpoint that is opened for it. */
    return MS_WATCH_FIRES_EARLY && stop->by_watchpoint ? 3 * costs->stop : costs->stop;
}

uint64_t ms_costs_of_switch(const struct ms_costs *costs, uint64_t breakpoints)
{
    return costs->switch_events + (breakpoints + (breakpoints > 0)) * costs->switch_breakpoint;
}

static uint64_t smoothed(uint64_t before, uint64_t latest)
{
    return (before * (SMOOTHING - 1) + latest) / SMOOTHING;
}

void ms_costs_note_round_trip(struct ms_costs *costs, uint64_t time)
{
    costs->stop = smoothed(costs->stop, MS_MAX(MS_MIN(time, DELAY_MAX), STOP_COST_MIN));
}

void ms_costs_note_delay(struct ms_costs *costs, uint64_t delay)
{
    costs->wake = smoothed(costs->wake, WAKE_COST_MIN + MS_MIN(delay, DELAY_MAX));
}

void ms_budget_accrue(struct ms_budget *budget, uint64_t now)
{
    if (now <= budget->time)
        return;
    double earned = (double)(now - budget->time) * budget->share;
    uint64_t repaid = MS_MIN(budget->loan, (uint64_t)(earned / 2));
    budget->loan -= repaid;
    budget->balance = (int64_t)MS_MIN((double)budget->balance + earned - (double)repaid,
                                      (double)(budget->savings_max ?: SAVINGS_MAX));
    budget->time = now;
}

void ms_budget_spend(struct ms_budget *budget, uint64_t cost)
{
    budget->balance -= (int64_t)cost;
    budget->spent += cost;
}

void ms_budget_borrow(struct ms_budget *budget, uint64_t cost)
{
    budget->loan += cost;
    budget->spent += cost;
}

uint64_t ms_budget_wait(const struct ms_budget *budget)
{
    return budget->balance < 0 ? (uint64_t)((double)-budget->balance / budget->share) : 0;
}

bool ms_budget_is_overdrawn(const struct ms_budget *budget)
{
    return budget->balance < -OVERDRAFT;
}

bool ms_budget_is_exhausted(const struct ms_budget *budget)
{
    return budget->balance < -DEBT_MAX;
}
