#include "memspy/record/sample_once.h"

#include "memspy/base/shortage.h"

/* The most times to sample all threads in search of a consistent set. The last set is kept. */
#define ROUNDS_MAX 8

/*
 * Whether there are samples, and no GIL has two holders in them. Threads are read one after
 * another, so a GIL that changes hands meanwhile is seen twice.
 */
static bool is_consistent(const ms_samples *samples)
{
    struct ms_map held = {0};
    bool twice = false;
    ms_vec_each(sample, samples) {
        if (sample->gil)
            twice |= ms_map_put(&held, ms_hash_pair(sample->gil, sample->thread->process->serial))
                         ->number++ > 0;
    }
    ms_map_free(&held);
    return samples->count && !twice;
}

static int take_samples(struct ms_session *session, bool subprocesses, struct ms_error *err)
{
    const struct ms_sampler_events *events = &session->events;
    for (int round = 0; round < ROUNDS_MAX && !events->targets_ended && !events->failed; round++) {
        if (is_consistent(&events->samples))
            break;
        if (ms_sampler_start(session->sampler, err) < 0)
            return -1;
        ms_sampler_join(session->sampler);
        ms_sampler_collect(session->sampler, &session->events);
    }
    if (events->failed)
        return ms_fail(err, events->problem.kind, "%s", events->problem.text);
    if (!events->samples.count && events->stats.unread_processes)
        return ms_fail(err, events->refusal.kind, "no Python could be read; %s",
                       events->refusal.text);
    if (!events->samples.count && subprocesses && !events->targets_ended)
        return ms_fail(err, MS_ERR_NOT_PYTHON, "process %d is not Python, nor is any under it",
                       session->pid);
    if (!events->samples.count)
        return ms_fail(err, MS_ERR_GONE, "process %d has ended, or no longer runs Python",
                       session->pid);
    return 0;
}

int ms_sample_once(struct ms_session *session, struct ms_session_settings settings, pid_t pid,
                   struct ms_error *err)
{
    settings.sampling.mode = MS_MODE_WALL;
    settings.sampling.single_tick = true;
    int result = ms_session_open(session, settings, pid, err)
                     ?: take_samples(session, settings.sampling.subprocesses, err);
    return ms_shortage_check(err) ?: result;
}

void ms_sample_once_end(struct ms_session *session)
{
    ms_aside_daemons_release(&session->aside_daemons);
    ms_signals_restore();
}

int ms_sample_once_check_sample(const struct ms_sample *sample, struct ms_error *err)
{
    return sample->problem ? ms_fail(err, MS_ERR_TORN, "thread %d could not be read: %s",
                                     sample->thread->tid, sample->problem)
                           : 0;
}
