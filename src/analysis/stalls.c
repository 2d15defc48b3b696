#include "memspy/analysis/stalls.h"

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"

/* A thread has worked once it has run for this long, outside imports. */
#define WORKING_TIME_MIN (300 * MS_MILLISECOND)
/* A place is a usual wait after this many waits, and a thread polls once it has woken this often.
 */
#define WAITS_OF_HABIT 3
/* A thread with no sample for this long, and for three ticks, was out of Python or was not watched.
 */
#define ABSENCE_MIN MS_SECOND
/* A call is usually quick if no wait there took more than one part in this many of the patience. */
#define QUICK_SHARE 5
/* A wait is checked again for a deadlock each time that its length has doubled, or after this. */
#define RECHECK_INTERVAL_MAX (600 * MS_SECOND)

struct history {
    pid_t pid;
    ms_seen_frames levels;
    uint32_t stack; /* of @levels, or empty if its number is no longer known */
    enum ms_place_kind place_kind;
    uint64_t seen_until;

    /* Its stay at the present place. */
    uint64_t place_since;
    uint64_t ran_here;
    unsigned wake_ups;
    bool has_moved;
    bool is_judged;
    bool is_plain_sleep;
    uint64_t recheck_at; /* a date, or 0 */
    uint64_t round;      /* tells a check from the earlier ones at the same place */

    /* Its waits that were certainly for work or for time to pass. */
    unsigned rests;
    uint64_t rested_at;

    uint64_t worked;
    ms_seen_frames home; /* where it last waited for work */
    bool polls_at_home;  /* or home is a known place to wait for work */
    uint64_t left_home;  /* a date; 0 while it is there */
    uint64_t longest_away;
    uint64_t callback_since;
    uint64_t gil_since;
    bool is_gil_awaited;

    /* The stall that has been reported, and has not ended. */
    enum ms_stall_kind stall;
    uint64_t stall_since;
    size_t stall_depth; /* of the function, for one that runs */
};

static uint64_t place_of(const struct history *history)
{
    return history->levels.count ? ms_vec_last(&history->levels)->site : 0;
}

static void come_home(struct history *history, uint64_t date)
{
    if (history->left_home)
        history->longest_away =
            MS_MAX(history->longest_away, date - MS_MIN(date, history->left_home));
    history->home.count = 0;
    ms_vec_each(level, &history->levels)
        ms_vec_push(&history->home, *level);
    history->polls_at_home =
        history->wake_ups >= WAITS_OF_HABIT || history->place_kind == MS_PLACE_IDLE;
    history->left_home = 0;
}

static bool is_usual_wait(struct ms_stalls *stalls, const struct history *history)
{
    struct ms_habit habit = *ms_habit_of(&stalls->habits, place_of(history));
    return history->place_kind != MS_PLACE_REQUEST && history->place_kind != MS_PLACE_IMPORT &&
           (habit.is_idle || habit.waits >= WAITS_OF_HABIT) &&
           !ms_habits_is_in_work(&stalls->habits, &history->levels);
}

static bool is_at_rest(const struct history *history)
{
    return history->is_plain_sleep || history->place_kind == MS_PLACE_IDLE ||
           history->place_kind == MS_PLACE_QUEUE;
}

/* Notes the wait that the thread has just left, if it was one. */
static void leave_place(struct ms_stalls *stalls, struct history *history)
{
    uint64_t length = history->seen_until - MS_MIN(history->seen_until, history->place_since);
    if (!history->levels.count || history->ran_here * 2 >= length)
        return;
    struct ms_habit *habit = ms_habit_of(&stalls->habits, place_of(history));
    habit->waits++;
    habit->longest_wait = MS_MAX(habit->longest_wait, length);
    if (is_at_rest(history)) {
        history->rests++;
        history->rested_at = history->seen_until;
    }
    /* A thread is most likely to be first seen where it waits for work. */
    habit->is_idle |= !history->has_moved;
    if (history->place_kind == MS_PLACE_IDLE || is_usual_wait(stalls, history)) {
        come_home(history, history->place_since);
        history->left_home = history->seen_until;
    }
}

static void move(struct ms_stalls *stalls, struct history *history,
                 const struct ms_profile *profile, const struct ms_timed_sample *sample)
{
    ms_ids all = {0};
    ms_ids python = {0};
    ms_seen_frames next = {0};
    ms_stack_frames(&profile->stacks, sample->stack, &all);
    ms_vec_each(frame, &all) {
        if (profile->frames.items[*frame].kind == MS_FRAME_PYTHON)
            ms_vec_push(&python, *frame);
    }
    ms_vec_each(level, &history->levels)
        ms_vec_push(&next, *level);
    ms_habits_move(&stalls->habits, &next, profile, &python, sample->date);
    bool has_moved = (next.count ? ms_vec_last(&next)->site : 0) != place_of(history);
    if (has_moved) {
        leave_place(stalls, history);
        history->has_moved |= history->levels.count && history->place_kind != MS_PLACE_IMPORT;
        history->place_since = sample->date;
        history->ran_here = history->wake_ups = 0;
        history->is_judged = history->is_plain_sleep = false;
        history->recheck_at = history->round = 0;
        history->place_kind = ms_place_kind_of(profile, &python);
    }
    ms_vec_free(&history->levels);
    history->levels = next;
    history->stack = sample->stack;
    ms_vec_free(&all);
    ms_vec_free(&python);
}

/* Returns how many frames reach down to the user's innermost function, or to the last of all. */
static size_t own_depth(const ms_seen_frames *levels)
{
    size_t depth = levels->count;
    while (depth && !levels->items[depth - 1].is_own_code)
        depth--;
    return depth ?: levels->count;
}

/* Whether the user's innermost function is one that the thread was in before its wait began. */
static bool waits_in_loop_function(const struct history *history)
{
    return history->levels.items[own_depth(&history->levels) - 1].since < history->place_since;
}

/* Whether the thread is elsewhere in the loop in which it waits for work, and not past that loop.
 */
static bool is_away_from_home(struct ms_stalls *stalls, const struct history *history)
{
    const ms_seen_frames *home = &history->home;
    const ms_seen_frames *here = &history->levels;
    size_t common = MS_MIN(home->count, here->count);
    size_t i = 0;
    while (i < common && home->items[i].site == here->items[i].site)
        i++;
    if (i < common && home->items[i].call == here->items[i].call)
        return ms_habit_of(&stalls->habits, home->items[i].site)->entries >= WAITS_OF_HABIT ||
               (history->polls_at_home && i + 1 >= own_depth(home));
    /* One line does both, as in handle(queue.get()). */
    return i && ms_habit_of(&stalls->habits, ms_vec_last(home)->site)->waits >= WAITS_OF_HABIT;
}

/* Whether the call has always been quick, and the thread has another place in which to be idle. */
static bool is_overdue(struct ms_stalls *stalls, const struct history *history)
{
    const struct ms_habit *habit = ms_habit_of(&stalls->habits, place_of(history));
    bool rests_elsewhere = history->rests >= WAITS_OF_HABIT &&
                           history->rested_at + stalls->patience >= history->place_since;
    return !is_at_rest(history) && history->place_kind != MS_PLACE_PRIMITIVE &&
           habit->waits >= WAITS_OF_HABIT &&
           habit->longest_wait * QUICK_SHARE <= stalls->patience &&
           (rests_elsewhere || history->place_kind == MS_PLACE_CHILD);
}

static bool is_stuck(struct ms_stalls *stalls, const struct history *history)
{
    struct ms_habit habit = *ms_habit_of(&stalls->habits, place_of(history));
    bool polls = history->wake_ups >= WAITS_OF_HABIT;
    bool is_primitive =
        history->place_kind == MS_PLACE_PRIMITIVE || history->place_kind == MS_PLACE_CHILD;
    if (history->place_kind == MS_PLACE_REQUEST)
        return true;
    /* Some loops poll for work in the same call that does it. */
    if (history->has_moved && ms_habits_is_in_work(&stalls->habits, &history->levels))
        return !(habit.waits >= WAITS_OF_HABIT && (polls || is_at_rest(history)));
    if (!polls && is_overdue(stalls, history))
        return true;
    if (is_usual_wait(stalls, history) || habit.longest_wait >= stalls->patience ||
        history->place_kind == MS_PLACE_QUEUE)
        return false;
    /* A program that has finished its loop waits for its threads, or to be told to end. */
    if (is_away_from_home(stalls, history))
        return !history->is_plain_sleep && !(is_primitive && waits_in_loop_function(history));
    return !is_primitive && !polls && history->has_moved && history->worked >= WORKING_TIME_MIN &&
           !(history->is_plain_sleep && waits_in_loop_function(history));
}

static void plan_recheck(struct history *history)
{
    uint64_t length = history->seen_until - history->place_since;
    history->recheck_at =
        history->is_plain_sleep ? 0 : history->seen_until + MS_MIN(length, RECHECK_INTERVAL_MAX);
}

static enum ms_stall_kind judge_wait(struct ms_stalls *stalls, struct history *history)
{
    if (history->place_kind == MS_PLACE_IDLE)
        return MS_STALL_NONE;
    plan_recheck(history);
    if (is_stuck(stalls, history))
        return MS_STALL_WAIT;
    ms_habit_of(&stalls->habits, place_of(history))->is_idle = true;
    return MS_STALL_IF_HUNG;
}

/* A deadlock can form long after one of its waits began. */
static struct ms_stall_news recheck(struct history *history)
{
    history->round += history->seen_until - history->place_since < 2 * RECHECK_INTERVAL_MAX;
    plan_recheck(history);
    return (struct ms_stall_news){.kind = MS_STALL_IF_HUNG,
                                  .since = history->place_since,
                                  .until = history->seen_until,
                                  .place = ms_hash_pair(place_of(history), history->round)};
}

/*
 * Returns the depth of the innermost function of the user's that the thread has not left for the
 * whole of the patience, since it last waited for work; or of the innermost function of all. 0 if
 * there is none. A thread that has had long tasks before is expected to have them.
 */
static size_t find_endless_call(const struct ms_stalls *stalls, const struct history *history)
{
    if (!history->left_home || history->longest_away >= stalls->patience ||
        history->seen_until < history->left_home + stalls->patience)
        return 0;
    for (size_t depth = history->levels.count; depth > 0; depth--) {
        const struct ms_seen_frame *level = &history->levels.items[depth - 1];
        if (level->since + stalls->patience <= history->seen_until &&
            level->since + MS_SECOND >= history->left_home &&
            level->since > history->levels.items[0].since &&
            (level->is_own_code || depth == history->levels.count))
            return depth;
    }
    return 0;
}

static struct ms_stall_news begin_stall(struct history *history, enum ms_stall_kind kind,
                                        uint64_t since)
{
    history->stall = kind == MS_STALL_IF_HUNG ? MS_STALL_WAIT : kind;
    history->stall_since = since;
    return (struct ms_stall_news){
        .kind = kind,
        .since = since,
        .until = history->seen_until,
        .place = kind == MS_STALL_RUNNING ? history->levels.items[history->stall_depth - 1].call
                                          : place_of(history)};
}

static struct ms_stall_news judge(struct ms_stalls *stalls, struct history *history)
{
    uint64_t start = history->seen_until - MS_MIN(history->seen_until, stalls->patience);
    if (history->callback_since && history->callback_since <= start)
        return begin_stall(history, MS_STALL_LOOP, history->callback_since);
    if (history->gil_since && history->gil_since <= start && history->is_gil_awaited)
        return begin_stall(history, MS_STALL_GIL, history->gil_since);
    /* Those two say more, but are seen from a tick later than the stay that they are part of. */
    if (history->callback_since || history->is_gil_awaited)
        return (struct ms_stall_news){0};
    bool waits = history->ran_here * 2 < history->seen_until - history->place_since;
    if (waits && history->place_since <= start && !history->is_judged) {
        history->is_judged = true;
        return begin_stall(history, judge_wait(stalls, history), history->place_since);
    }
    /* A wait that is about to be judged as one has been in its function a little longer. */
    if ((waits && history->place_since <= start + stalls->patience / 2) ||
        history->place_kind == MS_PLACE_IDLE || (waits && is_usual_wait(stalls, history)))
        return (struct ms_stall_news){0};
    history->stall_depth = find_endless_call(stalls, history);
    return history->stall_depth ? begin_stall(history, MS_STALL_RUNNING,
                                              history->levels.items[history->stall_depth - 1].since)
                                : (struct ms_stall_news){0};
}

static bool goes_on(const struct history *history)
{
    switch (history->stall) {
    case MS_STALL_LOOP:
        return history->callback_since == history->stall_since;
    case MS_STALL_GIL:
        return history->gil_since == history->stall_since;
    case MS_STALL_RUNNING:
        return history->stall_depth <= history->levels.count &&
               history->levels.items[history->stall_depth - 1].since == history->stall_since;
    default:
        return history->place_since == history->stall_since;
    }
}

static void note_pauses(struct history *history, const struct ms_timed_sample *sample)
{
    bool is_same_hold = sample->state & MS_STATE_SAME_GIL_HOLD;
    history->callback_since =
        sample->state & MS_STATE_SAME_CALLBACK ? history->callback_since ?: sample->date : 0;
    history->gil_since = is_same_hold ? history->gil_since ?: sample->date : 0;
    history->is_gil_awaited =
        is_same_hold && (history->is_gil_awaited || sample->state & MS_STATE_GIL_AWAITED);
}

struct ms_stall_news ms_stalls_add(struct ms_stalls *stalls, const struct ms_profile *profile,
                                   const struct ms_timed_sample *sample)
{
    const struct ms_thread *thread = &profile->threads.items[sample->thread];
    if (!thread->tid || thread->tid >= MS_FIRST_TASK_ID)
        return (struct ms_stall_news){0};
    struct ms_map_entry *entry = ms_map_put(&stalls->threads, thread->serial);
    struct history *history = entry->pointer = entry->pointer ?: ms_alloc(sizeof(*history));
    if (!sample->weight)
        return (struct ms_stall_news){0};

    /* A stall that was reported is not news again after a gap, as for another command's dump. */
    uint64_t seen_until = history->seen_until;
    if (!history->stall && sample->date > seen_until + MS_MAX(ABSENCE_MIN, 3 * sample->weight))
        history->levels.count = history->stack = history->callback_since = history->gil_since = 0;
    if (sample->stack != history->stack)
        move(stalls, history, profile, sample);
    history->seen_until = MS_MAX(seen_until, sample->date + sample->weight);
    history->wake_ups += sample->state & MS_STATE_NEW_SLEEP && history->place_since != sample->date;
    history->pid = profile->processes.items[thread->process].pid;
    history->is_plain_sleep |= (sample->state & MS_STATE_PLAIN_SLEEP) != 0;
    note_pauses(history, sample);
    if (sample->state & MS_STATE_ACTIVE) {
        history->ran_here += sample->weight;
        if (history->place_kind != MS_PLACE_IMPORT) {
            history->worked += sample->weight;
            ms_habits_add_running(&stalls->habits, &history->levels, sample->weight);
        }
    }
    if (history->stall && !goes_on(history)) {
        history->stall = MS_STALL_NONE;
        return (struct ms_stall_news){
            .kind = MS_STALL_OVER, .since = history->stall_since, .until = seen_until};
    }
    if (history->recheck_at && history->seen_until >= history->recheck_at)
        return recheck(history);
    return history->stall || !history->levels.count ? (struct ms_stall_news){0}
                                                    : judge(stalls, history);
}

void ms_stalls_note_death(struct ms_stalls *stalls, const struct ms_profiled_process *child,
                          uint64_t date)
{
    ms_map_each(entry, &stalls->threads) {
        struct history *history = entry->pointer;
        if (history->pid != child->parent || !history->recheck_at)
            continue;
        history->recheck_at = MS_MIN(history->recheck_at, date + stalls->patience);
        history->round = child->serial << 32;
    }
}

void ms_stalls_forget_stacks(struct ms_stalls *stalls)
{
    ms_map_each(entry, &stalls->threads)
        ((struct history *)entry->pointer)->stack = MS_EMPTY_STACK;
}

void ms_stalls_forget_threads(struct ms_stalls *stalls, uint64_t date)
{
    struct ms_map kept = {0};
    ms_map_each(entry, &stalls->threads) {
        struct history *history = entry->pointer;
        if (history->seen_until >= date) {
            ms_map_put(&kept, entry->key)->pointer = history;
        } else {
            ms_vec_free(&history->levels);
            ms_vec_free(&history->home);
            free(history);
        }
    }
    ms_map_free(&stalls->threads);
    stalls->threads = kept;
}

void ms_stalls_free(struct ms_stalls *stalls)
{
    ms_stalls_forget_threads(stalls, MS_NEVER);
    ms_map_free(&stalls->threads);
    ms_habits_free(&stalls->habits);
}
