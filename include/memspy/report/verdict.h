/* What --memory found, in words. */
#pragma once

#include "memspy/report/report.h"

/* "Resident size grew by 19.2 MiB in 10.00 s ...", or "No leak seen ...". The caller frees it. */
char *ms_verdict_headline(const struct ms_leak_estimate *estimate);
/* A row for each of the first @limit holders, with its source, its callers and its blocks. */
void ms_write_holders(FILE *out, const struct ms_profile *profile,
                      const struct ms_leak_estimate *estimate, size_t limit);
/* What is unexplained, and what else has grown; a line each. */
void ms_write_remarks(FILE *out, const struct ms_leak_estimate *estimate);
/* All three. */
void ms_write_verdict(FILE *out, const struct ms_profile *profile,
                      const struct ms_leak_estimate *estimate, size_t limit);
/* What could not be seen, a line each; usually nothing. */
void ms_write_blind_spots(FILE *out, const struct ms_leak_estimate *estimate);

/* These are for the caller to free. What @write prints. */
char *ms_leak_estimate_text(void (*write)(FILE *, const struct ms_leak_estimate *),
                            const struct ms_leak_estimate *estimate);
/* "Python blocks of 64 bytes" */
char *ms_bucket_text(unsigned bucket);
/* "Bytes still held", or "Bytes allocated" and how far that holds. Not for time. */
char *ms_view_caption(enum ms_view view, const struct ms_leak_estimate *estimate);
/* "18.1 MiB to 20.4 MiB" */
char *ms_holder_range_text(const struct ms_holder *holder);
