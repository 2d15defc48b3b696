/*
 * Tells the sampler, without a system call, that a sleeping thread has not run. A tripwire is a
 * dummy perf event: the kernel rewrites its mapped page each time that it puts the thread on a CPU.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* A zeroed ms_tripwire is not set. */
struct ms_tripwire {
    const volatile uint32_t *sequence;
    uint32_t sequence_when_set;
    void *page;
};

/*
 * Whether one more tripwire can be set now. The first call starts a trial in the background. The
 * result stays false where perf events are forbidden.
 */
bool ms_tripwire_is_available(void);
/* Sets @wire on the thread @tid. On failure it stays unset. */
void ms_tripwire_set(struct ms_tripwire *wire, pid_t tid);
void ms_tripwire_clear(struct ms_tripwire *wire);

static inline bool ms_tripwire_is_intact(const struct ms_tripwire *wire)
{
    return wire->page && *wire->sequence == wire->sequence_when_set;
}
