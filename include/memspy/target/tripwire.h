/*
 * Tells without a system call that a sleeping thread has not run. The kernel rewrites a perf
 * event's mapped page each time that it puts the event's thread on a CPU; this event does no more.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* A zeroed one is not set. */
struct ms_tripwire {
    const volatile uint32_t *sequence;
    uint32_t sequence_when_set;
    void *page;
};

/*
 * Whether one more can be set now. The first call starts a trial in the background; it stays false
 * where perf events are barred.
 */
bool ms_tripwire_is_available(void);
/* May leave @wire unset. */
void ms_tripwire_set(struct ms_tripwire *wire, pid_t tid);
void ms_tripwire_clear(struct ms_tripwire *wire);

static inline bool ms_tripwire_is_intact(const struct ms_tripwire *wire)
{
    return wire->page && *wire->sequence == wire->sequence_when_set;
}
