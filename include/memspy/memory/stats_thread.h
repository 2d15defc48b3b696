/*
 * A thread that reads each process's allocator statistics and polls its blocks. A large heap takes
 * long to read, and the sampler must not wait for that. tracker.c owns the thread and opens a job
 * for each process; the engine exchanges data with that job.
 */
#pragma once

#include "memspy/memory/polled_blocks.h"

struct ms_stats_thread;
struct ms_stats_job;

struct ms_stats_thread *ms_stats_thread_create(struct ms_event_queue *queue);
/* Returns false, and frees nothing, if the thread is stuck in a read and may yet use the queue. */
bool ms_stats_thread_destroy(struct ms_stats_thread *stats_thread);

/* Starts reading a process. Returns NULL if it cannot be opened, or the thread cannot start. */
struct ms_stats_job *ms_stats_job_open(struct ms_stats_thread *stats_thread,
                                       struct ms_process_label *process,
                                       const struct ms_runtime *runtime, unsigned blind_spots);
/*
 * Hands over @blocks and @blind_spots, and copies the latest state to @allocators. Does nothing if
 * that would mean waiting for the lock.
 */
void ms_stats_job_exchange(struct ms_stats_job *job, ms_blocks *blocks, unsigned blind_spots,
                           struct ms_allocator_info *allocators);
/* Leaves @job for the stats thread to free. */
void ms_stats_job_close(struct ms_stats_job *job);
