/* Reads what stall_triggers.c needs from the output of `memspy dump --json`. */
#pragma once

#include <stdbool.h>

#include "memspy/base/vec.h"

struct ms_dump_verdict {
    char *text; /* as a dump's first line has it */
    ms_pid_list threads;
};

/* A zeroed one is empty. */
struct ms_dump_findings {
    MS_VEC(struct ms_dump_verdict) verdicts; /* but for a held GIL, which samples show */
    char *wait;                              /* of one thread, or NULL */
    bool awaits_input;                       /* it is for a connection, or for standard input */
};

/* @json may be NULL or damaged, and there are then no findings. */
struct ms_dump_findings ms_dump_findings_read(const char *json, pid_t tid);
void ms_dump_findings_free(struct ms_dump_findings *findings);
