/*
 * Stops a thread in user mode, where a stop cannot reach a system call. A clock is a perf event on
 * the thread's CPU time, which signals it at the end of a period unless it is in the kernel then.
 * The tracer keeps one for each thread that it has stopped lately.
 */
#pragma once

#include "memspy/base/clock.h"
#include "memspy/base/map.h"
#include "memspy/target/perf_event.h"

/*
 * The CPU time from starting a clock to its signal, and between its further tries. Each try costs
 * a timer interrupt, and the period has to be clearly longer than the way from there to the stop.
 */
#define MS_STOP_CLOCK_PERIOD (60 * MS_MICROSECOND)

/* A zeroed one is empty. */
struct ms_stop_clocks {
    struct ms_map by_thread;
    uint64_t next_sweep;
};

/*
 * Whether this machine lets memspy open such events. The first call tries one, which can take tens
 * of milliseconds.
 */
bool ms_stop_clocks_exist(void);

/* The clock of the thread @tid, switched off. NULL if it can have none, or no signal is free. */
struct ms_perf_event *ms_stop_clock_open(struct ms_stop_clocks *clocks, pid_t tid,
                                         const struct ms_status *status);
/* NULL if it has none. */
struct ms_perf_event *ms_stop_clock_find(const struct ms_stop_clocks *clocks, pid_t tid);
/* Switches it off, ready for the next start. Returns the CPU time for which it ran. */
uint64_t ms_stop_clock_reset(struct ms_stop_clocks *clocks, pid_t tid);
/* After a use: closes it, unless keeping it open is the cheaper for its thread. */
void ms_stop_clock_put_away(struct ms_stop_clocks *clocks, pid_t tid);
void ms_stop_clock_close(struct ms_stop_clocks *clocks, pid_t tid);
void ms_stop_clocks_close(struct ms_stop_clocks *clocks);
