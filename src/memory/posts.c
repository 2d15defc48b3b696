#include "memspy/memory/posts.h"

#include <math.h>

#include "memspy/base/clock.h"
#include "memspy/memory/catch.h"
#include "memspy/memory/gates.h"

/*
 * The first call after a random moment is mostly one that follows a pause. So a window lets a few
 * calls pass, which also shows how fast they come.
 */
#define WINDOW_HITS_MAX 5
/* Of the budget, for the stops of a post that stands. */
#define STANDING_SHARE 0.7
#define LOOKOUT_SHARE 0.3
#define THINNING_DEBT (350 * MS_MICROSECOND)
#define LOOKOUT_RENEWAL_CHANCE 0.1
#define RETURN_PATIENCE MS_SECOND
#define WRITE_PATIENCE (2 * MS_MILLISECOND)
/* A clock keeps interrupting at this interval for as long as the thread is in the kernel. */
#define PICKING_DELAY (40 * MS_MICROSECOND)
/* The way out of a stop and into the next is on the thread's clock: about this many hits' worth. */
#define STOP_HITS 3

/* The thread's own time in @count. */
static uint64_t progress_in(const struct ms_costs *costs, struct ms_perf_event_count count,
                            bool rang)
{
    uint64_t overhead = (count.hits + (rang ? STOP_HITS : 0)) * costs->hit;
    return count.time - MS_MIN(count.time, overhead);
}

/* Less progress than this cannot be told from none. */
static uint64_t resolution_of(const struct ms_costs *costs, struct ms_perf_event_count count)
{
    return costs->hit * (2 + count.hits) / 5;
}

static struct ms_perf_event_count take_count(struct ms_posts *posts, struct ms_post *post,
                                             bool rang)
{
    const struct ms_costs *costs = &posts->hunt->kit->costs;
    struct ms_perf_event_count count = ms_perf_event_take_count(&post->event);
    ms_budget_spend(&posts->hunt->budget, (count.hits - (rang && count.hits)) * costs->hit);
    if (post->state == MS_POST_STANDING && count.time)
        ms_stream_note_hits(posts->streams, post->stream, count.hits,
                            MS_MAX(progress_in(costs, count, rang), resolution_of(costs, count)));
    return count;
}

static void withdraw(struct ms_posts *posts, struct ms_post *post)
{
    bool was_on = post->event.is_on;
    ms_perf_event_switch(&post->event, false);
    struct ms_perf_event_count count =
        was_on ? take_count(posts, post, false) : (struct ms_perf_event_count){0};
    bool was_window = post->state == MS_POST_WINDOW ||
                      (post->state == MS_POST_CATCHING && post->catch.step == MS_AWAIT_REBIRTH &&
                       !post->catch.gate);
    if (was_window && count.time)
        ms_stream_note_window(posts->streams, post->stream,
                              (double)count.hits / ms_seconds(count.time), false);
    if (post->state == MS_POST_CATCHING)
        ms_catch_give_up(posts->catcher, &post->catch);
    post->state = MS_POST_IDLE;
}

/* Each hit has the same chance to ring, whatever came before it. */
static void stand(struct ms_posts *posts, struct ms_post *post, double share)
{
    const struct ms_costs *costs = &posts->hunt->kit->costs;
    double stop_cost = ms_seconds(2 * costs->stop + costs->wake);
    double affordable =
        posts->hunt->budget.share * share / stop_cost / (double)posts->hunt->kit->crowding;
    post->spacing = MS_MAX(post->stream->rate * posts->streams->utilization / affordable, 1);
    /* Thinning out as the budget runs low lets the end of a burst be sampled too. */
    post->spacing *= exp((double)MS_MAX(-posts->hunt->budget.balance, 0) / THINNING_DEBT);
    double period =
        post->spacing > 1 ? ceil(log(ms_kit_lot(posts->hunt->kit)) / log1p(-1 / post->spacing)) : 1;
    ms_perf_event_aim(&post->event, post->stream->breakpoint, (uint64_t)period);
    ms_perf_event_switch(&post->event, true);
    post->state = MS_POST_STANDING;
    post->stands = true;
}

static void stand_again(struct ms_posts *posts, struct ms_probed_thread *probed,
                        struct ms_post *post)
{
    bool is_lookout = post == &probed->posts[MS_LOOKOUT_POST];
    bool matters = posts->hunt->survey.growth[MS_BUCKET_MAPPED] >= MS_GROWTH_MIN;
    if (!post->stream->is_crowded && post->stream->breakpoint.address &&
        !ms_budget_is_overdrawn(&posts->hunt->budget))
        stand(posts, post, !is_lookout ? STANDING_SHARE : LOOKOUT_SHARE * (matters ? 2 : 1));
}

/* Aiming for a window costs the thread nothing while it is stopped. */
static void draw(struct ms_posts *posts, struct ms_probed_thread *probed, struct ms_post *post)
{
    post->stream = ms_streams_draw(posts->streams, ms_kit_lot(posts->hunt->kit));
    post->state = post->stream ? MS_POST_AIMED : MS_POST_IDLE;
    post->stands = false;
    if (!post->stream)
        return;
    post->chance = post->stream->chance;
    post->stands = !post->stream->is_crowded;
    if (post->stream->kind == MS_STREAM_SCOUT)
        post->state =
            ms_gates_aim_scout(posts->hunt, posts->streams, &probed->scout_places, &post->event)
                ? MS_POST_AIMED
                : MS_POST_IDLE;
    else if (!post->stands && post->stream->kind != MS_STREAM_RECYCLED)
        ms_perf_event_aim(&post->event, post->stream->breakpoint,
                          1 + (uint64_t)(ms_kit_lot(posts->hunt->kit) * WINDOW_HITS_MAX));
}

static void finish(struct ms_posts *posts, struct ms_probed_thread *probed, struct ms_post *post)
{
    ms_perf_event_switch(&post->event, false);
    post->state = MS_POST_IDLE;
    if (post->stands)
        stand_again(posts, probed, post);
    else
        draw(posts, probed, post);
}

static bool carry_on(struct ms_posts *posts, struct ms_probed_thread *probed, struct ms_post *post,
                     bool goes_on)
{
    if (goes_on)
        post->state = MS_POST_CATCHING;
    else
        finish(posts, probed, post);
    return goes_on;
}

static bool pick(struct ms_posts *posts, struct ms_probed_thread *probed, struct ms_post *post)
{
    post->catch = (struct ms_catch){.lead.stream = post->stream, .calls = 1};
    bool found = ms_catch_recycled(posts->catcher, post);
    if (!found)
        ms_stream_note_window(posts->streams, post->stream, 0, false);
    return carry_on(posts, probed, post, found);
}

static bool is_busy(const struct ms_post *post, uint64_t now)
{
    bool is_in_call = post->state == MS_POST_CATCHING && post->catch.step == MS_AWAIT_RETURN;
    return (post->state == MS_POST_CATCHING || post->state == MS_POST_GATED) &&
           now - post->catch.since < (is_in_call ? RETURN_PATIENCE : WRITE_PATIENCE);
}

/* Without @opens, a crowded stream leaves the post idle. */
static bool turn(struct ms_posts *posts, struct ms_probed_thread *probed,
                 const struct ms_stop *stop, bool opens)
{
    struct ms_post *post = &probed->posts[MS_ROVING_POST];
    uint64_t interrupt = !stop && probed->traced.is_running ? posts->hunt->kit->costs.interrupt : 0;
    if (is_busy(post, ms_now()))
        return false;
    probed->turned_at = ms_now();
    if (post->state != MS_POST_AIMED || !opens) {
        ms_budget_spend(&posts->hunt->budget, 3 * interrupt);
        if (post->state == MS_POST_PICKING)
            ms_perf_event_switch(&probed->clock, false);
        withdraw(posts, post);
        draw(posts, probed, post);
    }
    if (post->stream && post->stands) {
        ms_budget_spend(&posts->hunt->budget, interrupt);
        post->state = MS_POST_IDLE;
        stand_again(posts, probed, post);
    }
    if (!post->stream || post->state != MS_POST_AIMED || !opens)
        return false;

    ms_budget_spend(&posts->hunt->budget, interrupt);
    if (post->stream->kind != MS_STREAM_RECYCLED) {
        post->state = MS_POST_WINDOW;
        ms_perf_event_switch(&post->event, true);
        return true;
    }
    if (stop)
        return pick(posts, probed, post);
    post->state = MS_POST_PICKING;
    ms_budget_spend(&posts->hunt->budget, interrupt);
    ms_perf_event_set_delay(&probed->clock, PICKING_DELAY);
    return true;
}

bool ms_posts_turn(struct ms_posts *posts, struct ms_probed_thread *probed,
                   const struct ms_stop *stop)
{
    posts->new_turns++;
    return turn(posts, probed, stop, true);
}

void ms_posts_tend(struct ms_posts *posts, struct ms_probed_thread *probed, bool wants_turn)
{
    struct ms_post *lookout = &probed->posts[MS_LOOKOUT_POST];
    uint64_t now = ms_now();
    if (ms_budget_is_overdrawn(&posts->hunt->budget))
        return;
    if (wants_turn)
        turn(posts, probed, NULL, false);
    /* Standing anew brings the spacing up to date. */
    bool is_fine = lookout->state == MS_POST_STANDING && !lookout->stream->is_crowded &&
                   (lookout->spacing == 1 || ms_kit_lot(posts->hunt->kit) > LOOKOUT_RENEWAL_CHANCE);
    if (is_fine || is_busy(lookout, now))
        return;
    withdraw(posts, lookout);
    lookout->stream = ms_streams_lookout(posts->streams);
    lookout->chance = 1;
    if (lookout->stream)
        stand_again(posts, probed, lookout);
}

/* Windows open at random moments of CPU time, so each stands for a turn's worth at its own rate. */
static void weigh_window(struct ms_posts *posts, struct ms_post *post,
                         struct ms_perf_event_count count)
{
    const struct ms_costs *costs = &posts->hunt->kit->costs;
    uint64_t progress = progress_in(costs, count, true);
    uint64_t resolution = resolution_of(costs, count);
    double rate = ((double)count.hits - 0.5) / ms_seconds(MS_MAX(progress, resolution));
    post->catch.calls *= MS_MAX(rate * posts->cpu_per_turn, 1) / post->chance;
    post->catch.is_crowded = true;
    ms_stream_note_window(posts->streams, post->stream, rate, true);
}

static bool pass_gate(struct ms_posts *posts, struct ms_probed_thread *probed, struct ms_post *post)
{
    struct ms_catch *catch = &post->catch;
    catch->gate = post->stream;
    catch->since = ms_now();
    catch->lead.stream =
        catch->gate->kind == MS_STREAM_PIN
            ? catch->gate->lead.stream
            : ms_streams_draw_growing(posts->streams, ms_kit_lot(posts->hunt->kit));
    if (!catch->lead.stream || catch->lead.stream->kind == MS_STREAM_RECYCLED)
        return carry_on(posts, probed, post,
                        catch->lead.stream && ms_catch_recycled(posts->catcher, post));
    ms_perf_event_set(&post->event, catch->lead.stream->breakpoint);
    post->state = MS_POST_GATED;
    return true;
}

bool ms_post_rang(struct ms_posts *posts, struct ms_probed_thread *probed, struct ms_post *post,
                  const struct ms_stop *stop)
{
    /* With no hits, the alarm has been aimed anew since it rang. */
    struct ms_perf_event_count count = take_count(posts, post, true);
    if (!count.hits || !post->event.is_on)
        return false;
    if (post->state == MS_POST_CATCHING) {
        /* More hits than one were missed between two shifts. */
        if (count.hits > 1) {
            ms_catch_give_up(posts->catcher, &post->catch);
            return carry_on(posts, probed, post, false);
        }
        if (post->catch.step == MS_AWAIT_REBIRTH && !post->catch.gate)
            weigh_window(posts, post, count);
        return carry_on(posts, probed, post, ms_catch_go_on(posts->catcher, probed, post, stop));
    }

    if (post->state == MS_POST_GATED &&
        ms_catch_lets_pass(posts->catcher, &post->catch, &stop->regs))
        return true;
    if (post->state != MS_POST_GATED) {
        post->catch = (struct ms_catch){.lead.stream = post->stream, .calls = 1};
        if (post->state == MS_POST_WINDOW)
            weigh_window(posts, post, count);
        else
            post->catch.calls = post->spacing / post->chance;
        if (post->stream->kind == MS_STREAM_SCOUT || post->stream->kind == MS_STREAM_PIN)
            return pass_gate(posts, probed, post);
    }
    return carry_on(posts, probed, post, ms_catch_call(posts->catcher, probed, post, stop));
}

bool ms_posts_clock_rang(struct ms_posts *posts, struct ms_probed_thread *probed,
                         const struct ms_stop *stop)
{
    struct ms_post *post = &probed->posts[MS_ROVING_POST];
    ms_perf_event_switch(&probed->clock, false);
    return post->state == MS_POST_PICKING ? pick(posts, probed, post)
                                          : ms_posts_turn(posts, probed, stop);
}

void ms_posts_withdraw(struct ms_posts *posts, struct ms_probed_thread *probed)
{
    ms_perf_event_switch(&probed->clock, false);
    for (size_t i = 0; i < MS_POST_COUNT; i++)
        withdraw(posts, &probed->posts[i]);
}
