/*
 * Makes a watchpoint fire after the access, on a CPU where it fires before, so that memory/ sees
 * the value that was written. tracee.c lets the thread run on to a breakpoint on the next
 * instruction, and reports that stop as the watchpoint's.
 */
#pragma once

#include "memspy/target/perf_event.h"
#include "memspy/target/stop.h"

/* A zeroed one is ready. */
struct ms_watch_step {
    bool is_under_way;
    int watchpoint; /* its descriptor */
    struct ms_perf_event breakpoint;
    int own_event; /* the descriptor that @breakpoint has, or last had */
};

/*
 * Takes each stop, with the @signal that it came by. Returns true if it has resumed the thread. A
 * hit that cannot be followed to its end is not reported, and shows only in the event's count.
 */
bool ms_watch_step_serve(struct ms_watch_step *step, int signal, struct ms_stop *stop);
void ms_watch_step_cancel(struct ms_watch_step *step);
