/* Records until the end and writes the result, for `attach` and `run`. */
#pragma once

#include "memspy/cli/options.h"
#include "memspy/record/session.h"

/* Call it before recording. Fails if --memory cannot work, or the result could not be written. */
int ms_record_check(const struct ms_options *options, struct ms_error *err);
/* Returns memspy's exit status, having printed any error. Close @session afterwards. */
int ms_record(struct ms_session *session, const struct ms_options *options, pid_t pid);
