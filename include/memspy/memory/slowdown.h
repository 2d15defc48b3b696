/*
 * Estimates how much of its work a process loses while breakpoints are on. A data breakpoint makes
 * the CPU give up its fast string instructions, in the kernel too, even if it is never hit. Other
 * instructions keep their speed, so the work that is done follows the share of CPU time that they
 * get. This module compares that share with breakpoints and without, for overhead.c.
 */
#pragma once

#include <stdbool.h>

/* Samples of CPU time, and those of them that were in user mode and in no string instruction. */
struct ms_time_mix {
    double all;
    double plain;
};

/* A zeroed one is ready. Its sums decay as new samples come. */
struct ms_slowdown {
    struct ms_time_mix without;     /* samples taken with breakpoints off */
    struct ms_time_mix with;        /* samples taken with breakpoints on */
    struct ms_time_mix recent_with; /* like @with, but only the latest samples */
    double seconds;                 /* of work with breakpoints, that @with stands for */
    double known_loss;              /* the part of @seconds that stops and switches took */
    double extra_loss;              /* the further seconds that have been charged */
};

/* Adds @samples that were taken with breakpoints off. */
void ms_slowdown_note_off(struct ms_slowdown *slowdown, struct ms_time_mix samples);
/*
 * Adds @samples from a stretch with breakpoints on: @seconds of CPU time, of which stops and
 * switches are known to have taken @known_loss. Returns the further seconds to charge: negative if
 * earlier charges were too high.
 */
double ms_slowdown_note_on(struct ms_slowdown *slowdown, struct ms_time_mix samples, double seconds,
                           double known_loss);
/* Returns the share of the work that is lost beyond what is counted. */
double ms_slowdown_excess(const struct ms_slowdown *slowdown);
/* Returns by how much the excess may be too low, for lack of samples without breakpoints. */
double ms_slowdown_uncertainty(const struct ms_slowdown *slowdown);
/* Returns by how much the excess may be too high, for lack of samples with breakpoints. */
double ms_slowdown_doubt(const struct ms_slowdown *slowdown);
/*
 * Returns the further share of the work that may well be lost unseen. It is large for a process
 * that has few plain samples to compare, as one that spends its time in the kernel.
 */
double ms_slowdown_risk(const struct ms_slowdown *slowdown);
