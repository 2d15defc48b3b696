#include "memspy/memory/probed_thread.h"

#include <errno.h>

#include "memspy/base/clock.h"

struct events {
    struct ms_perf_event *each[MS_BREAKPOINT_COUNT + 1];
};

static struct events events_of(struct ms_probed_thread *probed)
{
    return (struct events){.each = {&probed->clock, &probed->probes[0].event,
                                    &probed->probes[1].event, &probed->watches[0],
                                    &probed->watches[1]}};
}

const struct ms_perf_event *ms_probed_thread_event(struct ms_probed_thread *probed, int fd)
{
    struct events events = events_of(probed);
    for (size_t i = 0; i < MS_COUNT(events.each); i++) {
        if (events.each[i]->fd == fd)
            return events.each[i];
    }
    return NULL;
}

struct ms_probed_thread *ms_probed_thread_open(pid_t tid, int signal, struct ms_error *err)
{
    struct ms_probed_thread *probed = ms_alloc(sizeof(*probed));
    struct events events = events_of(probed);
    probed->traced = (struct ms_traced_thread){.tid = tid, .signal = signal};
    for (size_t i = 0; i < MS_COUNT(events.each); i++)
        events.each[i]->fd = -1;
    int result = ms_perf_event_open_clock(&probed->clock, tid, signal, MS_SECOND, err);
    for (size_t i = 1; i < MS_COUNT(events.each) && result == 0; i++)
        result = ms_perf_event_open_breakpoint(events.each[i], tid, signal, err);
    if (result == 0)
        return probed;
    int failure = errno;
    ms_probed_thread_close(probed);
    errno = failure;
    return NULL;
}

void ms_probed_thread_close(struct ms_probed_thread *probed)
{
    struct events events = events_of(probed);
    for (size_t i = 0; i < MS_COUNT(events.each); i++)
        ms_perf_event_close(events.each[i]);
    free(probed);
}

uint64_t ms_probed_thread_switch_cost(const struct ms_costs *costs, struct ms_traced_thread *traced)
{
    struct ms_probed_thread *probed = ms_probed_thread_of(traced);
    struct events events = events_of(probed);
    uint64_t breakpoints = 0;
    for (size_t i = 1; i < MS_COUNT(events.each); i++)
        breakpoints += events.each[i]->is_on;
    return ms_costs_of_switch(costs, breakpoints) + probed->clock.is_on * costs->switch_clock;
}
