/*
 * Perf events that send one thread a signal: a hardware breakpoint, a count of page faults, or a
 * clock of its CPU time. memory/ uses all three, and stop_clock.c the clocks. The thread ignores
 * the signal, so an event stops it only while it is traced. An event goes away with its descriptor,
 * whatever becomes of memspy.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "memspy/base/error.h"
#include "memspy/target/status.h"

/* How many breakpoints a thread can have: x86-64's debug address registers. */
#define MS_BREAKPOINT_COUNT 4

enum ms_trigger {
    MS_ON_EXECUTE, /* fires before the instruction; the others fire after it */
    MS_ON_WRITE,   /* this and MS_ON_ACCESS cover any byte of an aligned word */
    MS_ON_ACCESS,
    MS_ON_BYTE_ACCESS,
};

struct ms_breakpoint {
    enum ms_trigger trigger;
    uint64_t address;
};

struct ms_perf_event_count {
    uint64_t hits;
    uint64_t time; /* the thread's CPU time while the event was enabled */
};

struct ms_perf_event {
    int fd;
    int signal;
    bool is_on;
    uint64_t period;
    struct ms_perf_event_count counted;
    bool is_watchpoint;
    bool is_silent;
    bool is_muted;
    bool has_limit; /* the kernel will disable it when it next fires */
    void *log;      /* the ring buffer, mapped on first use */
    size_t log_size;
};

/* Returns a signal that the thread neither catches nor blocks, @preferred if possible, or 0. */
int ms_perf_event_signal(const struct ms_status *thread, int preferred);

/* The next three functions open the event disabled. */
int ms_perf_event_open_breakpoint(struct ms_perf_event *event, pid_t tid, int signal,
                                  struct ms_error *err);
int ms_perf_event_open_clock(struct ms_perf_event *event, pid_t tid, int signal, uint64_t period,
                             struct ms_error *err);
/* Fires after every @period page faults in user mode, and logs the address if it can lock a page.
 */
int ms_perf_event_open_faults(struct ms_perf_event *event, pid_t tid, int signal, uint64_t period,
                              struct ms_error *err);
/*
 * Opens and starts an event that only logs page faults: those of system calls if @in_kernel, and
 * else those in user mode. Without the privilege or the locked memory for that, it has no
 * descriptor.
 */
void ms_perf_event_open_fault_log(struct ms_perf_event *event, pid_t tid, uint64_t period,
                                  bool in_kernel);
void ms_perf_event_close(struct ms_perf_event *event);

/*
 * While the thread is on a CPU, each system call that the functions below make interrupts it for
 * some microseconds. An event that was aimed in advance takes only one call to enable.
 */

/* Moves the breakpoint, to fire every @period hits. Leaves it disabled, with no hits counted. */
void ms_perf_event_aim(struct ms_perf_event *event, struct ms_breakpoint breakpoint,
                       uint64_t period);
void ms_perf_event_switch(struct ms_perf_event *event, bool on);
/*
 * Enables a clock until it fires, which saves setting and cancelling one more hardware timer. The
 * signal then has the code POLL_HUP, and whoever gets it calls ms_perf_event_note_limit.
 */
void ms_perf_event_enable_once(struct ms_perf_event *event);
void ms_perf_event_note_limit(struct ms_perf_event *event);
/* A muted event counts hits but sends no signal, however it is set afterwards. */
void ms_perf_event_mute(struct ms_perf_event *event, bool is_muted);
/* Moves the breakpoint, to fire at every hit, and enables it. */
void ms_perf_event_set(struct ms_perf_event *event, struct ms_breakpoint breakpoint);
/*
 * Sets the breakpoint on the function at @address, to log each call instead of sending a signal.
 * Returns false if there is no locked memory for the log.
 */
bool ms_perf_event_set_silent(struct ms_perf_event *event, uint64_t address);

enum ms_log_entry {
    MS_LOG_END,
    MS_LOG_CALL,
    MS_LOG_GAP, /* some calls did not fit */
};

/* Takes the oldest entry of the log, and for a call gives its first two arguments. */
enum ms_log_entry ms_perf_event_next_call(struct ms_perf_event *event, uint64_t arguments[2]);
/*
 * Opens and starts a clock that sends no signal, but logs where the thread is after each @period of
 * its CPU time, unless that is in the kernel. With no locked memory for a log it only counts the
 * time.
 */
bool ms_perf_event_open_profile(struct ms_perf_event *event, pid_t tid, uint64_t period);
/* Takes the oldest address from the log of a profile, or of page faults. */
bool ms_perf_event_next_sample(struct ms_perf_event *event, uint64_t *address);

/* Starts an event, to fire after @delay nanoseconds of CPU time, or so many page faults. */
void ms_perf_event_set_delay(struct ms_perf_event *event, uint64_t delay);
/* Like ms_perf_event_set_delay, but leaves the clock disabled. */
void ms_perf_event_prepare_delay(struct ms_perf_event *event, uint64_t delay);
/* Returns what @event has counted since it was aimed, or since the last call. */
struct ms_perf_event_count ms_perf_event_take_count(struct ms_perf_event *event);

/* Returns the nanoseconds that one hit costs on this machine, as measured on memspy itself. */
uint64_t ms_perf_event_hit_cost(void);
