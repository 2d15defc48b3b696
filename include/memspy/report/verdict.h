/* Puts the verdict on growth into words, for the report writers, cli/ and top. */
#pragma once

#include "memspy/report/report.h"

/* "growing", "steady" or "unknown". */
const char *ms_verdict_name(enum ms_verdict verdict);
/* Returns the bytes by which memory has grown: by the kernel's account, or in use if that is more.
 */
double ms_verdict_growth(const struct ms_leak_estimate *estimate);
/* "Resident size grew by 19.2 MiB in 10.00 s ...", or "No leak seen ...". The caller frees it. */
char *ms_verdict_headline(const struct ms_leak_estimate *estimate);
/* Writes the headline, the holders, the other parts and the processes, with @limit rows in a list.
 */
void ms_write_verdict(FILE *out, const struct ms_leak_estimate *estimate, size_t limit);
/* Writes the other parts, the limit and which other resources have grown, one a line. */
void ms_write_remarks(FILE *out, const struct ms_leak_estimate *estimate);
/* Writes what --memory could not observe, one a line; usually nothing. */
void ms_write_blind_spots(FILE *out, const struct ms_leak_estimate *estimate);

/* Returns what @write prints. The caller frees this text, and that of the next function. */
char *ms_leak_estimate_text(void (*write)(FILE *, const struct ms_leak_estimate *),
                            const struct ms_leak_estimate *estimate);
/* "Bytes still held", or "Bytes allocated" with a warning if that is low. Not for MS_VIEW_TIME. */
char *ms_view_caption(enum ms_view view, const struct ms_leak_estimate *estimate);
