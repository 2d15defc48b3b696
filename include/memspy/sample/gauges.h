/*
 * Reads each process's size and CPU time for the capture, and reports how it ends. process_set.c
 * calls it for each member.
 */
#pragma once

#include "memspy/sample/account_thread.h"
#include "memspy/sample/tick_context.h"

/* A zeroed one is ready. The vectors hold what was read since the caller last emptied them. */
struct ms_gauge_reader {
    struct ms_account_thread *account_thread;
    unsigned round; /* of that thread, which the latest gauges are from */
    bool has_new_jobs;
    ms_gauges gauges;
    ms_process_ends ends;
};

/* Starts the account of a process whose Python has been found. @parent may be NULL. */
void ms_gauges_open(struct ms_gauge_reader *reader, const struct ms_sampling *options,
                    struct ms_sampled_process *sampled, const struct ms_sampled_process *parent);
/* Returns whether all processes need a gauge now, because their shared pages were counted anew. */
bool ms_gauges_begin_round(struct ms_gauge_reader *reader);
/* Adds a gauge if one is due, if the size has changed much, or with @is_forced. */
void ms_gauges_read(struct ms_gauge_reader *reader, struct ms_sampled_process *sampled,
                    uint64_t now, bool is_forced);
/* Keeps the process's last stack current while none of its threads is sampled. */
void ms_gauges_note_sleeper(struct ms_tick_context *tick_context,
                            struct ms_sampled_process *sampled, uint64_t now);
/* Call when the program has gone, before it is forgotten. The process may only have called exec. */
void ms_gauges_note_program_end(struct ms_gauge_reader *reader,
                                const struct ms_tick_context *tick_context,
                                struct ms_sampled_process *sampled, uint64_t now);
/* Call when the process is known to have ended. */
void ms_gauges_note_end(struct ms_gauge_reader *reader, struct ms_sampled_process *sampled);
void ms_gauge_reader_free(struct ms_gauge_reader *reader);
