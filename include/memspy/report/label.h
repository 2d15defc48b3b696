/*
 * Formats frames, threads and processes as one line of escaped text, for the report writers and
 * top. The caller frees the results.
 */
#pragma once

#include "memspy/profile/origin.h"

/* "function (file:line)", or "function (library)" for native code with no line. */
char *ms_frame_label(const struct ms_frame *frame);
/* "function (file)" or "function (library)", with the file cut down to its last parts. */
char *ms_short_label(const struct ms_frame *frame, bool with_line);
/* "thread 4242 (MainThread)", or "thread 4242/7 (MainThread)" with its id in its own namespace. */
char *ms_thread_text(const struct ms_thread *thread);
/* "process 4242 (python app.py)", with a second id if it has one in its own namespace. */
char *ms_process_text(const struct ms_profiled_process *process);
/* "Process 4242, Python 3.13.1: python app.py" */
char *ms_profile_title(const struct ms_profile *profile);
