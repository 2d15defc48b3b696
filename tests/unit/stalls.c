#include "memspy/analysis/stalls.h"

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"
#include "memspy/sample/stats.h"
#include "suites.h"

#define TICK (10 * MS_MILLISECOND)
#define PATIENCE_TICKS 100

struct story {
    struct ms_profile profile;
    struct ms_stalls stalls;
    uint64_t date;
    enum ms_stall_kind first_news;
};

/* The thread is in @function, which "main" has called, for @ticks samples. */
static void stay(struct story *story, const char *function, unsigned state, unsigned ticks)
{
    uint32_t stack = MS_EMPTY_STACK;
    const char *functions[] = {"main", function};
    for (size_t i = 0; i < MS_COUNT(functions); i++) {
        struct ms_frame frame = {
            .kind = MS_FRAME_PYTHON, .function = functions[i], .file = "/srv/a.py", .line = 1};
        stack =
            ms_stack_push(&story->profile.stacks, stack, ms_profile_frame(&story->profile, frame));
    }
    for (; ticks--; story->date += TICK) {
        struct ms_timed_sample sample = {
            .date = story->date, .weight = TICK, .stack = stack, .state = state | MS_STATE_PYTHON};
        enum ms_stall_kind news = ms_stalls_add(&story->stalls, &story->profile, &sample).kind;
        story->first_news = story->first_news ?: news;
    }
}

/* Returns what is said first of a thread that works, and then stays in one call with @marks. */
static enum ms_stall_kind first_news(unsigned state, unsigned marks)
{
    struct story story = {.stalls = {.patience = PATIENCE_TICKS * TICK}, .date = 10 * MS_SECOND};
    ms_vec_push(&story.profile.processes, (struct ms_profiled_process){.pid = 100});
    ms_profile_thread(&story.profile, (struct ms_thread){.serial = 1, .tid = 100});
    stay(&story, "work", MS_STATE_ACTIVE, PATIENCE_TICKS / 2);
    stay(&story, "stuck", state, 1);
    stay(&story, "stuck", state | marks, 2 * PATIENCE_TICKS);
    ms_stalls_free(&story.stalls);
    ms_profile_free(&story.profile);
    return story.first_news;
}

START_TEST(a_wait_is_named_by_what_it_holds_up)
{
    ck_assert_int_eq(first_news(0, 0), MS_STALL_WAIT);
    ck_assert_int_eq(first_news(MS_STATE_IN_CALLBACK, MS_STATE_SAME_CALLBACK), MS_STALL_LOOP);
    ck_assert_int_eq(first_news(MS_STATE_HAS_GIL, MS_STATE_SAME_GIL_HOLD | MS_STATE_GIL_AWAITED),
                     MS_STALL_GIL);
    ck_assert_int_eq(first_news(MS_STATE_HAS_GIL, MS_STATE_SAME_GIL_HOLD), MS_STALL_WAIT);
}
END_TEST

Suite *stalls_suite(void)
{
    return SUITE_OF("stalls", a_wait_is_named_by_what_it_holds_up);
}
