/* Every task of a process that stands still, and who awaits each. */
#pragma once

#include "memspy/explain/finder.h"

/* The explanation's threads must have been read, since a running task's frames are theirs. */
void ms_tasks_read(struct ms_task_finder *finder, struct ms_lens *lens,
                   struct ms_explanation *explanation);
