/* One sample of every thread, for dump and doctor. */
#pragma once

#include "memspy/cli/session.h"

/* Opens the session and leaves the samples in its news. */
int ms_glance(struct ms_session *session, const struct ms_options *options, pid_t pid,
              struct ms_error *err);
/* After that: fails if some thread could not be read. */
int ms_glance_check_threads(const struct ms_session *session, struct ms_error *err);
