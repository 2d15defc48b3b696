#include "memspy/target/tracee.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "memspy/base/clock.h"

/* How PTRACE_O_TRACESYSGOOD marks a stop in a system call. If memspy dies, it raises no SIGTRAP. */
#define SYSCALL_STOP (SIGTRAP | 0x80)
/* Two for each of the calls with which glibc starts a thread: rseq, set_robust_list, sigprocmask.
 */
#define EARLY_STOPS_MAX 6

bool ms_tracee_is_only_guarded(const struct ms_tracee *tracee)
{
    return tracee->is_guarded && !tracee->keepers && !tracee->request && !tracee->ended;
}

void ms_tracee_interrupt(struct ms_tracee *tracee)
{
    if (tracee->request == MS_TRACEE_BY_INTERRUPT || tracee->has_stop || tracee->is_finishing)
        return;
    ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL);
    tracee->request = MS_TRACEE_BY_INTERRUPT;
}

int ms_tracee_peek(const struct ms_tracee *tracee, siginfo_t *info)
{
    info->si_pid = 0;
    return waitid(P_PID, (id_t)tracee->tid, info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL);
}

static bool is_stop_signal(int signal)
{
    return signal == SIGSTOP || signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

static bool is_ignored(pid_t tid, int signal)
{
    struct ms_status status;
    return ms_status_read(tid, &status) == 0 &&
           ms_status_discarded_signals(&status) >> (signal - 1) & 1;
}

/* Clears the signal of @stop if it came from one of memspy's perf events. */
static void recognise_event(const struct ms_tracee_shared *shared, struct ms_stop *stop)
{
    siginfo_t info;
    if (!stop->signal || ptrace(PTRACE_GETSIGINFO, stop->tid, NULL, &info) < 0 ||
        (info.si_code != POLL_IN && info.si_code != POLL_HUP))
        return;
    stop->event = info.si_fd;
    const struct ms_perf_event *event =
        shared->advisor
            ? shared->advisor->find_event(shared->advisor, stop->tid, stop->signal, info.si_fd)
            : NULL;
    stop->by_event = event;
    stop->by_watchpoint = event && event->is_watchpoint;
    /* An ignored signal from neither the advisor nor the clock is from an event that was closed. */
    struct ms_perf_event *clock = ms_stop_clock_find(&shared->clocks, stop->tid);
    bool by_clock = clock && clock->fd == info.si_fd && clock->signal == stop->signal;
    if (by_clock && info.si_code == POLL_HUP)
        ms_perf_event_note_limit(clock);
    if (stop->by_event || by_clock || is_ignored(stop->tid, stop->signal))
        stop->signal = 0;
}

static void classify(const struct ms_tracee_shared *shared, int status, struct ms_stop *stop)
{
    int signal = status & 0xff;
    stop->signal = status >> 8 || signal == SYSCALL_STOP ? 0 : signal;
    unsigned long new_thread;
    if (status >> 8 == PTRACE_EVENT_CLONE &&
        ptrace(PTRACE_GETEVENTMSG, stop->tid, NULL, &new_thread) == 0)
        stop->new_thread = (pid_t)new_thread;
    recognise_event(shared, stop);
    stop->got_ignored_signal = stop->signal && is_ignored(stop->tid, signal);
    stop->job_control = is_stop_signal(signal) && !stop->got_ignored_signal;
}

/* Whether nothing would have reached the thread, had it not been traced. */
static bool is_due_to_tracing(const struct ms_stop *stop)
{
    return !stop->job_control && (!stop->signal || stop->got_ignored_signal);
}

/* Repairs the call that @stop broke into. Returns true if it resumed the thread to finish it. */
static bool repair_call(const struct ms_tracee_shared *shared, struct ms_tracee *tracee,
                        struct ms_stop *stop)
{
    if (stop->call.number == MS_NO_SYSCALL || stop->job_control)
        return false;
    /* A caller that retries does so for the time that is left, which a restart would not. */
    stop->cut_call = stop->call.result == -EINTR;
    if (stop->cut_call && is_due_to_tracing(stop) &&
        !(shared->advisor && shared->advisor->retries_call(shared->advisor, stop)))
        ms_cut_call_restart(&tracee->cut, stop->tid, &stop->call);
    tracee->is_finishing = is_due_to_tracing(stop) && !shared->abandons_calls &&
                           ms_cut_call_begin(&tracee->cut, stop->tid, &stop->call);
    return tracee->is_finishing;
}

/*
 * Handles a stop of a thread that is finishing a call, and returns true if it resumed the thread. A
 * real signal ends the call, as it would have without tracing.
 */
static bool finish_call(const struct ms_tracee_shared *shared, struct ms_tracee *tracee,
                        bool is_syscall_stop, struct ms_stop *stop)
{
    struct ms_cut_call *cut = &tracee->cut;
    stop->got_ignored_signal |= !stop->signal && tracee->stop.got_ignored_signal;
    if (is_due_to_tracing(stop) && !shared->abandons_calls &&
        ms_cut_call_continue(cut, stop->tid, &stop->call, is_syscall_stop))
        return true;
    if (shared->abandons_calls && is_syscall_stop && cut->is_in_kernel && stop->call.result > 0)
        cut->call.result += stop->call.result;
    ms_cut_call_end(cut, stop->tid);
    tracee->is_finishing = false;
    stop->cut_call = true;
    stop->call = cut->call;
    stop->regs = tracee->stop.regs;
    return false;
}

/*
 * A new thread has all signals blocked for its first system calls, and may keep them so in order to
 * wait for them. Lets it run to the end of those calls, and returns true if it resumed the thread.
 */
static bool run_to_signal_mask(struct ms_tracee *tracee, struct ms_stop *stop)
{
    uint64_t blocked = UINT64_MAX;
    ptrace(PTRACE_GETSIGMASK, stop->tid, sizeof(blocked), &blocked);
    bool is_ready = ms_perf_event_signal(&(struct ms_status){.blocked_signals = blocked}, 0);
    bool is_plain = !stop->signal && !stop->job_control;
    if (is_plain && !is_ready && tracee->early_stops++ < EARLY_STOPS_MAX &&
        ptrace(PTRACE_SYSCALL, stop->tid, NULL, NULL) == 0)
        return true;
    stop->creator = is_plain && is_ready ? tracee->creator : 0;
    tracee->creator = 0;
    return false;
}

/*
 * Lets a guard go on from the entry or the exit of a call. If another thread has taken the signal
 * that cut the call, no other stop would follow, so an interrupt makes one for the repair. This
 * stop has also used up any interrupt that was pending.
 */
static void pass_call_stop(const struct ms_tracee_shared *shared, struct ms_tracee *tracee,
                           const struct ms_syscall *call)
{
    if (tracee->request == MS_TRACEE_BY_INTERRUPT || ms_cut_call_is_likely(tracee->tid, call))
        ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL);
    tracee->stops_at_calls = shared->needs_call_stops(shared, tracee);
    ptrace(tracee->stops_at_calls ? PTRACE_SYSCALL : PTRACE_CONT, tracee->tid, NULL, NULL);
}

/*
 * A thread that calls exec takes over the main thread's id, and the kernel does not report that
 * one's end. A thread that is finishing a call runs no code, so it cannot have moved its stack
 * pointer.
 */
static void forget_call_after_exec(struct ms_tracee *tracee, const struct ms_regs *regs)
{
    if (!tracee->is_finishing || regs->value[MS_REG_SP] == tracee->stop.regs.value[MS_REG_SP])
        return;
    tracee->is_finishing = false;
    tracee->cut = (struct ms_cut_call){0};
}

bool ms_tracee_poll(struct ms_tracee *tracee, struct ms_tracee_shared *shared, struct ms_stop *ret)
{
    siginfo_t info;
    bool is_traced = ms_tracee_peek(tracee, &info) == 0;
    if (is_traced && !info.si_pid)
        return false;
    bool is_stopped = is_traced && info.si_code == CLD_TRAPPED;
    if (is_stopped && tracee->has_stop) {
        *ret = tracee->stop;
        return true;
    }

    *ret = (struct ms_stop){.tid = tracee->tid};
    if (!is_stopped || ms_arch_read_stopped(tracee->tid, &ret->regs, &ret->call) < 0) {
        /*
         * Do not reap it, which could take its parent's exit status. The kernel will pass that on.
         */
        ms_stop_clock_close(&shared->clocks, tracee->tid);
        ms_watch_step_cancel(&tracee->watch_step);
        ret->ended = tracee->ended = true;
        return true;
    }
    forget_call_after_exec(tracee, &ret->regs);
    bool is_call_stop = info.si_status == SYSCALL_STOP;
    shared->call_stop_at = is_call_stop ? ms_now() : shared->call_stop_at;
    if (is_call_stop && tracee->stops_at_calls && !tracee->is_finishing) {
        pass_call_stop(shared, tracee, &ret->call);
        return false;
    }
    classify(shared, info.si_status, ret);
    if (MS_WATCH_FIRES_EARLY && ms_watch_step_serve(&tracee->watch_step, info.si_status, ret))
        return false;
    if (!tracee->is_finishing)
        ms_arch_note_stop(&tracee->cut.history, ret->tid, &ret->regs, !is_due_to_tracing(ret),
                          &ret->call);
    if (ret->got_ignored_signal)
        shared->note_ignored_signal(shared, tracee);
    if (tracee->creator && run_to_signal_mask(tracee, ret))
        return false;
    if (!ret->by_event)
        ret->clock_time = ms_stop_clock_reset(&shared->clocks, tracee->tid);
    if (tracee->is_finishing && finish_call(shared, tracee, is_call_stop, ret))
        return false;
    tracee->has_stop = ret->cut_call || !repair_call(shared, tracee, ret);
    tracee->stop = *ret;
    return tracee->has_stop;
}
