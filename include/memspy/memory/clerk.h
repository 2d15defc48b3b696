/* A thread that keeps each process's books and roster, since a large heap takes long to read. */
#pragma once

#include "memspy/memory/roster.h"

struct ms_clerk;
struct ms_account;

struct ms_clerk *ms_clerk_create(struct ms_mailbox *mailbox);
/* False if its thread is stuck in a read, and may yet use the mailbox. */
bool ms_clerk_destroy(struct ms_clerk *clerk);

/* NULL if the process cannot be opened. */
struct ms_account *ms_account_open(struct ms_clerk *clerk, struct ms_process_label *process,
                                   const struct ms_runtime *runtime);
/* Hands over @blocks and @blind_spots, and fetches the survey, unless that means waiting. */
void ms_account_visit(struct ms_account *account, ms_blocks *blocks, unsigned blind_spots,
                      struct ms_survey *survey);
void ms_account_close(struct ms_account *account);
