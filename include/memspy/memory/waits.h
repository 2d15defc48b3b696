/* An ignored signal still wakes a thread that is traced. This says when that is harmless. */
#pragma once

#include "memspy/memory/hunt.h"

/* Whether the code that made this fragile call is known to go on after EINTR. */
bool ms_wait_is_retried(struct ms_hunt *hunt, const struct ms_syscall *call, uint64_t sp);
bool ms_wait_may_be_held(struct ms_hunt *hunt, const struct ms_task_view *view);
