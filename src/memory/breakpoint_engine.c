#include "memspy/memory/breakpoint_engine.h"

#include <math.h>

#include "memspy/base/clock.h"
#include "memspy/memory/birth.h"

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

static struct ms_breakpoint_engine *engine_of(struct ms_hunt *hunt)
{
    return (struct ms_breakpoint_engine *)hunt;
}

/* The vigils of a thread that is not held go on counting hits, but send no signal. */
static void set_held(struct ms_hunt *hunt, struct ms_rig *traced, bool is_held)
{
    struct ms_probed_thread *probed = ms_probed_thread_of(traced);
    if (!is_held)
        ms_posts_withdraw(&engine_of(hunt)->posts, probed);
    for (size_t i = 0; i < MS_VIGIL_COUNT; i++)
        ms_perf_event_mute(&probed->vigils[i], !is_held);
}

static struct ms_rig *open_thread(struct ms_hunt *hunt, pid_t tid, int signal, struct ms_error *err)
{
    struct ms_probed_thread *probed = ms_probed_thread_open(tid, signal, err);
    if (!probed)
        return NULL;
    set_held(hunt, &probed->traced, false);
    ms_vigils_join(&engine_of(hunt)->vigils, probed);
    return &probed->traced;
}

static void close_thread(struct ms_hunt *hunt, struct ms_rig *traced)
{
    ms_vigils_leave(&engine_of(hunt)->vigils, ms_probed_thread_of(traced));
    ms_probed_thread_close(ms_probed_thread_of(traced));
}

struct ms_breakpoint_engine *
ms_engine_create(struct ms_kit *kit, struct ms_sampled_process *sampled, struct ms_account *account)
{
    static const struct ms_rig_ops ops = {.open = open_thread,
                                          .close = close_thread,
                                          .set_held = set_held,
                                          .switch_cost = ms_probed_thread_switch_cost};
    struct ms_breakpoint_engine *engine = ms_alloc(sizeof(*engine));
    struct ms_hunt *hunt = &engine->hunt;
    ms_hunt_init(hunt, kit, sampled, account,
                 kit->tick_context->options->max_overhead * BUDGET_SHARE);
    hunt->rig_ops = &ops;
    engine->overhead.duty.share = hunt->budget.share;
    engine->pace = (struct ms_pace){.reviewed_at = hunt->budget.time,
                                    .cpu_time = ms_process_cpu_time(&sampled->process),
                                    .reluctance = 1};
    ms_streams_init(&engine->streams);
    engine->vigils =
        (struct ms_vigils){.hunt = hunt, .sites = &engine->sites, .streams = &engine->streams};
    engine->catcher =
        (struct ms_catcher){.hunt = hunt, .sites = &engine->sites, .vigils = &engine->vigils};
    engine->posts =
        (struct ms_posts){.hunt = hunt, .streams = &engine->streams, .catcher = &engine->catcher};
    return engine;
}

void ms_engine_destroy(struct ms_breakpoint_engine *engine)
{
    ms_vigils_end(&engine->vigils);
    ms_rigs_remove(&engine->hunt);
    ms_meter_close(&engine->overhead.meter);
    ms_hunt_deinit(&engine->hunt);
    ms_sites_free(&engine->sites);
    free(engine);
}

static bool has_windows(const struct ms_breakpoint_engine *engine)
{
    return engine->streams.crowded_chance > 0 && !engine->hunt.is_resting;
}

static bool turns_by_clock(const struct ms_breakpoint_engine *engine)
{
    return has_windows(engine) && engine->streams.utilization < TIMER_UTILIZATION_MIN;
}

/* The time between two turns that the budget pays for. */
static double turn_interval(const struct ms_breakpoint_engine *engine)
{
    const struct ms_pace *pace = &engine->pace;
    double cost =
        pace->turns >= 1 ? pace->cost / pace->turns : 4 * ms_seconds(engine->hunt.kit->costs.stop);
    return MS_MAX(cost / engine->hunt.budget.share,
                  ms_seconds(TURN_INTERVAL_MIN * engine->hunt.kit->crowding));
}

static void review(struct ms_breakpoint_engine *engine, uint64_t now)
{
    struct ms_pace *pace = &engine->pace;
    uint64_t cpu_time = MS_MAX(ms_process_cpu_time(&engine->hunt.sampled->process), pace->cpu_time);
    double used = ms_seconds(cpu_time - pace->cpu_time);
    /* A process that sleeps for long is judged by its last stretches of work. */
    double fading = used > 0 ? FADING : 1;
    uint64_t spent = engine->hunt.budget.spent - pace->spent;
    pace->seconds = pace->seconds * fading + ms_seconds(now - pace->reviewed_at);
    pace->busy_seconds = pace->busy_seconds * fading + used;
    engine->streams.utilization = MS_MAX(pace->busy_seconds / pace->seconds, UTILIZATION_MIN);
    if (has_windows(engine)) {
        pace->turns = pace->turns * fading + engine->posts.new_turns;
        pace->turned_seconds = pace->turned_seconds * fading + used;
        pace->cost = pace->cost * fading + ms_seconds(spent);
    }
    engine->posts.cpu_per_turn = pace->turns >= 1
                                     ? pace->turned_seconds / pace->turns
                                     : turn_interval(engine) * engine->streams.utilization;
    pace->spent = engine->hunt.budget.spent;
    engine->posts.new_turns = 0;
    pace->cpu_time = cpu_time;
    pace->reviewed_at = now;

    /* On one CPU, all that memspy does is taken from the target. About half has been paid for. */
    uint64_t own_time = ms_clock_read(CLOCK_PROCESS_CPUTIME_ID);
    if (pace->own_time && ms_process_shares_only_cpu(&engine->hunt.sampled->process))
        ms_budget_spend(
            &engine->hunt.budget,
            MS_MIN((own_time - pace->own_time) / engine->hunt.kit->crowding / 2, spent));
    pace->own_time = own_time;

    ms_streams_review(&engine->streams, &engine->hunt.survey);
    ms_sites_review(&engine->sites, now);
    const struct ms_python *python = &engine->hunt.sampled->python;
    if (python->states.interpreters.count > 1 && ms_has(python->runtime.layout.interpreter_gil))
        engine->hunt.blind_spots |= MS_BLIND_SUBINTERPRETERS;
}

/*
 * The delay has no memory, so setting it anew at any time keeps the turns spread evenly. They
 * thin out if the budget runs dry, or the end of each stretch of work would never be sampled.
 */
static void set_clock(struct ms_breakpoint_engine *engine, struct ms_probed_thread *probed,
                      uint64_t least)
{
    struct ms_pace *pace = &engine->pace;
    if (probed->posts[MS_ROVING_POST].state == MS_POST_PICKING)
        return;
    if (!turns_by_clock(engine) || engine->hunt.budget.balance < 0) {
        ms_perf_event_switch(&probed->clock, false);
        return;
    }
    double mean = turn_interval(engine) * engine->streams.utilization * pace->reluctance;
    ms_perf_event_set_delay(
        &probed->clock, least + (uint64_t)(-log(ms_kit_lot(engine->hunt.kit)) * mean * MS_SECOND));
}

static void rest_if_needed(struct ms_breakpoint_engine *engine)
{
    bool must_rest = ms_budget_is_exhausted(&engine->hunt.budget) ||
                     engine->hunt.survey.is_ending || engine->overhead.duty.is_off;
    if (must_rest && !engine->hunt.is_resting) {
        ms_vigils_end(&engine->vigils);
        ms_rigs_release(&engine->hunt);
    }
    engine->hunt.is_resting =
        must_rest || (engine->hunt.is_resting && engine->hunt.budget.balance < 0);
}

static void review_overhead(struct ms_breakpoint_engine *engine, uint64_t now)
{
    ms_overhead_review(&engine->overhead, engine->hunt.sampled, &engine->hunt.kit->costs,
                       (struct ms_overhead_input){.now = now,
                                                  .lately = ms_rigs_lately(&engine->hunt, now),
                                                  .stop_cost = engine->hunt.budget.spent,
                                                  .switch_cost = engine->hunt.switch_cost,
                                                  .utilization = engine->streams.utilization});
    engine->hunt.budget.share = engine->overhead.stop_share;
    if (engine->overhead.duty.off_share > OFF_SHARE_TO_REPORT)
        engine->hunt.blind_spots |= MS_BLIND_BURSTS;
}

static void look(struct ms_breakpoint_engine *engine, uint64_t now)
{
    bool was_surveyed = engine->hunt.survey.is_done;
    uint64_t last_look = engine->looked_at;
    engine->looked_at = now;
    ms_account_visit(engine->hunt.account, &engine->hunt.for_roster, engine->hunt.blind_spots,
                     &engine->hunt.survey);
    if (!engine->hunt.survey.is_done)
        return;
    if (!was_surveyed || now - engine->pace.reviewed_at >= REVIEW_INTERVAL)
        review(engine, now);
    if (!engine->overhead.duty.is_off)
        ms_rigs_update(&engine->hunt, now);
    review_overhead(engine, now);
    rest_if_needed(engine);
    /* Even events that are off make each context switch slower. */
    if (engine->overhead.duty.is_off)
        ms_rigs_remove(&engine->hunt);
    ms_vec_each(each, &engine->hunt.rigs) {
        struct ms_probed_thread *probed = ms_probed_thread_of(*each);
        if (!probed->traced.is_held)
            continue;
        bool is_stale = !has_windows(engine) || now - MS_MIN(now, probed->turned_at) >= STALE_TURN;
        ms_posts_tend(&engine->posts, probed, is_stale && probed->traced.last_ran_at > last_look);
        if (probed->clock.is_on != turns_by_clock(engine))
            set_clock(engine, probed, CLOCK_DELAY_MIN);
    }
}

static struct ms_probed_thread *find_runner(struct ms_breakpoint_engine *engine, uint64_t now)
{
    size_t first = (size_t)(ms_kit_lot(engine->hunt.kit) * (double)engine->hunt.rigs.count);
    for (size_t i = 0, looks = 0; i < engine->hunt.rigs.count && looks < LOOKS_PER_TURN_MAX; i++) {
        struct ms_probed_thread *probed =
            ms_probed_thread_of(engine->hunt.rigs.items[(first + i) % engine->hunt.rigs.count]);
        struct ms_watched_thread *thread = ms_rig_thread(&engine->hunt, &probed->traced);
        struct ms_task_view view;
        if (!thread || !probed->traced.is_held || now - probed->traced.last_ran_at > STALE_TURN)
            continue;
        looks++;
        ms_task_look(&thread->task, &view);
        if (view.state == MS_TASK_RUNNING) {
            probed->traced.is_running = true;
            return probed;
        }
    }
    return NULL;
}

static bool attend(struct ms_breakpoint_engine *engine, struct ms_probed_thread *probed,
                   struct ms_stop *ret)
{
    return ms_tracer_await_event(engine->hunt.kit->tick_context->tracer, probed->traced.tid,
                                 ms_now() + ATTENDANCE_TIME + engine->hunt.kit->costs.stop, ret);
}

static void turn_by_timer(struct ms_breakpoint_engine *engine, uint64_t now)
{
    struct ms_stop stop;
    struct ms_probed_thread *probed =
        ms_budget_is_overdrawn(&engine->hunt.budget) ? NULL : find_runner(engine, now);
    if (probed && ms_posts_turn(&engine->posts, probed, NULL) && attend(engine, probed, &stop))
        ms_engine_serve(engine, probed, stop, true);
    /* The wait must not depend on the stream, or a post's share of time would not be its chance. */
    double interval = turn_interval(engine) * (probed ? 1 : engine->streams.utilization);
    double lot = 0.25 + 1.5 * ms_kit_lot(engine->hunt.kit);
    engine->pace.next_turn = ms_now() + MS_MAX((uint64_t)(interval * lot * MS_SECOND), RETRY_TIME) +
                             ms_budget_wait(&engine->hunt.budget) / DEBT_SPREAD;
}

uint64_t ms_engine_act(struct ms_breakpoint_engine *engine, uint64_t now)
{
    ms_budget_accrue(&engine->hunt.budget, now);
    if (now - engine->looked_at >= (engine->hunt.survey.is_done ? LOOK_INTERVAL : SURVEY_INTERVAL))
        look(engine, now);
    ms_vigils_tend(&engine->vigils, now);
    uint64_t due =
        engine->looked_at + (engine->hunt.survey.is_done ? LOOK_INTERVAL : SURVEY_INTERVAL);
    if (!has_windows(engine) || turns_by_clock(engine))
        return due;
    if (now >= engine->pace.next_turn)
        turn_by_timer(engine, now);
    return MS_MIN(due, engine->pace.next_turn);
}

static bool answer(struct ms_breakpoint_engine *engine, struct ms_probed_thread *probed,
                   const struct ms_stop *stop)
{
    for (size_t i = 0; i < MS_POST_COUNT; i++) {
        if (stop->event == probed->posts[i].event.fd)
            return ms_post_rang(&engine->posts, probed, &probed->posts[i], stop) ||
                   ms_vigils_are_fresh(&engine->vigils);
    }
    for (size_t i = 0; i < MS_VIGIL_COUNT; i++) {
        if (stop->event == probed->vigils[i].fd)
            return ms_vigil_rang(&engine->vigils, probed, i, stop);
    }
    return probed->clock.is_on && ms_posts_clock_rang(&engine->posts, probed, stop);
}

/* Returns whether another stop is likely at once. */
static bool serve_one(struct ms_breakpoint_engine *engine, struct ms_probed_thread *probed,
                      const struct ms_stop *stop, bool was_awaited)
{
    struct ms_tick_context *tick_context = engine->hunt.kit->tick_context;
    const struct ms_costs *costs = &engine->hunt.kit->costs;
    uint64_t start = ms_now();
    ms_budget_accrue(&engine->hunt.budget, start);
    ms_budget_spend(&engine->hunt.budget, costs->stop + (was_awaited ? 0 : costs->wake));
    bool goes_on = probed->traced.is_held && answer(engine, probed, stop);
    if (probed->traced.is_held)
        set_clock(engine, probed, goes_on ? CLOCK_DELAY_WHEN_BUSY : CLOCK_DELAY_MIN);

    struct ms_watched_thread *thread = ms_rig_thread(&engine->hunt, &probed->traced);
    if (thread)
        ms_run_history_note_stop(&thread->run_history, false);
    goes_on &= !thread || thread->pending.request != MS_STOP_BY_INTERRUPT;
    engine->resumed_at = ms_now();
    ms_budget_spend(&engine->hunt.budget, engine->resumed_at - start);
    ms_tracer_resume(tick_context->tracer, stop);
    return goes_on;
}

void ms_engine_serve(struct ms_breakpoint_engine *engine, struct ms_probed_thread *probed,
                     struct ms_stop stop, bool was_awaited)
{
    bool is_turn = stop.event == probed->clock.fd && turns_by_clock(engine);
    for (size_t stops = 1; serve_one(engine, probed, &stop, was_awaited || stops > 1); stops++) {
        if (stops == STOPS_IN_A_ROW_MAX || !attend(engine, probed, &stop))
            break;
        ms_costs_note_round_trip(&engine->hunt.kit->costs, ms_now() - engine->resumed_at);
    }
    ms_vigils_spread(&engine->vigils);
    ms_birth_decode(&engine->hunt, &probed->traced);

    double *reluctance = &engine->pace.reluctance;
    if (is_turn)
        *reluctance *= engine->hunt.budget.balance < 0 ? RELUCTANCE_GAIN : RELUCTANCE_LOSS;
    *reluctance = MS_MIN(MS_MAX(*reluctance, 1), RELUCTANCE_MAX);
}

void ms_engine_note_stop(struct ms_breakpoint_engine *engine)
{
    ms_budget_accrue(&engine->hunt.budget, ms_now());
    ms_budget_spend(&engine->hunt.budget,
                    engine->hunt.kit->costs.stop + engine->hunt.kit->costs.wake);
    rest_if_needed(engine);
}
