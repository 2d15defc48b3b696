#include "memspy/memory/rigs.h"

#include "memspy/base/clock.h"
#include "memspy/base/shortage.h"
#include "memspy/sample/stop.h"
#include "memspy/sample/waits.h"
#include "memspy/target/perf_event.h"

#define RIGS_MAX 64
/* Past that, a thread takes the place of one that has slept this long. */
#define IDLE_TIME (200 * MS_MILLISECOND)
#define HOLD_BAN (10 * MS_SECOND)
#define SIGNAL_CHECK_INTERVAL (100 * MS_MILLISECOND)
/* All signals are blocked for a moment in a thread that starts another, or has just started. */
#define REFUSALS_TO_REPORT 5
#define REFUSAL_PAUSE (10 * MS_MILLISECOND)
#define REFUSAL_DOUBLINGS_MAX 8
#define REFUSALS_MAX 4096
#define REFUSAL_COUNT_BITS 8

struct ms_rig *ms_rig_find(const struct ms_hunt *hunt, pid_t tid)
{
    ms_vec_each(rig, &hunt->rigs) {
        if ((*rig)->tid == tid)
            return *rig;
    }
    return NULL;
}

struct ms_watched_thread *ms_rig_thread(const struct ms_hunt *hunt, const struct ms_rig *rig)
{
    struct ms_watched_thread *thread = ms_map_get(&hunt->sampled->threads, (uint64_t)rig->tid);
    return thread && !thread->ended ? thread : NULL;
}

static void set_held(struct ms_hunt *hunt, struct ms_rig *rig, bool is_held)
{
    rig->is_held = is_held;
    hunt->rig_ops->set_held(hunt, rig, is_held);
}

/* A thread in a wait that EINTR could break is let go by a stop, which leaves no gap for it. */
static void release(struct ms_hunt *hunt, struct ms_rig *rig)
{
    struct ms_tick_context *tick_context = hunt->kit->tick_context;
    struct ms_watched_thread *thread = ms_rig_thread(hunt, rig);
    set_held(hunt, rig, false);
    bool by_stop =
        thread && rig->has_begun_fragile_wait && ms_tracer_keeps(tick_context->tracer, rig->tid);
    if (by_stop) {
        ms_release_by_stop(tick_context, thread);
        ms_budget_spend(&hunt->budget, hunt->kit->costs.stop + hunt->kit->costs.wake);
    }
    ms_tracer_dismiss(tick_context->tracer, rig->tid);
    rig->has_begun_fragile_wait = false;
}

static void hold(struct ms_hunt *hunt, struct ms_rig *rig)
{
    struct ms_error ignored;
    set_held(hunt, rig,
             ms_tracer_keep(hunt->kit->tick_context->tracer, hunt->sampled->process.pid, rig->tid,
                            &ignored) == 0);
}

static void remove_at(struct ms_hunt *hunt, size_t index)
{
    struct ms_rig *rig = hunt->rigs.items[index];
    release(hunt, rig);
    hunt->rig_ops->close(hunt, rig);
    ms_vec_remove(&hunt->rigs, index);
}

/* NULL, with *@blind_spot set unless the thread has ended. */
static struct ms_rig *rig_create(struct ms_hunt *hunt, struct ms_watched_thread *thread,
                                 unsigned *blind_spot)
{
    struct ms_status status;
    if (ms_task_status(&thread->task, &status) < 0 || ms_status_has_ended(&status))
        return NULL;
    *blind_spot = MS_BLIND_NO_SIGNAL;
    int signal = ms_perf_event_signal(&status, 0);
    if (!signal)
        return NULL;

    uint64_t shortages = ms_shortage_count();
    *blind_spot = 0;
    if (ms_shortage_of_fds())
        return NULL;
    struct ms_error err;
    struct ms_rig *rig = hunt->rig_ops->open(hunt, thread->task.tid, signal, &err);
    if (rig)
        return rig;
    ms_shortage_note(errno);
    if (err.kind != MS_ERR_GONE && ms_shortage_count() == shortages)
        *blind_spot = MS_BLIND_NO_BREAKPOINT;
    return NULL;
}

static bool make_room(struct ms_hunt *hunt, uint64_t now)
{
    if (hunt->rigs.count < RIGS_MAX)
        return true;
    size_t idlest = 0;
    for (size_t i = 1; i < hunt->rigs.count; i++)
        idlest =
            hunt->rigs.items[i]->last_ran_at < hunt->rigs.items[idlest]->last_ran_at ? i : idlest;
    hunt->blind_spots |= MS_BLIND_CROWD;
    if (now - hunt->rigs.items[idlest]->last_ran_at < IDLE_TIME)
        return false;
    remove_at(hunt, idlest);
    return true;
}

/* An entry of the refused has the time of the next try, with the count of tries in its low bits. */
static void try_to_rig(struct ms_hunt *hunt, struct ms_watched_thread *thread, uint64_t now)
{
    uint64_t tid = (uint64_t)thread->task.tid;
    const struct ms_map_entry *refusal = ms_map_find(&hunt->refused, tid);
    if ((refusal && now < refusal->number) || !make_room(hunt, now))
        return;
    unsigned blind_spot = 0;
    struct ms_rig *rig = rig_create(hunt, thread, &blind_spot);
    if (rig) {
        ms_map_remove(&hunt->refused, tid);
        rig->last_ran_at = now;
        ms_vec_push(&hunt->rigs, rig);
        return;
    }
    uint64_t tries = MS_MIN((refusal ? (uint8_t)refusal->number : 0) + 1, REFUSAL_DOUBLINGS_MAX);
    if (hunt->refused.count >= REFUSALS_MAX)
        ms_map_clear(&hunt->refused);
    ms_map_put(&hunt->refused, tid)->number =
        (now + (REFUSAL_PAUSE << tries)) >> REFUSAL_COUNT_BITS << REFUSAL_COUNT_BITS | tries;
    if (tries >= REFUSALS_TO_REPORT && thread->runs_python)
        hunt->blind_spots |= blind_spot;
}

/* Whether it may be traced now, given that it has run since the last look. */
static bool may_hold(struct ms_hunt *hunt, struct ms_watched_thread *thread, struct ms_rig *rig,
                     uint64_t now)
{
    struct ms_task_view view;
    ms_task_look(&thread->task, &view);
    rig->is_running = view.state == MS_TASK_RUNNING;
    if (hunt->sampled->gets_ignored_signals && ms_pause_endangers_sibling(thread, now)) {
        hunt->blind_spots |= MS_BLIND_FRAGILE_WAIT;
        return false;
    }
    if (view.state != MS_TASK_BLOCKED || ms_wait_survives_signal(thread, &view))
        return view.state != MS_TASK_GONE && now >= rig->hold_from;
    rig->has_begun_fragile_wait = rig->is_held && ms_syscall_is(&view.call, MS_SYSCALL_FRAGILE) &&
                                  !ms_syscall_may_fall_short(&view.call) &&
                                  ms_may_interrupt(thread);
    /* Starting such a wait again and again would spoil its timing. */
    if (ms_syscall_is(&view.call, MS_SYSCALL_WAITS) && !ms_syscall_waits_for_ever(&view.call)) {
        rig->hold_from = now + HOLD_BAN;
        hunt->blind_spots |= thread->runs_python ? MS_BLIND_FRAGILE_WAIT : 0;
    }
    return false;
}

/* False if the rig is of no more use. */
static bool look(struct ms_hunt *hunt, struct ms_rig *rig, uint64_t now)
{
    struct ms_watched_thread *thread = ms_rig_thread(hunt, rig);
    uint64_t run_count;
    if (!thread || !ms_task_run_count(&thread->task, &run_count))
        return false;
    if (rig->is_held && !ms_tracer_keeps(hunt->kit->tick_context->tracer, rig->tid))
        release(hunt, rig);
    if (run_count == rig->run_count && !rig->is_running)
        return true;
    if (rig->run_count)
        hunt->switch_cost +=
            (run_count - rig->run_count) * hunt->rig_ops->switch_cost(&hunt->kit->costs, rig);
    rig->run_count = run_count;
    rig->last_ran_at = now;

    bool wants_hold = !hunt->is_resting && may_hold(hunt, thread, rig, now);
    if (now >= rig->next_signal_check || (wants_hold && !rig->is_held)) {
        struct ms_status status;
        if (ms_task_status(&thread->task, &status) < 0 || ms_status_has_ended(&status) ||
            ms_perf_event_signal(&status, rig->signal) != rig->signal)
            return false;
        rig->next_signal_check = now + SIGNAL_CHECK_INTERVAL;
        wants_hold &= status.state != 'T';
    }
    if (wants_hold && !rig->is_held)
        hold(hunt, rig);
    else if (!wants_hold && rig->is_held)
        release(hunt, rig);
    return true;
}

uint64_t ms_rigs_lately(const struct ms_hunt *hunt, uint64_t now)
{
    return now - MS_MIN(now, MS_MAX(IDLE_TIME, 2 * hunt->kit->tick_context->options->period));
}

void ms_rigs_update(struct ms_hunt *hunt, uint64_t now)
{
    uint64_t lately = ms_rigs_lately(hunt, now);
    ms_map_each(entry, &hunt->sampled->threads) {
        struct ms_watched_thread *thread = entry->pointer;
        if (thread->last_ran_at > lately && !thread->ended && !ms_rig_find(hunt, thread->task.tid))
            try_to_rig(hunt, thread, now);
    }
    for (size_t i = hunt->rigs.count; i-- > 0;) {
        if (!look(hunt, hunt->rigs.items[i], now))
            remove_at(hunt, i);
    }
}

void ms_rigs_hold_again(struct ms_hunt *hunt)
{
    ms_vec_each(rig, &hunt->rigs) {
        if ((*rig)->is_held)
            hold(hunt, *rig);
    }
}

void ms_rigs_release(struct ms_hunt *hunt)
{
    ms_vec_each(rig, &hunt->rigs)
        release(hunt, *rig);
}

void ms_rigs_remove(struct ms_hunt *hunt)
{
    while (hunt->rigs.count)
        remove_at(hunt, hunt->rigs.count - 1);
    ms_vec_free(&hunt->rigs);
    ms_map_free(&hunt->refused);
}
