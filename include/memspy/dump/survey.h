/* Follows where one process's tasks wait, without ever stopping it. */
#pragma once

#include "memspy/dump/finder.h"

struct ms_survey;

/* NULL if the process no longer runs that program. */
struct ms_survey *ms_survey_open(struct ms_process_label *process, uint64_t period);
/* Credits each task with the time since the last call, and reads them again. False at its end. */
bool ms_survey_update(struct ms_survey *survey, uint64_t now, ms_samples *ret);
/* Credits them up to @now and sends all. The time until the next update then counts for none. */
void ms_survey_rest(struct ms_survey *survey, uint64_t now, ms_samples *ret);
void ms_survey_close(struct ms_survey *survey);
