/*
 * Stops a thread in user mode, where a stop cannot disturb a system call. A stop clock is a perf
 * event on the thread's CPU time, which signals it at the end of a period unless it is in the
 * kernel then. tracer.c keeps one for each thread that it has stopped lately.
 */
#pragma once

#include "memspy/base/clock.h"
#include "memspy/base/map.h"
#include "memspy/target/perf_event.h"

/*
 * The CPU time from starting a clock to its signal, and between its further tries. Each try costs a
 * timer interrupt, and the period has to be clearly longer than the time from that interrupt to the
 * stop.
 */
#define MS_STOP_CLOCK_PERIOD (60 * MS_MICROSECOND)

/* The clocks of one tracer. A zeroed ms_stop_clocks is empty. */
struct ms_stop_clocks {
    struct ms_map by_thread;
    uint64_t next_sweep;
};

/*
 * Whether this machine lets memspy open such events. The first call tries one, which can take tens
 * of milliseconds.
 */
bool ms_stop_clocks_exist(void);

/*
 * Returns the clock of the thread @tid, disabled. NULL if it can have none, or no signal is free.
 */
struct ms_perf_event *ms_stop_clock_open(struct ms_stop_clocks *clocks, pid_t tid,
                                         const struct ms_status *status);
/* Returns the open clock of @tid, or NULL. */
struct ms_perf_event *ms_stop_clock_find(const struct ms_stop_clocks *clocks, pid_t tid);
/* Starts the open clock of @tid. It fires once. */
void ms_stop_clock_start(struct ms_stop_clocks *clocks, pid_t tid);
/* Disables the clock of @tid, ready for the next start. Returns the CPU time for which it ran. */
uint64_t ms_stop_clock_reset(struct ms_stop_clocks *clocks, pid_t tid);
/* Closes the clock of @tid after a use, unless keeping it open costs the thread less. */
void ms_stop_clock_put_away(struct ms_stop_clocks *clocks, pid_t tid);
void ms_stop_clock_close(struct ms_stop_clocks *clocks, pid_t tid);
void ms_stop_clocks_close(struct ms_stop_clocks *clocks);
