/*
 * Decides, for cli/load.c, which part of each capture in a folder is read. A copy of a capture, or
 * a cut that `memspy report` saved from it, has the same samples, and those must count once.
 */
#pragma once

#include "memspy/profile/capture_reader.h"

struct ms_folder_capture {
    struct ms_capture_outline outline;
    size_t size; /* of the file */
    bool is_in_ring;
};

struct ms_capture_part {
    uint64_t start; /* the date of its beginning; first, for sorting */
    uint64_t from;  /* the dates to select: 0 and MS_NEVER where nothing is left out */
    uint64_t to;
    size_t capture; /* an index */
};

typedef MS_VEC(struct ms_capture_part) ms_capture_parts;

/*
 * Adds to @ret the parts of the capture at @index that no other one supplies. Returns whether that
 * is the whole capture.
 */
bool ms_add_unique_parts(const struct ms_folder_capture *captures, size_t count, size_t index,
                         ms_capture_parts *ret);
