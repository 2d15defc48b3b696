/* Writes the report that the command line asks for, for attach, run, report and top. */
#pragma once

#include "memspy/base/output.h"
#include "memspy/cli/options.h"

/* The report that @options ask for. Fills @estimate, if the profile has memory. */
struct ms_report ms_output_plan_report(const struct ms_options *options,
                                       const struct ms_profile *profile,
                                       struct ms_leak_estimate *estimate);
/* Writes @report to @path, or to standard output if that is NULL or "-". */
int ms_output_report(const char *path, const struct ms_format *format,
                     const struct ms_report *report, struct ms_error *err);
