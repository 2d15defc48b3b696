#include "memspy/target/stop_clock.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "memspy/base/fd_limit.h"
#include "memspy/target/access.h"
#include "memspy/target/process.h"

/* A clock that is unused for this long is closed, and one that failed to open is tried again. */
#define IDLE_TIME (2 * MS_SECOND)
/*
 * An open event slows each context switch. With more switches than this between two uses, reopening
 * it costs less.
 */
#define SWITCHES_TO_CLOSE 20

struct clock {
    struct ms_perf_event event; /* with no descriptor between uses, or if it failed to open */
    bool has_failed;
    bool is_started;   /* and not reset since, though it may have fired */
    uint64_t switches; /* the thread's context switches when the clock was last used */
    uid_t uid;
    uint64_t used_at;
    bool may_stay_open;
};

/* This event stays open, so that the kernel does not switch perf events off and on again. */
static struct ms_perf_event own_clock = {.fd = -1};

static void try_on_self(void)
{
    struct ms_error ignored;
    if (ms_seccomp_allows_perf_events())
        ms_perf_event_open_clock(&own_clock, getpid(), SIGURG, MS_STOP_CLOCK_PERIOD, &ignored);
}

bool ms_stop_clocks_exist(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, try_on_self);
    return own_clock.fd >= 0;
}

void ms_stop_clock_close(struct ms_stop_clocks *clocks, pid_t tid)
{
    ms_autofree struct clock *clock = ms_map_get(&clocks->by_thread, (uint64_t)tid);
    if (!clock)
        return;
    ms_perf_event_close(&clock->event);
    ms_map_remove(&clocks->by_thread, (uint64_t)tid);
}

static void close_idle(struct ms_stop_clocks *clocks, uint64_t now)
{
    ms_pid_list idle = {0};
    ms_map_each(entry, &clocks->by_thread) {
        const struct clock *clock = entry->pointer;
        if (!clock->is_started && now - clock->used_at >= IDLE_TIME)
            ms_vec_push(&idle, (pid_t)entry->key);
    }
    ms_vec_each(tid, &idle)
        ms_stop_clock_close(clocks, *tid);
    ms_vec_free(&idle);
    clocks->next_sweep = now + IDLE_TIME / 2;
}

static void open_event(struct clock *clock, pid_t tid, int signal, uid_t uid)
{
    struct ms_error ignored;
    ms_perf_event_close(&clock->event);
    clock->uid = uid;
    clock->is_started = false;
    clock->has_failed =
        ms_perf_event_open_clock(&clock->event, tid, signal, MS_STOP_CLOCK_PERIOD, &ignored) < 0;
}

struct ms_perf_event *ms_stop_clock_open(struct ms_stop_clocks *clocks, pid_t tid,
                                         const struct ms_status *status)
{
    if (!ms_stop_clocks_exist())
        return NULL;
    uint64_t now = ms_now();
    if (now >= clocks->next_sweep)
        close_idle(clocks, now);

    struct clock *clock = ms_map_get(&clocks->by_thread, (uint64_t)tid);
    int signal = ms_perf_event_signal(status, clock ? clock->event.signal : 0);
    if (!signal)
        return NULL;
    if (!clock) {
        clock = ms_map_put(&clocks->by_thread, (uint64_t)tid)->pointer = ms_alloc(sizeof(*clock));
        *clock = (struct clock){.event.fd = -1, .used_at = now};
    }
    if (clock->event.signal != signal || clock->uid != status->real_uid ||
        (clock->event.fd < 0 && !clock->has_failed))
        open_event(clock, tid, signal, status->real_uid);
    if (clock->has_failed)
        return NULL;
    clock->may_stay_open =
        status->switches - clock->switches <= SWITCHES_TO_CLOSE && ms_fd_can_spare(clock->event.fd);
    clock->switches = status->switches;
    clock->used_at = now;
    return &clock->event;
}

struct ms_perf_event *ms_stop_clock_find(const struct ms_stop_clocks *clocks, pid_t tid)
{
    struct clock *clock = ms_map_get(&clocks->by_thread, (uint64_t)tid);
    return clock && clock->event.fd >= 0 ? &clock->event : NULL;
}

void ms_stop_clock_start(struct ms_stop_clocks *clocks, pid_t tid)
{
    struct clock *clock = ms_map_get(&clocks->by_thread, (uint64_t)tid);
    clock->is_started = true;
    if (!clock->event.is_on)
        ms_perf_event_enable_once(&clock->event);
}

uint64_t ms_stop_clock_reset(struct ms_stop_clocks *clocks, pid_t tid)
{
    struct clock *clock = ms_map_get(&clocks->by_thread, (uint64_t)tid);
    if (!clock || !clock->is_started)
        return 0;
    clock->is_started = false;
    uint64_t slack = clock->event.period - MS_STOP_CLOCK_PERIOD;
    ms_perf_event_prepare_delay(&clock->event, MS_STOP_CLOCK_PERIOD);
    uint64_t time = ms_perf_event_take_count(&clock->event).time;
    /* The wait for a clock that was slowed down must not pass for time in the kernel. */
    return time > slack + MS_STOP_CLOCK_PERIOD ? time - slack : MS_MIN(time, MS_STOP_CLOCK_PERIOD);
}

void ms_stop_clock_put_away(struct ms_stop_clocks *clocks, pid_t tid)
{
    struct clock *clock = ms_map_get(&clocks->by_thread, (uint64_t)tid);
    if (clock && !clock->may_stay_open && !clock->is_started)
        ms_perf_event_close(&clock->event);
}

void ms_stop_clocks_close(struct ms_stop_clocks *clocks)
{
    ms_map_each(entry, &clocks->by_thread) {
        ms_perf_event_close(&((struct clock *)entry->pointer)->event);
        free(entry->pointer);
    }
    ms_map_free(&clocks->by_thread);
}
