#include "memspy/sample/tick.h"

#include "memspy/sample/cpu_time.h"
#include "memspy/sample/parked.h"
#include "memspy/sample/visit.h"

/* A thread that waits for the GIL has run within this many ticks. */
#define RECENT_TICKS 3
/* The least time that a tick may spend on sleepers that are new. Otherwise it is a third of a
 * period. */
#define FIRST_READS_TIME_MIN (2 * MS_MILLISECOND)

static bool watches_gil(const struct ms_sampling *options)
{
    return options->watches_gil || options->mode == MS_MODE_GIL;
}

/*
 * A holder that sleeps is read, in case others wait for it, and those wake often. Among parked
 * threads, the holder is the one that has just woken.
 */
static bool needs_gil_holder(const struct ms_sampled_process *sampled, struct ms_tick_span span,
                             uint64_t now)
{
    return sampled->parked.are_still ||
           (sampled->threads.count > 1 && now - sampled->last_ran_at < RECENT_TICKS * span.weight);
}

/* Samples one process. Returns whether a thread held a GIL, if that is watched. */
static bool tick_process(struct ms_tick_context *tick_context, struct ms_sampled_process *sampled,
                         struct ms_tick_span span, uint64_t now)
{
    if (sampled->is_in_map_call) {
        ms_visit_without_reading(tick_context, sampled, span);
        return watches_gil(tick_context->options) && sampled->gil_holders.count > 0;
    }
    if (!sampled->sleepers.is_idle) {
        ms_sampled_process_update(sampled, now);
        sampled->gil_holders.count = 0;
        if (watches_gil(tick_context->options) || needs_gil_holder(sampled, span, now))
            ms_sampled_process_poll_gils(sampled, &tick_context->copy.cache);
        ms_parked_check_gil(sampled);
    }
    if (watches_gil(tick_context->options))
        tick_context->stats.without_gil = !sampled->has_gil;
    ms_cpu_time_begin_tick(tick_context, sampled, now);
    ms_visit_process(tick_context, sampled, span);
    ms_cpu_time_end_tick(tick_context, sampled);
    return watches_gil(tick_context->options) && sampled->gil_holders.count > 0;
}

bool ms_tick(struct ms_tick_context *tick_context, struct ms_process_set *processes,
             struct ms_tick_span span, uint64_t now, bool follows_gap)
{
    const struct ms_sampling *options = tick_context->options;
    struct ms_stats *stats = &tick_context->stats;
    struct ms_idle_processes *idle = &processes->idle;
    if (follows_gap)
        ms_idle_processes_catch_up(idle);
    if (idle->are_left_out)
        ms_tick_span_add(&idle->left_out, span);
    bool any_python = idle->are_left_out;
    bool gil_held = idle->are_left_out && idle->hold_gil && watches_gil(options);
    uint64_t threads_before = stats->threads;
    stats->threads = idle->are_left_out ? idle->tripwires.count : 0;
    tick_context->saw_activity = false;
    tick_context->began_at = now;
    tick_context->first_reads_time =
        options->single_tick ? MS_NEVER : MS_MAX(options->period / 3, FIRST_READS_TIME_MIN);
    ms_vec_each(entry, ms_process_set_in_tick(processes)) {
        if (!(*entry)->has_python)
            continue;
        if (any_python && !(*entry)->sleepers.is_idle)
            tick_context->serve_stops(tick_context->context);
        if (follows_gap)
            ms_cpu_time_finish(tick_context, *entry, false);
        any_python = true;
        gil_held |= tick_process(tick_context, *entry, span, now);
    }

    /* With --subprocesses, time in which no Python runs counts as sampled time. */
    if (!any_python && !options->subprocesses) {
        stats->threads = threads_before;
        return false;
    }
    stats->active_ticks += tick_context->saw_activity;
    stats->gil_ticks += gil_held;
    return true;
}
