#include <string.h>

#include "memory.h"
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

Suite *sample_suite(void)
{
    return SUITE_OF("sample", frames_go_to_the_owner_of_their_anchor,
                    frames_go_to_the_activation_that_holds_them, ticks_fill_their_slots_evenly,
                    one_wait_or_call_ends_a_stretch_of_computing);
}
