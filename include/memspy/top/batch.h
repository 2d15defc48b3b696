/*
 * Prints top's tables as plain text, for a pipe and for the scrollback after top exits. For
 * cli/top.c.
 */
#pragma once

#include "memspy/report/report.h"
#include "memspy/top/history.h"

/* Prints @picture. @report gives the profile, and says which tables to print. */
void ms_top_print(FILE *out, const struct ms_report *report, const struct ms_top_picture *picture);
