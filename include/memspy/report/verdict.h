/* Puts the leak estimate of --memory into words, for the report writers, cli/ and top. */
#pragma once

#include "memspy/report/report.h"

/* "Resident size grew by 19.2 MiB in 10.00 s ...", or "No leak seen ...". The caller frees it. */
char *ms_verdict_headline(const struct ms_leak_estimate *estimate);
/* Writes a row for each of the first @limit holders, with its source, callers and block size. */
void ms_write_holders(FILE *out, const struct ms_profile *profile,
                      const struct ms_leak_estimate *estimate, size_t limit);
/* Writes the unexplained growth, and which other resources have grown, one a line. */
void ms_write_remarks(FILE *out, const struct ms_leak_estimate *estimate);
/* Writes the headline, the holders and the remarks. */
void ms_write_verdict(FILE *out, const struct ms_profile *profile,
                      const struct ms_leak_estimate *estimate, size_t limit);
/* Writes what --memory could not observe, one a line; usually nothing. */
void ms_write_blind_spots(FILE *out, const struct ms_leak_estimate *estimate);

/* Returns what @write prints. The caller frees this text, and that of the functions below. */
char *ms_leak_estimate_text(void (*write)(FILE *, const struct ms_leak_estimate *),
                            const struct ms_leak_estimate *estimate);
/* "Python blocks of 64 bytes" */
char *ms_bucket_text(unsigned bucket);
/* "Bytes still held", or "Bytes allocated" with a warning if that is low. Not for MS_VIEW_TIME. */
char *ms_view_caption(enum ms_view view, const struct ms_leak_estimate *estimate);
/* "18.1 MiB to 20.4 MiB" */
char *ms_holder_range_text(const struct ms_holder *holder);
