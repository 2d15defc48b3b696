#include "memspy/target/watch_step.h"

#include <sys/ptrace.h>

static bool begin(struct ms_watch_step *step, int signal, const struct ms_stop *stop)
{
    struct ms_error ignored;
    uint64_t next = ms_arch_after_access(stop->tid, stop->regs.value[MS_REG_PC]);
    if (!next || !ms_arch_has_pending_step(stop->tid) ||
        ms_perf_event_open_breakpoint(&step->breakpoint, stop->tid, signal, &ignored) < 0)
        return false;
    step->is_under_way = true;
    step->watchpoint = stop->event;
    step->own_event = step->breakpoint.fd;
    ms_perf_event_set(&step->breakpoint,
                      (struct ms_breakpoint){.trigger = MS_ON_EXECUTE, .address = next});
    return ptrace(PTRACE_SINGLESTEP, stop->tid, NULL, NULL) == 0;
}

bool ms_watch_step_serve(struct ms_watch_step *step, int signal, struct ms_stop *stop)
{
    /* The program may have begun to handle the signal, which can also outlast its breakpoint. */
    bool is_own = step->own_event && stop->event == step->own_event && !stop->by_event &&
                  signal == step->breakpoint.signal;
    bool has_arrived = is_own && step->is_under_way;
    stop->signal = is_own ? 0 : stop->signal;
    ms_watch_step_cancel(step);
    if (has_arrived) {
        stop->by_event = stop->by_watchpoint = true;
        stop->event = step->watchpoint;
        return false;
    }
    if (!stop->by_watchpoint)
        return false;
    stop->by_event = stop->by_watchpoint = false;
    return begin(step, signal, stop);
}

void ms_watch_step_cancel(struct ms_watch_step *step)
{
    if (step->is_under_way)
        ms_perf_event_close(&step->breakpoint);
    step->is_under_way = false;
}
