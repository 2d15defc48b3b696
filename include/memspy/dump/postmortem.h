/* Opens a core file as a process and reads its threads, for `dump --core` and `heap --core`. */
#pragma once

#include "memspy/dump/findings.h"
#include "memspy/sample/sampled_process.h"
#include "memspy/target/core.h"

/* Fails, saying what the core lacks, unless it has a Python that can be read. */
int ms_postmortem_open(struct ms_core_request request, bool native, struct ms_sampled_process **ret,
                       struct ms_error *err);
/* Fills @explanation, whose @has_locals and @has_tasks say what to read. */
void ms_postmortem_read(struct ms_sampled_process *sampled, struct ms_explanation *explanation);
