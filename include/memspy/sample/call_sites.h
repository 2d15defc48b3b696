/*
 * Learns at which Python instructions (sites) a process's threads are mostly in system calls. The
 * sampler asks before it interrupts a thread there, and before it accepts a late stop as a sample
 * of the moment that it wanted.
 */
#pragma once

#include "memspy/base/map.h"

/* A zeroed one is empty. */
struct ms_call_sites {
    struct ms_map scores; /* by site */
};

enum ms_site_evidence {
    MS_SEEN_IN_USER_MODE,
    MS_SEEN_IN_KERNEL, /* possibly for a device's interrupt, which can hit any instruction */
    MS_SEEN_IN_CALL,   /* in a system call that a stop can break */
};

void ms_call_sites_note(struct ms_call_sites *sites, uint64_t site, enum ms_site_evidence evidence);
bool ms_call_sites_has(const struct ms_call_sites *sites, uint64_t site);
