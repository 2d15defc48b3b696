/* Recording to the end and writing the result, for attach and run. */
#pragma once

#include "memspy/cli/session.h"

/* Returns memspy's exit status, having printed any error. Close @session afterwards. */
int ms_record(struct ms_session *session, const struct ms_options *options, pid_t pid);
