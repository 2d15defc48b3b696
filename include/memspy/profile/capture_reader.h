/*
 * Adds the selected part of a capture to a profile, with only the frames and threads that it needs.
 * cli/load.c calls it, and record/capture_sink.c to read its own capture back.
 */
#pragma once

#include "memspy/profile/capture_blocks.h"
#include "memspy/profile/selection.h"

struct ms_capture_outline {
    uint64_t start; /* first, for sorting */
    uint64_t end;   /* of the part that is whole */
    uint64_t id;    /* of the recording that it is part of */
    bool damaged;
    bool is_written_at_once; /* as by `memspy report`; a recording appends to its file */
};

/*
 * Finds a capture's dates and id. Damage after its first chunk only sets ret->damaged. Errors are
 * worded to follow the file's name.
 */
int ms_capture_outline(struct ms_bytes file, struct ms_capture_outline *ret, struct ms_error *err);
/*
 * Adds @selection of @file to @profile, which is zeroed or holds earlier captures. Damage after the
 * selection does not matter; with damage inside it, the profile ends where that begins.
 */
int ms_capture_read(struct ms_profile *profile, struct ms_bytes file,
                    const struct ms_selection *selection, struct ms_error *err);
