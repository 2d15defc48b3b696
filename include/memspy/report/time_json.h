/* The findings about time, and a comparison, as members of the object that profile_json.c writes.
 */
#pragma once

#include "memspy/report/json.h"
#include "memspy/report/report.h"

void ms_add_time_json(json_t *root, const struct ms_report *report);
