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
/* Returns the top-level package or module of a Python frame, which the caller frees. */
char *ms_frame_package(const struct ms_frame *frame);
/* Whether @frame is of importlib's machinery, which runs between a module and its importer. */
bool ms_is_import_machinery(const struct ms_frame *frame);
