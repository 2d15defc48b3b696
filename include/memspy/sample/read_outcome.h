/* How one attempt at a thread's stack has ended, for visit.c. */
#pragma once

enum ms_read_outcome {
    MS_READ_DONE, /* sampled, not wanted, gone, or left to a stop that is on its way */
    MS_READ_TORN,
    MS_READ_REFUSED,
};
