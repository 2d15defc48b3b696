/* top for a pipe, and for the terminal's history once top has ended. */
#pragma once

#include "memspy/report/report.h"
#include "memspy/top/history.h"

/* The report names the profile and says which tables to print. */
void ms_top_print(FILE *out, const struct ms_report *report, const struct ms_top_picture *picture);
