/* Why the kernel refuses access to a process, and what the user can do about it. */
#pragma once

#include <sys/types.h>

#include "memspy/base/error.h"

/* Fills @err with the cause and remedy of a refusal to read the thread @id. Returns -1. */
int ms_explain_unreadable(pid_t id, struct ms_error *err);
/* The same for a refusal to trace a thread whose memory can be read. */
int ms_explain_untraceable(pid_t id, struct ms_error *err);
