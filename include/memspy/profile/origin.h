/*
 * Tells from its path whose code a frame is. The reports label frames by it, and the leak estimate
 * chooses by it which line to blame.
 */
#pragma once

#include "memspy/profile/profile.h"

enum ms_origin {
    MS_ORIGIN_USER,
    MS_ORIGIN_LIBRARY,
    MS_ORIGIN_STANDARD,
    MS_ORIGIN_NATIVE,
    MS_ORIGIN_NONE, /* a marker, such as an unwind gap */
};

enum ms_origin ms_frame_origin(const struct ms_frame *frame);
/* "user", "library", "standard", "native" or "none". */
const char *ms_origin_name(enum ms_origin origin);
