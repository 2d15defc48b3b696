/* Finds how many CPUs memspy itself may keep busy, for the helpers of heap/take.c. */
#pragma once

/* Returns the number of CPUs in memspy's affinity, or of whole ones in its cgroup's quota if less.
 */
unsigned ms_own_cpus(void);
