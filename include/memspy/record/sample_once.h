/* One sample of every thread, for dump and doctor. */
#pragma once

#include "memspy/record/session.h"

/* Opens the session and leaves the samples in its news. */
int ms_sample_once(struct ms_session *session, struct ms_session_settings settings, pid_t pid,
                   struct ms_error *err);
/* Once no thread is to be stopped any more. */
void ms_sample_once_end(struct ms_session *session);
/* Fails if the thread could not be read. */
int ms_sample_once_check_sample(const struct ms_sample *sample, struct ms_error *err);
