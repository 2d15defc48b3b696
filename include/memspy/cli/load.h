/* Reads a capture, or a folder of captures, for `memspy report`. */
#pragma once

#include "memspy/cli/times.h"
#include "memspy/profile/selection.h"

/* @range takes the place of the selection's dates. Fails if they or its filter leave nothing. */
int ms_load(struct ms_profile *profile, const char *path, struct ms_moments range,
            struct ms_selection selection, struct ms_error *err);
