/*
 * Runs `memspy dump` or `memspy heap` for the daemon's triggers, one at a time. They are processes
 * of their own, since they may exit, reset signals, or make themselves the OOM killer's choice.
 */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdint.h>

#include "memspy/base/error.h"

struct ms_subcommand {
    pid_t pid; /* 0 if none is running */
    uint64_t deadline;
    int output; /* its standard output and error, in memory; or -1 */
    int errors;

    /* Commands are started by a thread that has kept the priority which the main thread gives up.
     */
    pthread_t starter;
    bool has_starter;
    sem_t asked;
    sem_t answered;
    char *const *arguments; /* NULL to end that thread */
};

int ms_subcommand_open(struct ms_subcommand *command, struct ms_error *err);
/* Kills a command that still runs. */
void ms_subcommand_close(struct ms_subcommand *command);

/* @arguments follow the program's name. The command is killed after @patience. */
bool ms_subcommand_start(struct ms_subcommand *command, const char *const *arguments,
                         uint64_t patience);
/* Returns whether the command has just ended. Its output can then be read. */
bool ms_subcommand_poll(struct ms_subcommand *command);
void ms_subcommand_kill(struct ms_subcommand *command);
/* Returns up to @limit bytes of what it printed, or else NULL. The caller frees it. */
char *ms_subcommand_output(const struct ms_subcommand *command, size_t limit, size_t *size);
/* Returns its last message, or a word on why there is none. The caller frees it. */
char *ms_subcommand_complaint(const struct ms_subcommand *command);
