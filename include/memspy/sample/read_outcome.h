/* The result of one attempt to read a thread's stack, from which visit.c decides on a retry. */
#pragma once

enum ms_read_outcome {
    MS_READ_DONE,    /* sampled, not wanted, gone, or left to a stop that is on its way */
    MS_READ_TORN,    /* inconsistent or ill-timed, and worth another attempt */
    MS_READ_REFUSED, /* the thread could not be stopped */
};
