#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "memspy/base/alloc.h"
#include "memspy/base/helpers.h"
#include "memspy/base/thread.h"
#include "memspy/heap/dominators.h"
#include "memspy/heap/shallow_dominators.h"
#include "memspy/target/cgroup.h"
#include "memspy/target/own_cpus.h"
#include "suites.h"

#define NODES 40

static bool has_edge[NODES][NODES];

static void reach(bool *reached, uint32_t from, uint32_t without) /* NOLINT(misc-no-recursion) */
{
    if (from == without || reached[from])
        return;
    reached[from] = true;
    for (uint32_t to = 1; to < NODES; to++) {
        if (has_edge[from][to])
            reach(reached, to, without);
    }
}

/* By the definition: of the nodes whose loss cuts it off, the one whose loss cuts off the least. */
static uint32_t slow_dominator(uint32_t node)
{
    uint32_t nearest = 0;
    size_t most = 0;
    for (uint32_t without = 1; without < NODES; without++) {
        bool reached[NODES] = {0};
        size_t count = 0;
        reach(reached, 0, without);
        for (uint32_t i = 0; i < NODES; i++)
            count += reached[i];
        if (without != node && !reached[node] && count > most) {
            nearest = without;
            most = count;
        }
    }
    return nearest;
}

static void compare_on_random_graph(unsigned seed)
{
    struct ms_space space = {0};
    struct ms_graph graph = {NODES, ms_space_new(&space, uint32_t, NODES + 1),
                             ms_space_new(&space, uint32_t, NODES * NODES),
                             ms_bits_new(&space, NODES)};
    memset(has_edge, 0, sizeof(has_edge));
    has_edge[0][1] = true;
    ms_vec_push(&graph.starts, 1);
    for (uint32_t to = 2; to < NODES; to++) {
        has_edge[to - 1 - (uint32_t)rand_r(&seed) % MS_MIN(to - 1, 4)][to] = true;
        if (rand_r(&seed) % 3 == 0)
            has_edge[1 + rand_r(&seed) % (NODES - 1)][to] = true;
        if (rand_r(&seed) % 30 == 0) {
            has_edge[0][to] = true;
            ms_bit_set(graph.is_shared, to);
        }
    }
    for (uint32_t from = 1; from < NODES; from++) {
        graph.first_edges[from + 1] = graph.first_edges[from];
        for (uint32_t to = 1; to < NODES; to++) {
            if (has_edge[from][to])
                graph.edges[graph.first_edges[from + 1]++] = to;
        }
    }
    uint32_t *shallow = ms_shallow_dominators_find(&graph, &space);
    uint32_t *deep = ms_deep_dominators_find(&graph, &space);
    ck_assert(shallow);
    for (uint32_t node = 1; node < NODES; node++) {
        ck_assert_uint_eq(deep[node], slow_dominator(node));
        ck_assert_uint_eq(shallow[node], deep[node]);
    }
    ms_space_release(shallow);
    ms_space_release(deep);
    ms_graph_free(&graph);
}

START_TEST(dominators_are_those_of_the_definition)
{
    for (unsigned seed = 0; seed < 100; seed++)
        compare_on_random_graph(seed);
}
END_TEST

/* Two lists from one start, with an edge from each node of the first to its like in the second. */
START_TEST(a_deep_graph_is_left_to_the_algorithm_that_is_never_slow)
{
    const uint32_t count = 2000;
    struct ms_space space = {0};
    struct ms_graph graph = {count, ms_space_new(&space, uint32_t, count + 1),
                             ms_space_new(&space, uint32_t, (size_t)2 * count),
                             ms_bits_new(&space, count)};
    ms_vec_push(&graph.starts, 1);
    for (uint32_t node = 1; node < count; node++) {
        uint32_t *end = &graph.first_edges[node + 1];
        *end = graph.first_edges[node];
        if (node == 1 || node % 2 == 0)
            graph.edges[(*end)++] = node + 1;
        if (node + 2 < count)
            graph.edges[(*end)++] = node + 2;
    }
    ck_assert(!ms_shallow_dominators_find(&graph, &space));
    uint32_t *dominators = ms_dominators_find(&graph, &space);
    for (uint32_t node = 4; node < count; node++)
        ck_assert_uint_eq(dominators[node], node % 2 ? 1 : node - 2);
    ms_space_release(dominators);
    ms_graph_free(&graph);
}
END_TEST

static void count_call(void *calls)
{
    ++*(int *)calls;
}

START_TEST(helpers_do_each_part_once)
{
    struct ms_helpers *helpers = ms_helpers_new(4, true);
    int calls[MS_PARTS_MAX] = {0};
    ck_assert_uint_eq(ms_helpers_threads(helpers), 4);
    for (size_t count = 0; count <= MS_PARTS_MAX; count++)
        ms_helpers_run(helpers, count_call, calls, count, sizeof(*calls));
    for (size_t i = 0; i < MS_PARTS_MAX; i++)
        ck_assert_int_eq(calls[i], MS_PARTS_MAX - i);
    ms_helpers_free(helpers);
}
END_TEST

static atomic_int spinner_stage;

static void *spin(void *unused)
{
    for (spinner_stage = 1; spinner_stage == 1;)
        continue;
    return unused;
}

START_TEST(helpers_leave_a_busy_thread_its_cpu)
{
    pthread_t spinner;
    ck_assert_int_eq(ms_thread_start(&spinner, spin, NULL), 0);
    while (!spinner_stage)
        sched_yield();
    struct ms_helpers *of_two = ms_helpers_new(2, false);
    struct ms_helpers *of_many = ms_helpers_new(100000, false);
    ck_assert_uint_eq(ms_helpers_threads(of_two), 1);
    ck_assert_uint_eq(ms_helpers_threads(of_many), MS_WORKING_THREADS_MAX);
    spinner_stage = 2;
    pthread_join(spinner, NULL);
    ms_helpers_free(of_two);
    ms_helpers_free(of_many);
}
END_TEST

START_TEST(own_cpus_are_those_of_the_affinity)
{
    cpu_set_t before;
    cpu_set_t one = {0};
    CPU_SET(sched_getcpu(), &one);
    ck_assert(sched_getaffinity(0, sizeof(before), &before) == 0 &&
              sched_setaffinity(0, sizeof(one), &one) == 0);
    ck_assert_uint_eq(ms_own_cpus(), 1);
    sched_setaffinity(0, sizeof(before), &before);
}
END_TEST

START_TEST(headroom_is_the_least_that_any_ancestor_has)
{
    static const char *const files[][2] = {
        {"pod", NULL},
        {"pod/app", NULL},
        {"pod/memory.max", "1000\n"},
        {"pod/memory.current", "900\n"},
        {"pod/memory.stat", "anon 600\ninactive_file 200\n"},
        {"pod/memory.events", "oom_kill 7\n"},
        {"pod/app/memory.events", "max 9\noom 4\noom_kill 3\noom_group_kill 0\n"},
        {"pod/app/memory.max", "max\n"},
        {"pod/app/memory.high", "5000\n"},
        {"pod/app/memory.current", "500\n"},
    };
    char mount[] = "/tmp/memspy-test-XXXXXX";
    ck_assert(mkdtemp(mount) && chdir(mount) == 0);
    for (size_t i = 0; i < MS_COUNT(files); i++) {
        FILE *file = files[i][1] ? fopen(files[i][0], "w") : NULL;
        ck_assert(file ? fputs(files[i][1], file) >= 0 && !fclose(file)
                       : !mkdir(files[i][0], 0700));
    }
    struct ms_cgroup cgroup = {.mount = mount, .path = (char[]){"/pod/app"}};
    ck_assert_uint_eq(ms_cgroup_limit(cgroup, true).room, 300);
    ck_assert_uint_eq(ms_cgroup_limit(cgroup, false).limit, 1000);
    struct ms_oom_counters before = ms_cgroup_oom_counters(cgroup);
    ck_assert_uint_eq(before.items[0].kills, 3);
    /* The pod's earlier kills are not taken for new ones once the app's counter is gone. */
    remove("pod/app/memory.events");
    struct ms_oom_counters after = ms_cgroup_oom_counters(cgroup);
    ck_assert_uint_eq(ms_oom_kills_between(&before, &after), 0);
    after.items[0].kills++;
    ck_assert_uint_eq(ms_oom_kills_between(&before, &after), 1);
    cgroup.path = (char[]){"/elsewhere"};
    ck_assert_uint_eq(ms_cgroup_limit(cgroup, true).limit, 0);
    for (size_t i = MS_COUNT(files); i-- > 0;)
        remove(files[i][0]);
    rmdir(mount);
}
END_TEST

Suite *heap_suite(void)
{
    return SUITE_OF("heap", dominators_are_those_of_the_definition,
                    a_deep_graph_is_left_to_the_algorithm_that_is_never_slow,
                    helpers_do_each_part_once, helpers_leave_a_busy_thread_its_cpu,
                    own_cpus_are_those_of_the_affinity,
                    headroom_is_the_least_that_any_ancestor_has);
}
