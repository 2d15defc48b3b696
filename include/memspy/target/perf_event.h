/*
 * Perf events that send one thread a signal: a hardware breakpoint, or a clock of its CPU time.
 * The thread ignores that signal, so an alarm stops it only while it is traced. An alarm goes away
 * with its descriptor, whatever becomes of memspy.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "memspy/base/error.h"
#include "memspy/target/status.h"

/* How many breakpoints a thread can have. */
#define MS_BREAKPOINT_COUNT 4

enum ms_trigger {
    MS_ON_EXECUTE, /* before the instruction */
    MS_ON_WRITE,   /* these two after it, for any byte of an aligned word */
    MS_ON_ACCESS,
    MS_ON_BYTE_ACCESS,
};

struct ms_breakpoint {
    enum ms_trigger trigger;
    uint64_t address;
};

struct ms_perf_event_count {
    uint64_t hits;
    uint64_t time; /* on a CPU, while it was on */
};

struct ms_perf_event {
    int fd;
    int signal;
    bool is_on;
    uint64_t period;
    struct ms_perf_event_count counted;
    bool is_silent;
    bool is_muted;
    void *log; /* mapped on first need */
};

/* A signal that the thread neither catches nor blocks, or 0. It keeps @preferred if it can. */
int ms_perf_event_signal(const struct ms_status *thread, int preferred);

/* These start off. */
int ms_perf_event_open_breakpoint(struct ms_perf_event *event, pid_t tid, int signal,
                                  struct ms_error *err);
int ms_perf_event_open_clock(struct ms_perf_event *event, pid_t tid, int signal, uint64_t period,
                             struct ms_error *err);
void ms_perf_event_close(struct ms_perf_event *event);

/*
 * While the thread is on a CPU, each step of these interrupts it for some microseconds. An alarm
 * that was aimed in advance takes only one to switch on.
 */

/* Leaves it off, with no hits counted. It is to ring at each @period hits. */
void ms_perf_event_aim(struct ms_perf_event *event, struct ms_breakpoint breakpoint,
                       uint64_t period);
void ms_perf_event_switch(struct ms_perf_event *event, bool on);
/* A muted one only counts, however it is set. */
void ms_perf_event_mute(struct ms_perf_event *event, bool is_muted);
/* Aims it at every hit, and switches it on. */
void ms_perf_event_set(struct ms_perf_event *event, struct ms_breakpoint breakpoint);
/*
 * Sets it on the function at @address so that it never rings, but logs each call. False if there is
 * no locked memory for a log.
 */
bool ms_perf_event_set_silent(struct ms_perf_event *event, uint64_t address);

enum ms_log_entry {
    MS_LOG_END,
    MS_LOG_CALL,
    MS_LOG_GAP, /* some calls did not fit */
};

/* Takes the oldest entry, and for a call gives its first two arguments. */
enum ms_log_entry ms_perf_event_next_call(struct ms_perf_event *event, uint64_t arguments[2]);
/*
 * Opens and starts a clock that never rings, but logs where the thread is after each @period of its
 * CPU time, unless that is in the kernel. With no locked memory for a log it only counts the time.
 */
bool ms_perf_event_open_profile(struct ms_perf_event *event, pid_t tid, uint64_t period);
bool ms_perf_event_next_sample(struct ms_perf_event *event, uint64_t *pc);

/* For a clock. It rings only in the thread's own code, never in the kernel. */
void ms_perf_event_set_delay(struct ms_perf_event *event, uint64_t delay);
/* The same, but leaves it off. */
void ms_perf_event_prepare_delay(struct ms_perf_event *event, uint64_t delay);
/* What it has counted since it was aimed, or since the last call. */
struct ms_perf_event_count ms_perf_event_take_count(struct ms_perf_event *event);

/* The nanoseconds that one hit costs on this machine, as tried on memspy itself. */
uint64_t ms_perf_event_hit_cost(void);
