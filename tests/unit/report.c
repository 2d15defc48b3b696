#include "memspy/report/report.h"
#include "memspy/analysis/ranking.h"
#include "memspy/base/clock.h"
#include "memspy/native/demangle.h"
#include "memspy/record/recorder.h"
#include "memspy/report/formats.h"
#include "suites.h"

static uint32_t push(struct ms_profile *profile, uint32_t caller, struct ms_frame frame)
{
    return ms_stack_push(&profile->stacks, caller, ms_profile_frame(profile, frame));
}

START_TEST(collapsed_lines_are_distinct_and_weighted)
{
    struct ms_profile profile = {.recording.period = 10};
    struct ms_frame native = {
        .kind = MS_FRAME_NATIVE, .function = "g", .file = "g.c", .line = 2, .module = "l.so"};
    uint32_t root = push(&profile, MS_EMPTY_STACK,
                         (struct ms_frame){.function = "a;b", .file = "a.py", .line = 1});
    ms_tallies_add(&profile.tallies,
                   (struct ms_tally){MS_ANY_THREAD, push(&profile, root, native), 10});
    native.inlined = true;
    ms_tallies_add(&profile.tallies,
                   (struct ms_tally){MS_ANY_THREAD, push(&profile, root, native), 40});
    native.line = 0;
    ms_tallies_add(&profile.tallies,
                   (struct ms_tally){MS_ANY_THREAD, push(&profile, root, native), 20});

    ms_autofree char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    ms_write_collapsed(out, &(struct ms_report){.profile = &profile});
    fclose(out);
    ck_assert_str_eq(text, "a\\x3bb (a.py:1);g (g.c:2) 5\na\\x3bb (a.py:1);g (l.so) 2\n");
    ms_profile_free(&profile);
}
END_TEST

START_TEST(recursion_counts_once)
{
    struct ms_profile profile = {.recording.period = 1};
    uint32_t stack = MS_EMPTY_STACK;
    for (int line = 1; line <= 3; line++) {
        stack =
            push(&profile, stack, (struct ms_frame){.function = "f", .file = "a.py", .line = line});
        ms_tallies_add(&profile.tallies, (struct ms_tally){MS_ANY_THREAD, stack, 1});
    }
    ms_ranking ranking = {0};
    struct ms_rank_query query = {.profile = &profile, .tallies = &profile.tallies};
    for (; query.relation <= MS_CALLEES; query.relation++) {
        ms_rank(query, &ranking);
        uint64_t expected = query.relation == MS_EVERYTHING ? 3 : 2;
        ck_assert_uint_eq(ranking.count, 1);
        ck_assert_uint_eq(ranking.items[0].weights.own, expected);
        ck_assert_uint_eq(ranking.items[0].weights.total, expected);
    }
    ms_rank((struct ms_rank_query){&profile, &profile.tallies, .grouping = MS_BY_LINE,
                                   .order = MS_ORDER_TOTAL},
            &ranking);
    ck_assert(ranking.count == 3 && ranking.items[2].weights.total == 1);
    ms_vec_free(&ranking);
    ms_profile_free(&profile);
}
END_TEST

START_TEST(names_are_as_in_the_source)
{
    static const char *const cases[][2] = {
        {"read@@GLIBC_2.2.5", "read"},
        {"list_sort_impl.lto_priv.0.cold", "list_sort_impl"},
        {"_ZN4demo6WorkerIiE4workEPFvvE.isra.0", "demo::Worker<int>::work"},
        {"_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"},
        {"_RNvNtCs1234_4hops4demo4work", "hops::demo::work"},
        {"_Znonsense", "_Znonsense"},
    };
    for (size_t i = 0; i < MS_COUNT(cases); i++) {
        ms_autofree char *name = ms_demangle(cases[i][0]);
        ck_assert_str_eq(name, cases[i][1]);
    }
}
END_TEST

START_TEST(a_profile_stops_growing_and_loses_no_weight)
{
    enum {
        SAMPLES = 300000
    };
    struct ms_profile profile = {.recording.period = 1};
    struct ms_recorder recorder = {.profile = &profile};
    struct ms_function function = {.references = 1, .name = "f", .file = "f.py"};
    struct ms_process_label process = {.serial = 1, .command = "", .python_version = ""};
    struct ms_timed_sample named;
    for (uint64_t line = 1; line <= SAMPLES; line++) {
        struct ms_thread_label thread = {.serial = line + 1, .process = &process, .tid = 7};
        struct ms_entry entries[] = {{.function = &function, .place = 1},
                                     {.function = &function, .place = line}};
        struct ms_trace *trace = ms_trace_create(entries, 2);
        struct ms_sample sample = {.trace = trace, .thread = &thread, .weight = 1};
        ck_assert(ms_recorder_sample(&recorder, &sample, &named));
        ms_trace_release(trace);
    }
    ck_assert(profile.recording.overflowed && profile.frames.count < SAMPLES / 2);
    ck_assert(profile.threads.count < SAMPLES / 2 && !profile.threads.items[named.thread].tid);
    struct ms_stack_node top = profile.stacks.nodes.items[named.stack];
    ck_assert_str_eq(profile.frames.items[top.frame].function, "[truncated]");
    ck_assert_int_eq(profile.frames.items[profile.stacks.nodes.items[top.caller].frame].line, 1);
    ms_recorder_free(&recorder);
    ms_profile_free(&profile);
}
END_TEST

Suite *report_suite(void)
{
    return SUITE_OF("report", collapsed_lines_are_distinct_and_weighted, recursion_counts_once,
                    names_are_as_in_the_source, a_profile_stops_growing_and_loses_no_weight);
}
