/* A frame in JSON, as both `dump --json` and `report -f json` give it. */
#pragma once

#include "memspy/profile/profile.h"
#include "memspy/report/json.h"

json_t *ms_frame_json(const struct ms_frame *frame);
