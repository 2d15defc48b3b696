#include "memspy/sample/account_thread.h"

#include <errno.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/prctl.h>

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"
#include "memspy/base/map.h"
#include "memspy/base/shortage.h"
#include "memspy/base/thread.h"
#include "memspy/base/vec.h"
#include "memspy/sample/sharing.h"
#include "memspy/target/cgroup.h"
#include "memspy/target/kernel_file.h"

/* The least time between readings of swap and the cgroup, and their most share of a CPU. */
#define PASS_INTERVAL (500 * MS_MILLISECOND)
#define PASS_SHARE 0.005
/*
 * The least time between rounds: after a change in the processes, with --memory while pages are
 * shared since a fork, and otherwise.
 */
#define ROUND_INTERVAL_AFTER_CHANGE (50 * MS_MILLISECOND)
#define ROUND_INTERVAL_SHARING (250 * MS_MILLISECOND)
#define ROUND_INTERVAL (2 * MS_SECOND)
/*
 * A process's mmap and brk wait while its pages are counted. So that may take this share of
 * --max-overhead, or of DEFAULT_OVERHEAD where there is none.
 */
#define COUNTING_SHARE 0.15
#define DEFAULT_OVERHEAD 0.02
/* The most share of a CPU for counting the pages of all processes: with --memory, and without. */
#define ROUND_SHARE_FOR_MEMORY 0.1
#define ROUND_SHARE 0.01
/* A process that has not run can only lose pages, so it is read once in this many times. */
#define IDLE_READING_SHARE 20
/* How long the end of a recording waits for the last round, and for the thread. */
#define FINISH_TIMEOUT (3 * MS_SECOND)
/* A kill that the cgroup counted longer ago than this was of some other process. */
#define OOM_KILL_AGE_MAX (2 * MS_SECOND)

/* What the jobs of one cgroup have in common. */
struct cgroup_state {
    uint64_t pass; /* in which it was last read */
    struct ms_cgroup_limit limit;
    struct ms_oom_counters counters;
    uint64_t untaken_kills;
    uint64_t killed_at;
};

struct ms_account_job {
    struct ms_account_thread *account_thread;
    pid_t pid;
    _Atomic pid_t view;
    atomic_bool is_closed;
    atomic_bool shares_pages;
    atomic_bool has_run; /* since the last pass */
    struct ms_sharing sharing;
    bool is_in_round;

    /* The lock guards the members below. */
    struct ms_cgroup cgroup;
    struct ms_size_details details;
    bool has_round;
};

typedef MS_VEC(struct ms_account_job *) job_list;

struct ms_account_thread {
    pthread_t thread;
    bool is_for_memory;
    double counting_share;
    sem_t wakeup;
    atomic_bool must_stop;
    atomic_bool has_changed; /* a job was opened or closed since the last round began */
    atomic_bool has_any_run; /* since then */
    atomic_bool wants_last_round;
    atomic_uint round;
    uint64_t pass;
    uint64_t next_pass;
    uint64_t next_round;
    uint64_t skipped_rounds;
    uint64_t earliest_round; /* that the last one's cost allows */

    pthread_mutex_t lock; /* guards the members below */
    job_list jobs;
    struct ms_map cgroups; /* by the hash of the path */
};

static void job_destroy(struct ms_account_job *job)
{
    free(job->cgroup.path);
    free(job);
}

/* Returns a copy of the list of open jobs, and frees the closed ones. */
static job_list list_jobs(struct ms_account_thread *account_thread)
{
    job_list open = {0};
    pthread_mutex_lock(&account_thread->lock);
    for (size_t i = account_thread->jobs.count; i-- > 0;) {
        struct ms_account_job *job = account_thread->jobs.items[i];
        if (!job->is_closed) {
            ms_vec_push(&open, job);
            continue;
        }
        ms_vec_remove(&account_thread->jobs, i);
        job_destroy(job);
    }
    pthread_mutex_unlock(&account_thread->lock);
    return open;
}

/* Call this with the lock. */
static struct cgroup_state *state_of(struct ms_account_job *job)
{
    const char *path = job->cgroup.path ?: "";
    struct ms_map_entry *entry =
        ms_map_put(&job->account_thread->cgroups, ms_hash_bytes(path, strlen(path)));
    return entry->pointer = entry->pointer ?: ms_alloc(sizeof(struct cgroup_state));
}

static void read_kills(struct cgroup_state *state, struct ms_cgroup cgroup)
{
    uint64_t now = ms_now();
    if (now - state->killed_at > OOM_KILL_AGE_MAX)
        state->untaken_kills = 0;
    struct ms_oom_counters counters = ms_cgroup_oom_counters(cgroup);
    uint64_t kills = ms_oom_kills_between(&state->counters, &counters);
    state->untaken_kills += kills;
    if (kills)
        state->killed_at = now;
    if (counters.count)
        state->counters = counters;
}

static void read_swap_and_cgroup(struct ms_account_job *job)
{
    ms_autofree char *folder = ms_format("/proc/%d/task/%d", job->pid, job->view);
    uint64_t swapped = ms_kernel_file_number(folder, "status", "VmSwap:", UINT64_MAX);
    struct ms_cgroup cgroup = ms_cgroup_of(job->pid);
    /* A process that is exiting shows no swap, and in version 1 the root cgroup. */
    if (swapped == UINT64_MAX || ms_kernel_file_number(folder, "statm", "", 0) == 0) {
        free(cgroup.path);
        return;
    }
    pthread_mutex_lock(&job->account_thread->lock);
    free(job->cgroup.path);
    job->cgroup = cgroup;
    job->details.swapped = swapped << 10;
    pthread_mutex_unlock(&job->account_thread->lock);
}

/* Reads the job's cgroup, unless this pass has done so for another job. */
static void read_limit(struct ms_account_job *job)
{
    struct ms_account_thread *account_thread = job->account_thread;
    pthread_mutex_lock(&account_thread->lock);
    struct cgroup_state *state = state_of(job);
    bool is_due = state->pass != account_thread->pass;
    if (is_due)
        read_kills(state, job->cgroup);
    pthread_mutex_unlock(&account_thread->lock);
    if (is_due)
        state->limit = ms_cgroup_limit(job->cgroup, false);
    state->pass = account_thread->pass;

    pthread_mutex_lock(&account_thread->lock);
    job->details.limit = state->limit.limit;
    job->details.room = state->limit.room;
    pthread_mutex_unlock(&account_thread->lock);
}

static void forget_unused_cgroups(struct ms_account_thread *account_thread)
{
    struct ms_map kept = {0};
    pthread_mutex_lock(&account_thread->lock);
    ms_vec_each(job, &account_thread->jobs)
        state_of(*job)->pass = account_thread->pass;
    ms_map_each(entry, &account_thread->cgroups) {
        if (((struct cgroup_state *)entry->pointer)->pass == account_thread->pass)
            ms_map_put(&kept, entry->key)->pointer = entry->pointer;
        else
            free(entry->pointer);
    }
    ms_map_free(&account_thread->cgroups);
    account_thread->cgroups = kept;
    pthread_mutex_unlock(&account_thread->lock);
}

/* Returns the time of which @cost is that @share. */
static uint64_t time_for(uint64_t cost, double share)
{
    return (uint64_t)((double)cost / share);
}

/* Reads every job if that is due, and otherwise the new ones. */
static void make_pass(struct ms_account_thread *account_thread, const job_list *jobs)
{
    bool is_due = ms_now() >= account_thread->next_pass;
    uint64_t start = ms_own_cpu_time();
    account_thread->pass += is_due;
    ms_vec_each(job, jobs) {
        if (!is_due && (*job)->cgroup.mount)
            continue;
        if (atomic_exchange(&(*job)->has_run, false) || !(*job)->cgroup.mount ||
            account_thread->pass % IDLE_READING_SHARE == 0)
            read_swap_and_cgroup(*job);
        read_limit(*job);
    }
    if (!is_due)
        return;
    forget_unused_cgroups(account_thread);
    account_thread->next_pass =
        ms_now() + MS_MAX(PASS_INTERVAL, time_for(ms_own_cpu_time() - start, PASS_SHARE));
}

static void publish_round(struct ms_account_thread *account_thread, const job_list *jobs)
{
    pthread_mutex_lock(&account_thread->lock);
    ms_vec_each(each, jobs) {
        struct ms_account_job *job = *each;
        struct ms_sharing_reading last = job->sharing.last;
        job->has_round = true;
        if (job->is_in_round || jobs->count == 1)
            job->details.overlap =
                jobs->count > 1 ? last.resident - MS_MIN(last.resident, last.proportional) : 0;
        job->details.copied = job->sharing.copied;
        job->shares_pages = ms_sharing_is_large(&job->sharing);
    }
    account_thread->round++;
    pthread_mutex_unlock(&account_thread->lock);
}

static void make_round(struct ms_account_thread *account_thread, const job_list *jobs)
{
    bool is_for_memory = account_thread->is_for_memory;
    bool shares_pages = false;
    uint64_t longest = 0;
    uint64_t total = 0;
    ms_sharings tree = {0};
    ms_vec_each(each, jobs) {
        struct ms_account_job *job = *each;
        struct ms_sharing_reading reading;
        uint64_t start = ms_own_cpu_time();
        job->is_in_round = (is_for_memory || jobs->count > 1) && !account_thread->must_stop &&
                           ms_sharing_read(job->pid, job->view, &reading);
        if (job->is_in_round) {
            ms_sharing_add(&job->sharing, reading);
            ms_vec_push(&tree, &job->sharing);
        }
        shares_pages |= ms_sharing_is_large(&job->sharing);
        uint64_t cost = ms_own_cpu_time() - start;
        longest = MS_MAX(longest, cost);
        total += cost;
    }
    ms_sharing_reconcile(&tree);
    ms_vec_free(&tree);
    publish_round(account_thread, jobs);

    uint64_t now = ms_now();
    uint64_t wait = MS_MAX(time_for(longest, account_thread->counting_share),
                           time_for(total, (is_for_memory ? ROUND_SHARE_FOR_MEMORY : ROUND_SHARE)));
    account_thread->earliest_round = now + MS_MAX(wait, ROUND_INTERVAL_AFTER_CHANGE);
    account_thread->next_round =
        now + (shares_pages && is_for_memory ? MS_MAX(wait, ROUND_INTERVAL_SHARING)
                                             : MS_MAX(4 * wait, ROUND_INTERVAL));
}

static uint64_t round_due(const struct ms_account_thread *account_thread)
{
    return account_thread->has_changed ? account_thread->earliest_round
                                       : account_thread->next_round;
}

/* Puts off a round that is due, if it would only repeat the last one. */
static bool skips_round(struct ms_account_thread *account_thread)
{
    if (account_thread->has_changed || account_thread->has_any_run ||
        ++account_thread->skipped_rounds % IDLE_READING_SHARE == 0)
        return false;
    account_thread->next_round = ms_now() + ROUND_INTERVAL;
    return true;
}

static void *work(void *context)
{
    struct ms_account_thread *account_thread = context;
    prctl(PR_SET_NAME, "memspy-account");
    for (uint64_t due = MS_NEVER; !account_thread->must_stop;) {
        struct timespec deadline = ms_timespec(MS_MIN(due, ms_now() + MS_SECOND));
        sem_clockwait(&account_thread->wakeup, CLOCK_MONOTONIC, &deadline);
        bool is_last = account_thread->wants_last_round;
        bool has_round = is_last || ms_now() >= round_due(account_thread);
        if (has_round && !is_last && skips_round(account_thread))
            has_round = false;
        if (has_round)
            account_thread->has_changed = account_thread->has_any_run = false;
        job_list jobs = list_jobs(account_thread);
        make_pass(account_thread, &jobs);
        if (has_round)
            make_round(account_thread, &jobs);
        if (is_last)
            account_thread->wants_last_round = false;
        ms_vec_free(&jobs);
        due = MS_MIN(account_thread->next_pass, round_due(account_thread));
    }
    return NULL;
}

struct ms_account_thread *ms_account_thread_start(const struct ms_sampling *options)
{
    ms_autofree struct ms_account_thread *account_thread = ms_alloc(sizeof(*account_thread));
    account_thread->is_for_memory = options->memory;
    account_thread->counting_share = (options->max_overhead ?: DEFAULT_OVERHEAD) * COUNTING_SHARE;
    sem_init(&account_thread->wakeup, 0, 0);
    pthread_mutex_init(&account_thread->lock, NULL);
    if (ms_thread_start(&account_thread->thread, work, account_thread) == 0)
        return ms_steal(account_thread);
    ms_shortage_note(ENOMEM);
    return NULL;
}

void ms_account_thread_stop(struct ms_account_thread *account_thread)
{
    if (!account_thread)
        return;
    struct timespec deadline = ms_timespec(ms_now() + FINISH_TIMEOUT);
    account_thread->must_stop = true;
    sem_post(&account_thread->wakeup);
    /* A thread that is stuck in a read may still wake, so what it uses is not freed. */
    if (pthread_clockjoin_np(account_thread->thread, NULL, CLOCK_MONOTONIC, &deadline))
        return;
    ms_vec_each(job, &account_thread->jobs)
        job_destroy(*job);
    ms_vec_free(&account_thread->jobs);
    ms_map_each(entry, &account_thread->cgroups)
        free(entry->pointer);
    ms_map_free(&account_thread->cgroups);
    free(account_thread);
}

void ms_account_thread_note_new_jobs(struct ms_account_thread *account_thread)
{
    account_thread->has_changed = true;
    sem_post(&account_thread->wakeup);
}

unsigned ms_account_thread_round(const struct ms_account_thread *account_thread)
{
    return account_thread->round;
}

void ms_account_thread_finish(struct ms_account_thread *account_thread)
{
    account_thread->wants_last_round = true;
    sem_post(&account_thread->wakeup);
    for (uint64_t deadline = ms_now() + FINISH_TIMEOUT / 2;
         account_thread->wants_last_round && ms_now() < deadline;)
        ms_sleep(MS_MILLISECOND);
}

struct ms_account_job *ms_account_job_open(struct ms_account_thread *account_thread, pid_t pid,
                                           uint64_t overlap)
{
    struct ms_account_job *job = ms_alloc(sizeof(*job));
    job->account_thread = account_thread;
    job->pid = pid;
    job->view = pid;
    job->details.overlap = overlap;
    pthread_mutex_lock(&account_thread->lock);
    ms_vec_push(&account_thread->jobs, job);
    pthread_mutex_unlock(&account_thread->lock);
    return job;
}

bool ms_account_job_read(struct ms_account_job *job, pid_t view, struct ms_size_details *ret)
{
    job->view = view;
    pthread_mutex_lock(&job->account_thread->lock);
    *ret = job->details;
    bool has_round = job->has_round;
    pthread_mutex_unlock(&job->account_thread->lock);
    return has_round;
}

void ms_account_job_note_run(struct ms_account_job *job)
{
    job->has_run = job->account_thread->has_any_run = true;
}

bool ms_account_job_shares_pages(const struct ms_account_job *job)
{
    return job && job->shares_pages;
}

bool ms_account_job_take_oom_kill(struct ms_account_job *job)
{
    pthread_mutex_lock(&job->account_thread->lock);
    struct cgroup_state *state = state_of(job);
    read_kills(state, job->cgroup);
    bool was_killed = state->untaken_kills;
    state->untaken_kills -= was_killed;
    pthread_mutex_unlock(&job->account_thread->lock);
    return was_killed;
}

void ms_account_job_close(struct ms_account_job *job)
{
    if (!job)
        return;
    job->account_thread->has_changed = true;
    job->is_closed = true;
}
