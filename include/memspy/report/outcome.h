/*
 * Puts into words the peak of a recording and the ends of its processes, which every recording has.
 * The report writers, cli/ and the daemon's log use it.
 */
#pragma once

#include "memspy/report/report.h"

/* "Peak 1.85 GiB at 34.4 s". The caller frees this text, and that of the next function. */
char *ms_peak_text(const struct ms_leak_estimate *estimate);
/* "Worker 28443 was killed by SIGKILL at 04:27:54, at 603 MiB, in export (app.py:25)." */
char *ms_end_text(const struct ms_profile *profile, const struct ms_end *end);
/* "SIGKILL", or NULL if the process exited or the cause is unknown. */
char *ms_end_signal_name(const struct ms_end *end);

/* Whether memory rose so far that a report of time should mention it. */
bool ms_peak_is_notable(const struct ms_leak_estimate *estimate);
/* Writes the peak, and up to @limit of the lines that raised memory to it. */
void ms_write_peak(FILE *out, const struct ms_leak_estimate *estimate, size_t limit);
/* Writes a line for each of up to @limit ends, deaths first. */
void ms_write_ends(FILE *out, const struct ms_profile *profile, size_t limit);
/* Writes what is worth saying of both beside the report's view. */
void ms_write_outcome(FILE *out, const struct ms_report *report, size_t limit);
