#include <string.h>

#include "memory.h"
#include "memspy/base/clock.h"
#include "memspy/sample/call_sites.h"
#include "memspy/sample/cpu_accounts.h"
#include "memspy/sample/pair.h"
#include "memspy/sample/run_queue.h"
#include "memspy/sample/schedule.h"
#include "suites.h"

#define EVALUATOR 0x5000
#define FRAME_SIZE 0x100
#define STACK_AT(index) (MEMORY_START + (uint64_t)(index)*FRAME_SIZE)
#define OBJECT(letter) (0x900000 + (uint64_t)(letter)*0x100)

/*
 * Pairs stacks that are written as text, innermost first. In @native, 'n' is a function, '?' a gap,
 * and 'E' an evaluator; the letter at the same place in @held is the frame in its registers. Each
 * digit of @anchors is the native frame that holds the anchor of that letter of @python.
 */
static void assert_pairing(const char *native, const char *held, const char *python,
                           const char *anchors, const char *expected)
{
    struct ms_module module = {0};
    struct ms_native_stack stack = {0};
    for (size_t i = 0; native[i]; i++) {
        struct ms_native_frame frame = {.kind = MS_NATIVE_GAP};
        if (native[i] != '?')
            frame = (struct ms_native_frame){.pc = native[i] == 'E' ? EVALUATOR : 1,
                                             .stack = {STACK_AT(i), STACK_AT(i + 1)},
                                             .module = &module,
                                             .saved_known = 0x3f,
                                             .saved = {held ? OBJECT(held[i]) : 0}};
        ms_vec_push(&stack.frames, frame);
    }
    struct ms_function function = {.references = 1};
    struct ms_code code = {.function = &function};
    struct ms_python_stack frames = {0};
    for (size_t i = 0; python[i]; i++)
        ms_vec_push(&frames.frames,
                    (struct ms_python_frame){.address = OBJECT(python[i]),
                                             .anchor = anchors ? STACK_AT(anchors[i] - '0') + 8 : 0,
                                             .code = &code,
                                             .line = python[i]});

    struct ms_pairer pairer = {0};
    struct ms_evaluator evaluator = {.described = true,
                                     .body = {.function = {EVALUATOR, EVALUATOR + 1}}};
    struct ms_trace *trace = ms_pair(&pairer, &(struct ms_pairing){.python = &frames,
                                                                   .native = &stack,
                                                                   .stack = &fresh_memory()->reader,
                                                                   .evaluator = &evaluator,
                                                                   .frames_are_objects = !anchors});
    char found[32] = {0};
    for (size_t i = 0; i < trace->count; i++) {
        const struct ms_entry *entry = &trace->entries[trace->count - 1 - i];
        found[i] = (char)(entry->kind == MS_ENTRY_PYTHON     ? entry->place
                          : entry->kind == MS_ENTRY_GAP      ? '?'
                          : entry->roles & MS_ROLE_EVALUATOR ? 'E'
                                                             : 'n');
    }
    ck_assert_str_eq(found, expected);
    ms_trace_release(trace);
    ms_pairer_free(&pairer);
    ms_python_stack_free(&frames);
    ms_vec_free(&stack.frames);
}

START_TEST(frames_go_to_the_owner_of_their_anchor)
{
    assert_pairing("nEnEn", NULL, "cba", "133", "ncEnbaEn");
    /* An activation that is being entered takes nothing from the others. */
    assert_pairing("EnEnE", NULL, "ba", "24", "EnbEnaE");
    /* Nothing has to be known about the owner. */
    assert_pairing("nnn", NULL, "a", "1", "nann");
    assert_pairing("nE?", NULL, "cba", "179", "ncE?ba");
}
END_TEST

START_TEST(frames_go_to_the_activation_that_holds_them)
{
    assert_pairing("nEnEn", "bb.a.", "ba", NULL, "nbEnaEn");
    /* Being entered, with its caller's registers. */
    assert_pairing("EnEnE", "bbb.a", "ba", NULL, "EnbEnaE");
    /* Being left, with its frame still linked. */
    assert_pairing("EnE", "aaa", "ba", NULL, "bEnaE");
    /* throw() through two generators. */
    assert_pairing("EnE", "d.a", "dcba", NULL, "dEncbaE");
    assert_pairing("EnE?", "d.c.", "dcba", NULL, "dEncE?ba");
}
END_TEST

START_TEST(ticks_fill_their_slots_evenly)
{
    enum {
        PERIOD = 1000,
        TICKS = 10000,
        PARTS = 10
    };
    unsigned seen[PARTS] = {0};
    struct ms_schedule schedule;
    ms_schedule_start(&schedule, PERIOD, 0);
    for (uint64_t tick = 1; tick <= TICKS; tick++) {
        ck_assert_uint_eq(ms_schedule_advance(&schedule, schedule.due), 0);
        ck_assert_uint_eq(schedule.due / PERIOD, tick);
        seen[schedule.due % PERIOD * PARTS / PERIOD]++;
    }
    for (size_t i = 0; i < PARTS; i++)
        ck_assert_uint_gt(seen[i], TICKS / PARTS * 85 / 100);
    ck_assert_uint_eq(ms_schedule_advance(&schedule, schedule.slot + (uint64_t)5 * PERIOD), 4);
}
END_TEST

/* Each look follows a stop of memspy's and a preemption, neither of which is a wait. */
static void look_often(struct ms_run_history *history, struct ms_status *status, unsigned looks)
{
    while (looks--) {
        ms_run_history_note_stop(history, false);
        status->switches += 2;
        status->preemptions++;
        ck_assert_int_eq(ms_run_history_judge(history, status->switches + 1, status), MS_ON_CPU);
    }
}

START_TEST(one_wait_or_call_ends_a_stretch_of_computing)
{
    struct ms_run_history history = {0};
    struct ms_status status = {0};
    look_often(&history, &status, 50);
    ck_assert(!ms_run_history_only_computes(&history));
    look_often(&history, &status, 150);
    ck_assert(ms_run_history_only_computes(&history));

    status.switches++;
    look_often(&history, &status, 50);
    ck_assert(!ms_run_history_only_computes(&history));
    look_often(&history, &status, 150);
    ms_run_history_note_call(&history);
    ck_assert(!ms_run_history_only_computes(&history));
}
END_TEST

#define PERIOD (10 * MS_MILLISECOND)

/* One process with one thread, whose samples have no stack of interest. */
struct accounting {
    struct ms_cpu_accounts accounts;
    struct ms_cpu_account *thread;
    struct ms_stats stats;
    ms_samples settled;
};

static void hold_samples(struct accounting *accounting, unsigned count, bool is_preempted)
{
    static struct ms_process_label process = {.references = 1};
    accounting->thread =
        accounting->thread ?: ms_cpu_accounts_add(&accounting->accounts, (struct ms_task_times){0});
    for (unsigned i = 0; i < count; i++) {
        struct ms_sample sample = {
            .weight = PERIOD,
            .cpu_time = PERIOD,
            .thread = ms_thread_label_create(&(struct ms_thread_label){.process = &process}, NULL),
            .trace = ms_trace_create(NULL, 0)};
        ms_cpu_accounts_hold(&accounting->accounts, accounting->thread, sample, 1,
                             is_preempted ? PERIOD : 0);
    }
}

/* Returns the CPU time in the new samples, in milliseconds. */
static double settle_after(struct accounting *accounting, uint64_t milliseconds, bool is_last)
{
    accounting->thread->times.on_cpu += milliseconds * MS_MILLISECOND;
    accounting->thread->times.runs++;
    ms_samples_clear(&accounting->settled);
    ms_cpu_accounts_settle(
        &accounting->accounts,
        (struct ms_settling){
            .now = MS_SECOND, .period = PERIOD, .is_last = is_last, .stats = &accounting->stats},
        &accounting->settled);
    double sum = 0;
    ms_vec_each(sample, &accounting->settled)
        sum += (double)sample->cpu_time / MS_MILLISECOND;
    return sum;
}

static void free_accounting(struct accounting *accounting)
{
    ms_samples_clear(&accounting->settled);
    ms_vec_free(&accounting->settled);
    ms_cpu_accounts_free(&accounting->accounts);
}

START_TEST(missed_ticks_are_shared_among_the_samples)
{
    struct accounting accounting = {.accounts.period = PERIOD};
    hold_samples(&accounting, 6, false);
    struct ms_sample late = accounting.accounts.held.items[--accounting.accounts.held.count].sample;
    late.weight = late.cpu_time = 20 * PERIOD;
    ms_cpu_accounts_hold(&accounting.accounts, accounting.thread, late, 1, 0);
    ck_assert_double_eq_tol(settle_after(&accounting, 250, false), 250, 0.01);
    ck_assert_uint_lt(ms_vec_last(&accounting.settled)->cpu_time, 125 * MS_MILLISECOND);
    free_accounting(&accounting);
}
END_TEST

START_TEST(samples_share_the_kernels_cpu_time)
{
    struct accounting accounting = {0};
    hold_samples(&accounting, 1, false);
    hold_samples(&accounting, 20, true);
    ck_assert_double_eq_tol(settle_after(&accounting, 40, false), 40, 0.01);
    ck_assert_uint_gt(accounting.settled.items[0].cpu_time,
                      10 * accounting.settled.items[1].cpu_time);
    free_accounting(&accounting);
}
END_TEST

START_TEST(a_burst_is_not_charged_with_earlier_cpu_time)
{
    struct accounting accounting = {0};
    hold_samples(&accounting, 0, false);
    ck_assert_double_eq(settle_after(&accounting, 50, false), 0);
    hold_samples(&accounting, 10, false);
    ck_assert_double_eq_tol(settle_after(&accounting, 100, false), 105, 0.01);
    hold_samples(&accounting, 1, false);
    ck_assert_double_eq_tol(settle_after(&accounting, 5, false), 50, 0.01);
    free_accounting(&accounting);
}
END_TEST

START_TEST(a_brief_threads_sample_stands_for_those_never_seen)
{
    struct accounting accounting = {.accounts.cpu_time = 25 * MS_MILLISECOND};
    hold_samples(&accounting, 1, false);
    ck_assert_double_eq_tol(settle_after(&accounting, 2, false), 25, 0.01);
    free_accounting(&accounting);
}
END_TEST

START_TEST(cpu_time_with_no_sample_is_counted_apart)
{
    struct accounting accounting = {0};
    hold_samples(&accounting, 0, false);
    ck_assert_double_eq(settle_after(&accounting, 50, true), 0);
    ck_assert_uint_eq(accounting.stats.unsampled_cpu, 50 * MS_MILLISECOND);
    free_accounting(&accounting);
}
END_TEST

START_TEST(a_thread_with_its_own_account_gets_no_time_of_others)
{
    struct accounting accounting = {0};
    hold_samples(&accounting, 1, false);
    ck_assert_double_eq_tol(settle_after(&accounting, 10, false), 10, 0.01);
    hold_samples(&accounting, 4, false);
    accounting.accounts.cpu_time = (40 + 20) * MS_MILLISECOND;
    ck_assert_double_eq_tol(settle_after(&accounting, 40, true), 40, 0.01);
    ck_assert_uint_eq(accounting.stats.unsampled_cpu, 20 * MS_MILLISECOND);
    free_accounting(&accounting);
}
END_TEST

START_TEST(a_burst_of_interrupts_makes_no_hot_site_a_call)
{
    enum {
        HOT = 1,
        CALL = 2
    };
    struct ms_call_sites sites = {0};
    for (int i = 0; i < 10; i++)
        ms_call_sites_note(&sites, HOT, MS_SEEN_IN_USER_MODE);
    for (int i = 0; i < 3; i++) {
        ms_call_sites_note(&sites, HOT, MS_SEEN_IN_KERNEL);
        ms_call_sites_note(&sites, CALL, MS_SEEN_IN_KERNEL);
    }
    ck_assert(!ms_call_sites_has(&sites, HOT));
    for (uint64_t site = 100; site < 100000; site++)
        ms_call_sites_note(&sites, site, MS_SEEN_IN_USER_MODE);
    ck_assert(ms_call_sites_has(&sites, CALL));
    ck_assert_uint_lt(sites.scores.count, 10000);
    ms_map_free(&sites.scores);
}
END_TEST

START_TEST(a_stop_that_comes_before_its_estimate_is_no_endless_pause)
{
    struct ms_stats stats = {0};
    ms_stats_count_pause(&stats, 1000, 1030);
    ms_stats_count_pause(&stats, 2000, 1990);
    ck_assert(stats.stops == 2 && stats.paused == 30 && stats.longest_pause == 30);
}
END_TEST

Suite *sample_suite(void)
{
    return SUITE_OF("sample", frames_go_to_the_owner_of_their_anchor,
                    frames_go_to_the_activation_that_holds_them, ticks_fill_their_slots_evenly,
                    one_wait_or_call_ends_a_stretch_of_computing,
                    samples_share_the_kernels_cpu_time, missed_ticks_are_shared_among_the_samples,
                    a_burst_is_not_charged_with_earlier_cpu_time,
                    a_brief_threads_sample_stands_for_those_never_seen,
                    cpu_time_with_no_sample_is_counted_apart,
                    a_thread_with_its_own_account_gets_no_time_of_others,
                    a_burst_of_interrupts_makes_no_hot_site_a_call,
                    a_stop_that_comes_before_its_estimate_is_no_endless_pause);
}
