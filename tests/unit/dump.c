#include "memspy/base/alloc.h"
#include "memspy/base/buffer.h"
#include "memspy/dump/deadlock.h"
#include "memspy/dump/wait_graph.h"
#include "suites.h"

/* A thread, and the owner of the lock that it waits for. A list of these ends with a zeroed one. */
struct waiter {
    pid_t tid;
    struct ms_wait wait;
};

#define WAITS(id, ...)                                          \
    {                                                           \
        .tid = id, .wait = {.kind = MS_WAIT_LOCK, __VA_ARGS__ } \
    }
#define RUNS(id)    \
    {               \
        .tid = (id) \
    }
#define EXPLAIN(...) explain((const struct waiter[]){__VA_ARGS__, {0}})

static struct ms_explanation explain(const struct waiter *waiters)
{
    struct ms_explanation explanation = {0};
    for (; waiters->tid; waiters++) {
        struct ms_thread_label *label = ms_alloc(sizeof(*label));
        label->references = 1;
        label->tid = waiters->tid;
        ms_vec_push(&explanation.threads,
                    (struct ms_explained_thread){.sample.thread = label, .wait = waiters->wait});
    }
    ms_explanation_sort(&explanation);
    return explanation;
}

static bool has_lasted(void *moved, const struct ms_explained_thread *thread)
{
    return !moved || thread->sample.thread->tid != *(pid_t *)moved;
}

#define ALL_LAST ((struct ms_wait_check){.has_lasted = has_lasted})
#define ALL_LAST_BUT(tid) \
    ((struct ms_wait_check){.has_lasted = has_lasted, .context = &(pid_t){tid}})

/* @expected is like "(1 2)(3 4 5)". */
static void assert_cycles(const struct ms_explanation *explanation, const char *expected)
{
    ms_buffer text = {0};
    ms_vec_each(cycle, &explanation->deadlocks) {
        for (size_t i = 0; i < cycle->count; i++)
            ms_buffer_add_format(&text, "%s%d", i ? " " : "(", cycle->items[i]);
        ms_vec_push(&text, ')');
    }
    ms_vec_push(&text, '\0');
    ck_assert_str_eq((char *)text.items, expected);
    ms_vec_free(&text);
}

/* Frees @explanation. */
static void assert_search_finds(struct ms_explanation explanation, const char *expected)
{
    ck_assert(ms_find_deadlocks(&explanation, ALL_LAST));
    assert_cycles(&explanation, expected);
    ms_explanation_free(&explanation);
}

START_TEST(two_threads_that_wait_for_each_other_are_deadlocked)
{
    assert_search_finds(EXPLAIN(WAITS(20, .owner = 10), RUNS(15), WAITS(10, .owner = 20)),
                        "(10 20)");
}
END_TEST

START_TEST(a_cycle_is_listed_in_the_order_of_its_waits)
{
    assert_search_finds(EXPLAIN(WAITS(1, .owner = 3), WAITS(2, .owner = 1), WAITS(3, .owner = 2)),
                        "(1 3 2)");
}
END_TEST

START_TEST(separate_cycles_are_each_listed_once)
{
    assert_search_finds(EXPLAIN(WAITS(1, .owner = 3), WAITS(2, .owner = 4), WAITS(3, .owner = 1),
                                WAITS(4, .owner = 5), WAITS(5, .owner = 2)),
                        "(1 3)(2 4 5)");
}
END_TEST

START_TEST(a_thread_that_hangs_on_a_cycle_is_not_part_of_it)
{
    /* Thread 1 leads the search into the cycle at 3, and thread 4 leads into it a second time. */
    struct ms_explanation explanation = EXPLAIN(WAITS(1, .owner = 3), WAITS(2, .owner = 3),
                                                WAITS(3, .owner = 2), WAITS(4, .owner = 2));
    ck_assert(ms_find_deadlocks(&explanation, ALL_LAST_BUT(1)));
    assert_cycles(&explanation, "(2 3)");
    for (pid_t tid = 1; tid <= 4; tid++)
        ck_assert_int_eq(ms_is_deadlocked(&explanation, tid), tid == 2 || tid == 3);
    ms_explanation_free(&explanation);
}
END_TEST

START_TEST(chains_that_end_are_no_deadlock)
{
    assert_search_finds((struct ms_explanation){0}, "");
    assert_search_finds(
        EXPLAIN(WAITS(1, .owner = 2), WAITS(2, .owner = 4), WAITS(3, .owner = 2), RUNS(4)), "");
    assert_search_finds(EXPLAIN(WAITS(1, .owner = 2), WAITS(2, .owner = 0)), "");
    assert_search_finds(EXPLAIN(WAITS(1, .owner = 2), WAITS(2, .owner = 99)), "");
}
END_TEST

START_TEST(a_wait_for_oneself_is_a_deadlock_unless_it_may_be_a_handoff)
{
    assert_search_finds(EXPLAIN(WAITS(7, .owner = 7)), "(7)");
    assert_search_finds(EXPLAIN(WAITS(7, .owner = 7, .may_be_handoff = true)), "");
}
END_TEST

START_TEST(a_timeout_breaks_only_its_own_cycle)
{
    assert_search_finds(EXPLAIN(WAITS(1, .owner = 2), WAITS(2, .owner = 1, .has_timeout = true),
                                WAITS(3, .owner = 4), WAITS(4, .owner = 3)),
                        "(3 4)");
}
END_TEST

START_TEST(a_cycle_counts_only_if_every_wait_in_it_has_lasted)
{
    struct ms_explanation explanation = EXPLAIN(WAITS(1, .owner = 2), WAITS(2, .owner = 3),
                                                WAITS(3, .owner = 1), WAITS(4, .owner = 4));
    for (pid_t moved = 1; moved <= 3; moved++) {
        ck_assert(!ms_find_deadlocks(&explanation, ALL_LAST_BUT(moved)));
        assert_cycles(&explanation, "(4)");
    }
    assert_search_finds(explanation, "(1 2 3)(4)");
}
END_TEST

/* Each reading of the waits sets the flag anew, so this does too. */
static bool search_with_ended_owner(struct ms_explanation *explanation, struct ms_wait_check check,
                                    struct ms_map *suspects)
{
    explanation->threads.items[0].wait.has_owner_ended = true;
    return ms_find_stranded(explanation, check, suspects);
}

START_TEST(an_ended_owner_counts_when_seen_twice_in_a_lasting_wait)
{
    struct ms_explanation explanation = EXPLAIN(WAITS(5, .owner = 0), WAITS(6, .owner = 5));
    const struct ms_wait *wait = &explanation.threads.items[0].wait;
    struct ms_map suspects = {0};

    ck_assert(!search_with_ended_owner(&explanation, ALL_LAST, &suspects));
    ck_assert(!wait->has_owner_ended);
    ck_assert_uint_eq(explanation.stranded.count, 0);

    ck_assert(search_with_ended_owner(&explanation, ALL_LAST, &suspects));
    ck_assert(wait->has_owner_ended);
    ck_assert_uint_eq(explanation.stranded.count, 1);
    ck_assert_int_eq(explanation.stranded.items[0], 5);

    ck_assert(!search_with_ended_owner(&explanation, ALL_LAST_BUT(5), &suspects));
    ck_assert(!wait->has_owner_ended);
    ck_assert_uint_eq(explanation.stranded.count, 0);
    ms_map_free(&suspects);
    ms_explanation_free(&explanation);
}
END_TEST

START_TEST(a_wait_with_a_timeout_is_not_stranded_by_an_ended_owner)
{
    struct ms_explanation explanation = EXPLAIN(WAITS(5, .has_timeout = true));
    struct ms_map suspects = {0};
    search_with_ended_owner(&explanation, ALL_LAST, &suspects);
    ck_assert(search_with_ended_owner(&explanation, ALL_LAST, &suspects));
    ck_assert(explanation.threads.items[0].wait.has_owner_ended);
    ck_assert_uint_eq(explanation.stranded.count, 0);
    ms_map_free(&suspects);
    ms_explanation_free(&explanation);
}
END_TEST

/* Each text lists one node's enders, as digits. @expected is like "(0 1)". */
static void assert_graph_has(const char *const *nodes, const char *expected)
{
    ms_wait_graph graph = {0};
    ms_node_cycles cycles = {0};
    ms_buffer text = {0};
    for (; *nodes; nodes++) {
        ms_vec_push(&graph, (struct ms_wait_node){0});
        for (const char *digit = *nodes; *digit; digit++)
            ms_vec_push(&ms_vec_last(&graph)->enders, (size_t)(*digit - '0'));
    }
    ms_wait_graph_mark_stuck(&graph);
    ms_wait_graph_find_cycles(&graph, &cycles);
    ms_vec_each(cycle, &cycles) {
        for (size_t i = 0; i < cycle->count; i++)
            ms_buffer_add_format(&text, "%s%zu", i ? " " : "(", cycle->items[i]);
        ms_vec_push(&text, ')');
        ms_vec_free(cycle);
    }
    ms_vec_push(&text, '\0');
    ck_assert_str_eq((char *)text.items, expected);
    ms_vec_free(&text);
    ms_vec_free(&cycles);
    ms_wait_graph_free(&graph);
}

START_TEST(a_wait_is_stuck_only_if_all_its_enders_are)
{
    assert_graph_has((const char *[]){"1", "02", "0", NULL}, "(0 1)");
    assert_graph_has((const char *[]){"1", "02", "", NULL}, "");
    assert_graph_has((const char *[]){"1", "02", "3", "", NULL}, "");
    assert_graph_has((const char *[]){"2", "2", "1", "3", "", NULL}, "(1 2)(3)");
}
END_TEST

Suite *dump_suite(void)
{
    return SUITE_OF(
        "dump", a_wait_is_stuck_only_if_all_its_enders_are,
        two_threads_that_wait_for_each_other_are_deadlocked,
        a_cycle_is_listed_in_the_order_of_its_waits, separate_cycles_are_each_listed_once,
        a_thread_that_hangs_on_a_cycle_is_not_part_of_it, chains_that_end_are_no_deadlock,
        a_wait_for_oneself_is_a_deadlock_unless_it_may_be_a_handoff,
        a_timeout_breaks_only_its_own_cycle, a_cycle_counts_only_if_every_wait_in_it_has_lasted,
        an_ended_owner_counts_when_seen_twice_in_a_lasting_wait,
        a_wait_with_a_timeout_is_not_stranded_by_an_ended_owner);
}
