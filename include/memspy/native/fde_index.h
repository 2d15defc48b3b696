/*
 * Builds the search table of .eh_frame_hdr for an object that was linked without one, as musl-gcc
 * and static links do. unwind.c serves it to libunwind in place of the missing section.
 */
#pragma once

#include "memspy/native/binary.h"

/* Laid out as in .eh_frame_hdr. Both are offsets from the start of the object in memory. */
struct ms_fde_entry {
    int32_t function;
    int32_t fde;
};

/* Sorted by function. */
typedef MS_VEC(struct ms_fde_entry) ms_fde_index;

/* Leaves @ret empty if the file of @binary is out of reach: only its headers locate .eh_frame. */
void ms_fde_index_build(const struct ms_binary *binary, const struct ms_image *image,
                        ms_fde_index *ret);
