/* A thread that keeps each process's books and roster, since a large heap takes long to read. */
#pragma once

#include "memspy/memory/polled_blocks.h"

struct ms_stats_thread;
struct ms_stats_job;

struct ms_stats_thread *ms_stats_thread_create(struct ms_event_queue *queue);
/* False if its thread is stuck in a read, and may yet use the mailbox. */
bool ms_stats_thread_destroy(struct ms_stats_thread *stats_thread);

/* NULL if the process cannot be opened. */
struct ms_stats_job *ms_stats_job_open(struct ms_stats_thread *stats_thread,
                                       struct ms_process_label *process,
                                       const struct ms_runtime *runtime);
/* Hands over @blocks and @blind_spots, and fetches the survey, unless that means waiting. */
void ms_stats_job_exchange(struct ms_stats_job *job, ms_blocks *blocks, unsigned blind_spots,
                           struct ms_allocator_info *allocators);
void ms_stats_job_close(struct ms_stats_job *job);
