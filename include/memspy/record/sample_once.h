/* Takes one sample of every thread, for `memspy dump` and `memspy doctor`. */
#pragma once

#include "memspy/record/session.h"

/* Opens @session and leaves the samples in its @events. */
int ms_sample_once(struct ms_session *session, struct ms_session_settings settings, pid_t pid,
                   struct ms_error *err);
/* Lets daemons resume and restores the signals. Call it when no more threads will be stopped. */
void ms_sample_once_end(struct ms_session *session);
/* Fails if the thread could not be read. */
int ms_sample_once_check_sample(const struct ms_sample *sample, struct ms_error *err);
