/* A frame in JSON, as both `dump --json` and `report -f json` give it. */
#pragma once

#include "memspy/profile/profile.h"
#include "memspy/report/json.h"

json_t *ms_frame_json(const struct ms_frame *frame);
/* Returns the frames of @stack, outermost first. */
json_t *ms_stack_json(const struct ms_profile *profile, uint32_t stack);
/* Returns the function and the file of the frame at @index, as the start of a table's row. */
json_t *ms_place_json(const struct ms_profile *profile, uint32_t index, bool with_line);
/* Returns @date in seconds from the start of the recording. */
json_t *ms_moment_json(const struct ms_profile *profile, uint64_t date);
