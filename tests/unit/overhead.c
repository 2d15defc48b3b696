/* The cost of --memory, on simulated processes whose true loss is known. */
#include "memspy/base/alloc.h"
#include "memspy/base/map.h"
#include "memspy/memory/duty.h"
#include "memspy/memory/slowdown.h"
#include "suites.h"

#define SHARE 0.03
#define STEP 0.01
#define SAMPLES_IN_A_STEP 5

/* The share of its CPU time that is plain code, without breakpoints and with them. */
struct workload {
    double without;
    double with;
};

struct outcome {
    struct ms_slowdown slowdown;
    struct ms_duty duty;
    uint64_t draws;
    double seconds;
    double lost;
    double stated;
    double time_on;
    double longest_burst;
};

static struct ms_time_mix sample(struct outcome *outcome, double plain)
{
    struct ms_time_mix mix = {.all = SAMPLES_IN_A_STEP};
    for (int i = 0; i < SAMPLES_IN_A_STEP; i++)
        mix.plain += (double)(ms_hash_pair(outcome->draws++, 1) >> 11) * 0x1p-53 < plain;
    return mix;
}

static void simulate(struct outcome *outcome, struct workload workload, int seconds)
{
    for (int step = 0; step < seconds / STEP; step++) {
        bool is_on = !outcome->duty.is_off;
        struct ms_time_mix mix = sample(outcome, is_on ? workload.with : workload.without);
        if (!is_on)
            ms_slowdown_note_off(&outcome->slowdown, mix);
        double cost = ms_slowdown_note_on(&outcome->slowdown, is_on ? mix : (struct ms_time_mix){0},
                                          is_on * STEP, 0);
        ms_duty_review(&outcome->duty, STEP, cost, ms_slowdown_excess(&outcome->slowdown), false);
        outcome->seconds += STEP;
        outcome->stated += cost;
        outcome->time_on += is_on * STEP;
        outcome->lost += is_on * STEP * (1 - workload.with / workload.without);
        if (!outcome->duty.is_off)
            outcome->longest_burst = MS_MAX(outcome->longest_burst, outcome->duty.phase_length);
    }
}

static const struct workload python = {0.99, 0.99};
static const struct workload server = {0.7, 0.7};
static const struct workload uploads = {0.2, 0.1};
static const struct workload copies = {0.05, 0.002};

START_TEST(a_process_that_loses_nothing_keeps_its_breakpoints)
{
    const struct workload workloads[] = {python, server};
    for (size_t i = 0; i < MS_COUNT(workloads); i++) {
        struct outcome outcome = {.duty.share = SHARE};
        simulate(&outcome, workloads[i], 60);
        ck_assert_double_gt(outcome.time_on / outcome.seconds, 0.7);
        ck_assert_double_lt(outcome.stated / outcome.seconds, SHARE);
    }
}
END_TEST

START_TEST(a_process_that_copies_gets_bursts_within_the_limit)
{
    const struct workload workloads[] = {uploads, copies};
    for (size_t i = 0; i < MS_COUNT(workloads); i++) {
        struct outcome outcome = {.duty.share = SHARE};
        simulate(&outcome, workloads[i], 120);
        ck_assert_double_lt(outcome.lost / outcome.seconds, SHARE + 0.01);
        ck_assert_double_eq_tol(outcome.stated / outcome.seconds, outcome.lost / outcome.seconds,
                                0.01);
        ck_assert_double_gt(outcome.longest_burst, 0.3);
    }
}
END_TEST

START_TEST(a_change_to_copying_is_noticed_at_once)
{
    struct outcome outcome = {.duty.share = SHARE};
    simulate(&outcome, python, 60);
    simulate(&outcome, copies, 3);
    ck_assert_double_lt(outcome.lost, 0.2);
}
END_TEST

START_TEST(weighted_bursts_stand_for_all_of_the_time)
{
    const double armed_cost = 0.5;
    const int steps = 30000;
    struct ms_duty duty = {.share = SHARE};
    double represented = 0;
    for (int step = 0; step < steps; step++) {
        double cost = duty.is_off ? 0 : armed_cost + ms_duty_stop_share(&duty, armed_cost);
        represented += duty.is_off ? 0 : ms_duty_sample_weight(&duty);
        ms_duty_review(&duty, STEP, cost * STEP, armed_cost, false);
    }
    ck_assert_double_gt(duty.off_share, 0.8);
    ck_assert_double_eq_tol(represented / steps, 1, 0.1);
}
END_TEST

Suite *overhead_suite(void)
{
    return SUITE_OF("overhead", weighted_bursts_stand_for_all_of_the_time,
                    a_process_that_loses_nothing_keeps_its_breakpoints,
                    a_process_that_copies_gets_bursts_within_the_limit,
                    a_change_to_copying_is_noticed_at_once);
}
