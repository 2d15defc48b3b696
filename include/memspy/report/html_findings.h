/* The findings that the page opens with, as facts for page/findings.js. For html.c. */
#pragma once

#include "memspy/report/json.h"
#include "memspy/report/report.h"

/* Returns the mode that the page starts in. In wall time, idle threads would bury all that ran. */
enum ms_mode ms_opening_mode(const struct ms_report *report);
json_t *ms_findings_json(const struct ms_report *report);
