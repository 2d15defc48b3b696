/* Whose code a frame is, as far as its path tells. */
#pragma once

#include "memspy/profile/profile.h"

enum ms_origin {
    MS_ORIGIN_USER,
    MS_ORIGIN_LIBRARY,
    MS_ORIGIN_STANDARD,
    MS_ORIGIN_NATIVE,
    MS_ORIGIN_NONE, /* a mark, such as a gap */
};

enum ms_origin ms_frame_origin(const struct ms_frame *frame);
/* "user", "library", "standard", "native" or "none". */
const char *ms_origin_name(enum ms_origin origin);
