/* Puts a hang into one sentence that names its cause and its lines, for dump_verdicts.c. */
#pragma once

#include "memspy/profile/dump.h"

struct ms_verdict_line {
    const char *kind;
    char *text;
    ms_pid_list threads;
    ms_pid_list processes; /* empty if they are all in the process that has the verdict */
    bool is_inferred;
};

struct ms_verdict_line ms_hang_verdict(const struct ms_hang *hang);
/* Returns the clause that ends a verdict which @way_out puts in doubt, or "". */
const char *ms_way_out_words(enum ms_way_out way_out);
