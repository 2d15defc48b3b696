/*
 * A thread that reads the slow parts of the kernel's account of each process: shared pages, swap
 * and the cgroup. Counting shared pages walks the page tables, and the sampler must not wait for
 * that. process_set.c owns the thread, and opens a job for each process that runs Python.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "memspy/sample/options.h"
#include "memspy/sample/sizes.h"

struct ms_account_thread;
struct ms_account_job;

/* Returns NULL, and notes the shortage, if the thread cannot start. */
struct ms_account_thread *ms_account_thread_start(const struct ms_sampling *options);
void ms_account_thread_stop(struct ms_account_thread *account_thread);
/*
 * Returns a number that changes when the shared pages of all processes have been counted anew.
 * Sizes add up only if they are from one such round.
 */
unsigned ms_account_thread_round(const struct ms_account_thread *account_thread);
/* Has shared pages counted once more, and waits for that, but not for long. */
void ms_account_thread_finish(struct ms_account_thread *account_thread);

/* @overlap is what to assume until the first round. */
struct ms_account_job *ms_account_job_open(struct ms_account_thread *account_thread, pid_t pid,
                                           uint64_t overlap);
/* Call once all the processes that were found together have their jobs. */
void ms_account_thread_note_new_jobs(struct ms_account_thread *account_thread);
/* Gets the latest details but for the files. @view is a live thread. False before the first round.
 */
bool ms_account_job_read(struct ms_account_job *job, pid_t view, struct ms_size_details *ret);
/* Whether the process had pages in common with another since a fork, at the last round. */
bool ms_account_job_shares_pages(const struct ms_account_job *job);
/* Whether the cgroup has just counted a kill by the OOM killer that no other job has taken. */
bool ms_account_job_take_oom_kill(struct ms_account_job *job);
/* Call this when the process has used CPU time. Otherwise it is seldom read again. */
void ms_account_job_note_run(struct ms_account_job *job);
/* Leaves @job for the thread to free. */
void ms_account_job_close(struct ms_account_job *job);
