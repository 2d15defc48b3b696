#include "memspy/sample/cpu_accounts.h"

#include "memspy/base/clock.h"

/*
 * A thread gets its own account after this many periods of CPU time, or this many runs. With fewer,
 * most such threads would never be sampled, and their time would have no stack.
 */
#define OWN_PERIODS 3
#define OWN_RUNS 20
/* Leaving a wait and entering the next takes a Python thread up to this long. */
#define WAKE_TIME (40 * MS_MICROSECOND)
/*
 * A thread with more samples than this is in a burst of work. They take at most BURST_SCALE of
 * their weight, or they would be charged with what it did before.
 */
#define SPARSE_SAMPLES_MAX 2
#define BURST_SCALE 1.05
/*
 * A preempted thread shows where the kernel likes to switch, such as the end of a system call. Its
 * sample counts for this much of one on a CPU, which matters only where a thread has both.
 */
#define PREEMPTED_CLAIM 0.05
/*
 * One look claims at most the longer of these. When memspy itself was held up, the time that it
 * missed is shared among the samples around, so that one stack does not get it all by chance.
 */
#define CLAIM_MAX (10 * MS_MILLISECOND)
#define CLAIM_PERIODS_MAX 4
/* The most that a sample of the shared account is scaled up. */
#define SHARED_SCALE_MAX 4
/* CPU time waits for a sample until there are this many periods of it. */
#define UNASSIGNED_PERIODS_MAX 10

struct ms_cpu_account *ms_cpu_accounts_add(struct ms_cpu_accounts *accounts,
                                           struct ms_task_times first)
{
    struct ms_cpu_account *account = ms_alloc(sizeof(*account));
    account->times = account->first = account->settled = first;
    ms_vec_push(&accounts->threads, account);
    return account;
}

void ms_cpu_accounts_hold(struct ms_cpu_accounts *accounts, struct ms_cpu_account *account,
                          struct ms_sample sample, uint64_t looks, uint64_t preempted)
{
    double claim = (double)sample.cpu_time -
                   (double)MS_MIN(preempted, sample.cpu_time) * (1 - PREEMPTED_CLAIM);
    claim =
        MS_MIN(claim, (double)(looks * MS_MAX(CLAIM_MAX, CLAIM_PERIODS_MAX * accounts->period)));
    ms_vec_push(&accounts->held,
                (struct ms_held_sample){.sample = sample, .account = account, .claim = claim});
}

static uint64_t growth(uint64_t before, uint64_t now)
{
    return now - MS_MIN(before, now);
}

static uint64_t time_used(const struct ms_cpu_account *account)
{
    return growth(account->settled.on_cpu, account->times.on_cpu);
}

bool ms_cpu_account_only_wakes(const struct ms_cpu_account *account)
{
    return time_used(account) &&
           time_used(account) <= growth(account->settled.runs, account->times.runs) * WAKE_TIME;
}

/* The thread takes over whatever its samples got too much or too little from the shared account. */
static void make_own(struct ms_cpu_accounts *accounts, struct ms_cpu_account *account)
{
    account->is_own = true;
    accounts->last_sharer_is_own |= account == accounts->last_sharer;
    account->unassigned = (int64_t)growth(account->first.on_cpu, account->settled.on_cpu) -
                          (int64_t)account->assigned;
    accounts->shared.unassigned -= account->unassigned;
}

/* Adds the kernel's new figures to the accounts. Returns false if it has given none. */
static bool take_readings(struct ms_cpu_accounts *accounts, struct ms_settling settling)
{
    uint64_t of_own = 0;
    uint64_t of_others = 0;
    bool has_readings = false;
    ms_vec_each(each, &accounts->threads) {
        struct ms_cpu_account *account = *each;
        struct ms_task_times times = account->times;
        has_readings |= times.runs > 0;
        if (!account->is_own &&
            (growth(account->first.on_cpu, times.on_cpu) >= OWN_PERIODS * settling.period ||
             growth(account->first.runs, times.runs) >= OWN_RUNS))
            make_own(accounts, account);
        account->unassigned += account->is_own ? (int64_t)time_used(account) : 0;
        *(account->is_own ? &of_own : &of_others) += time_used(account);
        settling.stats->cpu_wait += growth(account->settled.awaiting_cpu, times.awaiting_cpu);
    }
    uint64_t of_all = accounts->cpu_time ? growth(accounts->settled_cpu_time, accounts->cpu_time)
                                         : of_own + of_others;
    accounts->shared.unassigned += (int64_t)of_all - (int64_t)of_own;
    settling.stats->cpu_time += of_all;
    return has_readings;
}

static struct ms_cpu_account *account_of(struct ms_cpu_accounts *accounts,
                                         const struct ms_held_sample *held)
{
    return held->account && held->account->is_own ? held->account : &accounts->shared;
}

static void weigh_samples(struct ms_cpu_accounts *accounts)
{
    ms_vec_each(held, &accounts->held) {
        struct ms_cpu_account *account = account_of(accounts, held);
        const struct ms_sample *sample = &held->sample;
        if (!sample->cpu_time)
            continue;
        account->weight += sample->cpu_time;
        account->claims += held->claim;
        account->count++;
        ms_last_stack_set(&account->running, sample->thread, sample->trace, sample->time);
        if (!account->is_own) {
            accounts->last_sharer = held->account;
            accounts->last_sharer_is_own = false;
        }
    }
}

static void choose_scale(struct ms_cpu_account *account)
{
    double weight = (double)account->weight;
    double most =
        !account->is_own ? weight * SHARED_SCALE_MAX
        : account->count > SPARSE_SAMPLES_MAX
            ? MS_MAX(weight * BURST_SCALE, (double)growth(account->unsent, time_used(account)))
            : (double)INT64_MAX;
    double due = MS_MAX((double)account->unassigned - (double)account->unsent, 0);
    double given = weight ? MS_MIN(due, most) : 0;
    account->scale = weight ? given / account->claims : 0;
    account->unassigned -= (int64_t)given;
}

/* Returns the stack for CPU time that no held sample can take, or NULL to keep it for later. */
static const struct ms_last_stack *place_for_rest(const struct ms_cpu_accounts *accounts,
                                                  const struct ms_cpu_account *account,
                                                  struct ms_settling settling)
{
    static const struct ms_last_stack nowhere;
    uint64_t rest = (uint64_t)account->unassigned;
    bool is_final = settling.is_last || account->has_ended;
    if (account->waiting.trace && !account->count && ms_cpu_account_only_wakes(account) &&
        (!account->running.trace || rest <= time_used(account) + settling.period))
        return &account->waiting;
    if (!is_final && rest < account->unsent + UNASSIGNED_PERIODS_MAX * settling.period)
        return NULL;
    /* A thread with its own account has all its time already, and gets no more than a tick's. */
    uint64_t periods_max = accounts->last_sharer_is_own ? 1 : OWN_PERIODS;
    if (!account->is_own && rest > periods_max * settling.period)
        return &nowhere;
    return &account->running;
}

static void assign_rest(const struct ms_cpu_accounts *accounts, struct ms_cpu_account *account,
                        struct ms_settling settling, ms_samples *ret)
{
    const struct ms_last_stack *place =
        account->unassigned > 0 ? place_for_rest(accounts, account, settling) : NULL;
    if (!place)
        return;
    if (place->trace)
        ms_vec_push(ret,
                    (struct ms_sample){.time = MS_MAX(place->time, settling.now - settling.period),
                                       .cpu_time = (uint64_t)account->unassigned,
                                       .thread = ms_thread_label_share(place->thread),
                                       .trace = ms_trace_share(place->trace)});
    else
        settling.stats->unsampled_cpu += (uint64_t)account->unassigned;
    account->unassigned = 0;
}

static void clear_stacks(struct ms_cpu_account *account)
{
    ms_last_stack_set(&account->running, NULL, NULL, 0);
    ms_last_stack_set(&account->waiting, NULL, NULL, 0);
}

static void clear_sums(struct ms_cpu_account *account)
{
    account->weight = account->count = 0;
    account->claims = 0;
}

static void start_anew(struct ms_cpu_accounts *accounts, uint64_t now)
{
    size_t kept = 0;
    ms_vec_each(each, &accounts->threads) {
        struct ms_cpu_account *account = *each;
        account->settled = account->times;
        clear_sums(account);
        if (!account->has_ended) {
            accounts->threads.items[kept++] = account;
            continue;
        }
        accounts->last_sharer = account == accounts->last_sharer ? NULL : accounts->last_sharer;
        clear_stacks(account);
        free(account);
    }
    accounts->threads.count = kept;
    accounts->held.count = 0;
    clear_sums(&accounts->shared);
    accounts->settled_cpu_time = accounts->cpu_time;
    accounts->settled_at = now;
}

void ms_cpu_accounts_settle(struct ms_cpu_accounts *accounts, struct ms_settling settling,
                            ms_samples *ret)
{
    /* The sample of a very short process also stands for those that no tick saw. */
    bool is_brief =
        settling.is_last && settling.now - accounts->opened_at < OWN_PERIODS * settling.period;
    bool scales = take_readings(accounts, settling) && !is_brief;
    weigh_samples(accounts);
    choose_scale(&accounts->shared);
    ms_vec_each(account, &accounts->threads)
        choose_scale(*account);
    ms_vec_each(held, &accounts->held) {
        if (scales)
            held->sample.cpu_time = (uint64_t)(held->claim * account_of(accounts, held)->scale);
        if (held->account)
            held->account->assigned += held->sample.cpu_time;
        ms_vec_push(ret, held->sample);
    }
    for (size_t i = 0; scales && i <= accounts->threads.count; i++)
        assign_rest(accounts, i ? accounts->threads.items[i - 1] : &accounts->shared, settling,
                    ret);
    start_anew(accounts, settling.now);
}

void ms_cpu_accounts_free(struct ms_cpu_accounts *accounts)
{
    ms_vec_each(held, &accounts->held)
        ms_sample_clear(&held->sample);
    ms_vec_each(account, &accounts->threads) {
        clear_stacks(*account);
        free(*account);
    }
    clear_stacks(&accounts->shared);
    ms_vec_free(&accounts->held);
    ms_vec_free(&accounts->threads);
    *accounts = (struct ms_cpu_accounts){0};
}
