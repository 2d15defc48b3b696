#include "memspy/memory/hunt.h"

#include <math.h>

#include "memspy/base/clock.h"
#include "memspy/memory/birth.h"
#include "memspy/memory/posts.h"
#include "memspy/memory/rigs.h"
#include "memspy/memory/vigil.h"

/* Of the overhead that is allowed. The rest is for samples of time, and for errors in the costs. */
#define BUDGET_SHARE 0.62
/* With breakpoints off for more of the time than this, the verdict says so. */
#define OFF_SHARE_TO_REPORT 0.3
#define LOOK_INTERVAL (10 * MS_MILLISECOND)
#define SURVEY_INTERVAL MS_MILLISECOND
#define REVIEW_INTERVAL (40 * MS_MILLISECOND)
#define FADING 0.8
#define UTILIZATION_MIN 1e-5
/* A thread that no turn has found running gets a new stream anyway. */
#define STALE_TURN (50 * MS_MILLISECOND)
#define TURN_INTERVAL_MIN (700 * MS_MICROSECOND)
#define RETRY_TIME (200 * MS_MICROSECOND)
/* A debt is paid back over about this many turns. */
#define DEBT_SPREAD 8
#define LOOKS_PER_TURN_MAX 8
/* Below this, a timer of memspy's would rarely find a thread running. */
#define TIMER_UTILIZATION_MIN 0.15
/* The thread's clock also counts its way out of the stop. */
#define CLOCK_DELAY_MIN (30 * MS_MICROSECOND)
#define CLOCK_DELAY_WHEN_BUSY (100 * MS_MICROSECOND)
#define RELUCTANCE_GAIN 1.2
#define RELUCTANCE_LOSS 0.98
#define RELUCTANCE_MAX 1000
/* A stop that memspy is awake for costs the thread less than half. */
#define ATTENDANCE_TIME (100 * MS_MICROSECOND)
#define STOPS_IN_A_ROW_MAX 16

double ms_kit_lot(struct ms_kit *kit)
{
    return ((double)(ms_hash_pair(kit->random++, 0) >> 12) + 0.5) * 0x1p-52;
}

uint64_t ms_hunt_word(const struct ms_hunt *hunt, uint64_t address)
{
    uint64_t word;
    return ms_peek(ms_hunt_reader(hunt), address, &word, sizeof(word)) ? word : 0;
}

struct ms_hunt *ms_hunt_create(struct ms_kit *kit, struct ms_subject *subject,
                               struct ms_account *account)
{
    struct ms_hunt *hunt = ms_alloc(sizeof(*hunt));
    hunt->kit = kit;
    hunt->subject = subject;
    hunt->account = account;
    hunt->budget.share = hunt->overhead.duty.share =
        kit->visitor->options->max_overhead * BUDGET_SHARE;
    hunt->budget.time = hunt->pace.reviewed_at = ms_now();
    hunt->pace.cpu_time = ms_process_cpu_time(&subject->process);
    hunt->pace.reluctance = 1;
    ms_streams_init(&hunt->streams);
    return hunt;
}

void ms_hunt_destroy(struct ms_hunt *hunt)
{
    ms_vigils_end(hunt);
    ms_rigs_remove(hunt);
    ms_meter_close(&hunt->overhead.meter);
    ms_account_close(hunt->account);
    ms_vec_each(block, &hunt->for_roster)
        ms_birth_release(block->birth);
    ms_vec_free(&hunt->for_roster);
    ms_sites_free(&hunt->sites);
    free(hunt);
}

static bool has_windows(const struct ms_hunt *hunt)
{
    return hunt->streams.crowded_chance > 0 && !hunt->is_resting;
}

static bool turns_by_clock(const struct ms_hunt *hunt)
{
    return has_windows(hunt) && hunt->streams.utilization < TIMER_UTILIZATION_MIN;
}

/* The time between two turns that the budget pays for. */
static double turn_interval(const struct ms_hunt *hunt)
{
    const struct ms_pace *pace = &hunt->pace;
    double cost =
        pace->turns >= 1 ? pace->cost / pace->turns : 4 * ms_seconds(hunt->kit->costs.stop);
    return MS_MAX(cost / hunt->budget.share, ms_seconds(TURN_INTERVAL_MIN * hunt->kit->crowding));
}

static void review(struct ms_hunt *hunt, uint64_t now)
{
    struct ms_pace *pace = &hunt->pace;
    uint64_t cpu_time = MS_MAX(ms_process_cpu_time(&hunt->subject->process), pace->cpu_time);
    double used = ms_seconds(cpu_time - pace->cpu_time);
    /* A process that sleeps for long is judged by its last stretches of work. */
    double fading = used > 0 ? FADING : 1;
    uint64_t spent = hunt->budget.spent - pace->spent;
    pace->seconds = pace->seconds * fading + ms_seconds(now - pace->reviewed_at);
    pace->busy_seconds = pace->busy_seconds * fading + used;
    hunt->streams.utilization = MS_MAX(pace->busy_seconds / pace->seconds, UTILIZATION_MIN);
    if (has_windows(hunt)) {
        pace->turns = pace->turns * fading + pace->new_turns;
        pace->turned_seconds = pace->turned_seconds * fading + used;
        pace->cost = pace->cost * fading + ms_seconds(spent);
    }
    pace->cpu_per_turn = pace->turns >= 1 ? pace->turned_seconds / pace->turns
                                          : turn_interval(hunt) * hunt->streams.utilization;
    pace->spent = hunt->budget.spent;
    pace->new_turns = 0;
    pace->cpu_time = cpu_time;
    pace->reviewed_at = now;

    /* On one CPU, all that memspy does is taken from the target. About half has been paid for. */
    uint64_t own_time = ms_clock_read(CLOCK_PROCESS_CPUTIME_ID);
    if (pace->own_time && ms_process_shares_only_cpu(&hunt->subject->process))
        ms_budget_spend(&hunt->budget,
                        MS_MIN((own_time - pace->own_time) / hunt->kit->crowding / 2, spent));
    pace->own_time = own_time;

    ms_streams_review(&hunt->streams, &hunt->survey);
    ms_sites_review(&hunt->sites, now);
    const struct ms_python *python = &hunt->subject->python;
    if (python->states.interpreters.count > 1 && ms_has(python->runtime.layout.interpreter_gil))
        hunt->blind_spots |= MS_BLIND_SUBINTERPRETERS;
}

/*
 * The delay has no memory, so setting it anew at any time keeps the turns spread evenly. They
 * thin out if the budget runs dry, or the end of each stretch of work would never be sampled.
 */
static void set_clock(struct ms_hunt *hunt, struct ms_rig *rig, uint64_t least)
{
    struct ms_pace *pace = &hunt->pace;
    if (rig->posts[MS_ROVING_POST].state == MS_POST_PICKING)
        return;
    if (!turns_by_clock(hunt) || hunt->budget.balance < 0) {
        ms_alarm_switch(&rig->clock, false);
        return;
    }
    double mean = turn_interval(hunt) * hunt->streams.utilization * pace->reluctance;
    ms_alarm_set_delay(&rig->clock,
                       least + (uint64_t)(-log(ms_kit_lot(hunt->kit)) * mean * MS_SECOND));
}

static void rest_if_needed(struct ms_hunt *hunt)
{
    bool must_rest = ms_budget_is_exhausted(&hunt->budget) || hunt->survey.is_ending ||
                     hunt->overhead.duty.is_off;
    if (must_rest && !hunt->is_resting) {
        ms_vigils_end(hunt);
        ms_rigs_release(hunt);
    }
    hunt->is_resting = must_rest || (hunt->is_resting && hunt->budget.balance < 0);
}

static void review_overhead(struct ms_hunt *hunt, uint64_t now)
{
    ms_overhead_review(&hunt->overhead, hunt->subject, &hunt->kit->costs,
                       (struct ms_overhead_input){.now = now,
                                                  .lately = ms_rigs_lately(hunt, now),
                                                  .stop_cost = hunt->budget.spent,
                                                  .switch_cost = hunt->switch_cost,
                                                  .utilization = hunt->streams.utilization});
    hunt->budget.share = hunt->overhead.stop_share;
    if (hunt->overhead.duty.off_share > OFF_SHARE_TO_REPORT)
        hunt->blind_spots |= MS_BLIND_BURSTS;
}

static void look(struct ms_hunt *hunt, uint64_t now)
{
    bool was_surveyed = hunt->survey.is_done;
    uint64_t last_look = hunt->looked_at;
    hunt->looked_at = now;
    ms_account_visit(hunt->account, &hunt->for_roster, hunt->blind_spots, &hunt->survey);
    if (!hunt->survey.is_done)
        return;
    if (!was_surveyed || now - hunt->pace.reviewed_at >= REVIEW_INTERVAL)
        review(hunt, now);
    if (!hunt->overhead.duty.is_off)
        ms_rigs_update(hunt, now);
    review_overhead(hunt, now);
    rest_if_needed(hunt);
    /* Even events that are off make each context switch slower. */
    if (hunt->overhead.duty.is_off)
        ms_rigs_remove(hunt);
    ms_vec_each(each, &hunt->rigs) {
        struct ms_rig *rig = *each;
        if (!rig->is_held)
            continue;
        bool is_stale = !has_windows(hunt) || now - MS_MIN(now, rig->turned_at) >= STALE_TURN;
        ms_posts_tend(hunt, rig, is_stale && rig->stirred_at > last_look);
        if (rig->clock.is_on != turns_by_clock(hunt))
            set_clock(hunt, rig, CLOCK_DELAY_MIN);
    }
}

static struct ms_rig *find_runner(struct ms_hunt *hunt, uint64_t now)
{
    size_t first = (size_t)(ms_kit_lot(hunt->kit) * (double)hunt->rigs.count);
    for (size_t i = 0, looks = 0; i < hunt->rigs.count && looks < LOOKS_PER_TURN_MAX; i++) {
        struct ms_rig *rig = hunt->rigs.items[(first + i) % hunt->rigs.count];
        struct ms_watched_thread *thread = ms_rig_thread(hunt, rig);
        struct ms_task_view view;
        if (!thread || !rig->is_held || now - rig->stirred_at > STALE_TURN)
            continue;
        looks++;
        ms_task_look(&thread->task, &view);
        if (view.state == MS_TASK_RUNNING) {
            rig->is_running = true;
            return rig;
        }
    }
    return NULL;
}

static bool attend(struct ms_hunt *hunt, struct ms_rig *rig, struct ms_stop *ret)
{
    return ms_tracer_await_alarm(hunt->kit->visitor->tracer, rig->tid,
                                 ms_now() + ATTENDANCE_TIME + hunt->kit->costs.stop, ret);
}

static void turn_by_timer(struct ms_hunt *hunt, uint64_t now)
{
    struct ms_stop stop;
    struct ms_rig *rig = ms_budget_is_overdrawn(&hunt->budget) ? NULL : find_runner(hunt, now);
    if (rig && ms_posts_turn(hunt, rig, NULL) && attend(hunt, rig, &stop))
        ms_hunt_serve(hunt, rig, stop, true);
    /* The wait must not depend on the stream, or a post's share of time would not be its chance. */
    double interval = turn_interval(hunt) * (rig ? 1 : hunt->streams.utilization);
    double lot = 0.25 + 1.5 * ms_kit_lot(hunt->kit);
    hunt->pace.next_turn = ms_now() + MS_MAX((uint64_t)(interval * lot * MS_SECOND), RETRY_TIME) +
                           ms_budget_wait(&hunt->budget) / DEBT_SPREAD;
}

uint64_t ms_hunt_act(struct ms_hunt *hunt, uint64_t now)
{
    ms_budget_accrue(&hunt->budget, now);
    if (now - hunt->looked_at >= (hunt->survey.is_done ? LOOK_INTERVAL : SURVEY_INTERVAL))
        look(hunt, now);
    ms_vigils_tend(hunt, now);
    uint64_t due = hunt->looked_at + (hunt->survey.is_done ? LOOK_INTERVAL : SURVEY_INTERVAL);
    if (!has_windows(hunt) || turns_by_clock(hunt))
        return due;
    if (now >= hunt->pace.next_turn)
        turn_by_timer(hunt, now);
    return MS_MIN(due, hunt->pace.next_turn);
}

static bool answer(struct ms_hunt *hunt, struct ms_rig *rig, const struct ms_stop *stop)
{
    for (size_t i = 0; i < MS_POST_COUNT; i++) {
        if (stop->alarm == rig->posts[i].alarm.fd)
            return ms_post_rang(hunt, rig, &rig->posts[i], stop) || ms_vigils_are_fresh(hunt);
    }
    for (size_t i = 0; i < MS_VIGIL_COUNT; i++) {
        if (stop->alarm == rig->vigils[i].fd)
            return ms_vigil_rang(hunt, rig, i, stop);
    }
    return rig->clock.is_on && ms_posts_clock_rang(hunt, rig, stop);
}

/* Returns whether another stop is likely at once. */
static bool serve_one(struct ms_hunt *hunt, struct ms_rig *rig, const struct ms_stop *stop,
                      bool was_awaited)
{
    struct ms_visitor *visitor = hunt->kit->visitor;
    const struct ms_costs *costs = &hunt->kit->costs;
    uint64_t start = ms_now();
    ms_budget_accrue(&hunt->budget, start);
    ms_budget_spend(&hunt->budget, costs->stop + (was_awaited ? 0 : costs->wake));
    bool goes_on = rig->is_held && answer(hunt, rig, stop);
    if (rig->is_held)
        set_clock(hunt, rig, goes_on ? CLOCK_DELAY_WHEN_BUSY : CLOCK_DELAY_MIN);

    struct ms_watched_thread *thread = ms_rig_thread(hunt, rig);
    if (thread)
        ms_run_history_note_stop(&thread->run_history, false);
    goes_on &= !thread || thread->pending.request != MS_STOP_BY_INTERRUPT;
    hunt->resumed_at = ms_now();
    ms_budget_spend(&hunt->budget, hunt->resumed_at - start);
    ms_tracer_resume(visitor->tracer, stop);
    return goes_on;
}

void ms_hunt_serve(struct ms_hunt *hunt, struct ms_rig *rig, struct ms_stop stop, bool was_awaited)
{
    bool is_turn = stop.alarm == rig->clock.fd && turns_by_clock(hunt);
    for (size_t stops = 1; serve_one(hunt, rig, &stop, was_awaited || stops > 1); stops++) {
        if (stops == STOPS_IN_A_ROW_MAX || !attend(hunt, rig, &stop))
            break;
        ms_costs_note_round_trip(&hunt->kit->costs, ms_now() - hunt->resumed_at);
    }
    ms_vigils_spread(hunt);
    ms_birth_decode(hunt, rig);

    double *reluctance = &hunt->pace.reluctance;
    if (is_turn)
        *reluctance *= hunt->budget.balance < 0 ? RELUCTANCE_GAIN : RELUCTANCE_LOSS;
    *reluctance = MS_MIN(MS_MAX(*reluctance, 1), RELUCTANCE_MAX);
}

void ms_hunt_note_stop(struct ms_hunt *hunt)
{
    ms_budget_accrue(&hunt->budget, ms_now());
    ms_budget_spend(&hunt->budget, hunt->kit->costs.stop + hunt->kit->costs.wake);
    rest_if_needed(hunt);
}
