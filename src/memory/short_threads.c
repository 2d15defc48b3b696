#include "memspy/memory/short_threads.h"

#include "memspy/base/clock.h"

#define REVIEW_INTERVAL (100 * MS_MILLISECOND)
/* The factor on the sums at each review. Nearer to 1, the weight follows a change of load later. */
#define DECAY 0.95
/* In bytes: a rise that no sample claims starts the tracing, for WANTED_TIME at the least. */
#define UNCLAIMED_MIN (UINT64_C(128) << 10)
#define WANTED_TIME (10 * MS_SECOND)
/* With more threads, counting their faults takes too long. */
#define THREADS_MAX 256
/* A thread that starts or ends during the count puts it off by about this many faults. */
#define FAULTS_MIN 32

/* The process's count includes the threads that have ended. */
static uint64_t count_ended_faults(struct ms_sampled_process *sampled)
{
    struct ms_stat stat = ms_process_stat(&sampled->process);
    uint64_t faults = ms_stat_faults(&stat);
    ms_pid_list tids = {0};
    ms_process_list_threads(&sampled->process, &tids);
    ms_vec_each(tid, &tids) {
        struct ms_task task;
        ms_task_init(&task, &sampled->process, *tid);
        faults -= MS_MIN(faults, ms_task_usage(&task).faults);
    }
    ms_vec_free(&tids);
    return faults;
}

void ms_short_threads_review(struct ms_short_threads *threads, struct ms_sampled_process *sampled,
                             uint64_t now)
{
    uint64_t unclaimed = sampled->pages.unclaimed;
    threads->unclaimed = MS_MIN(threads->unclaimed, unclaimed);
    bool has_risen = unclaimed - threads->unclaimed >= UNCLAIMED_MIN;
    threads->are_wanted &= now < threads->wanted_until;
    if (now - threads->reviewed_at < REVIEW_INTERVAL || !(has_risen || threads->are_wanted) ||
        sampled->threads.count > THREADS_MAX)
        return;
    uint64_t before = threads->ended_faults;
    threads->ended_faults = MS_MAX(before, count_ended_faults(sampled));
    uint64_t faults = threads->reviewed_at ? threads->ended_faults - before : 0;
    threads->reviewed_at = now;
    threads->unclaimed = has_risen ? unclaimed : threads->unclaimed;
    threads->all_faults = threads->are_wanted ? threads->all_faults * DECAY + (double)faults : 0;
    threads->traced_faults *= threads->are_wanted ? DECAY : 0;
    if (faults >= FAULTS_MIN && now - sampled->pages.rose_at < MS_SECOND) {
        threads->are_wanted = true;
        threads->wanted_until = now + WANTED_TIME;
    }
}

double ms_short_threads_weight(const struct ms_short_threads *threads)
{
    return threads->traced_faults >= 1 ? MS_MAX(threads->all_faults / threads->traced_faults, 1)
                                       : 1;
}
