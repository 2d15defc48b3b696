/*
 * Decodes a capture's chunks into the structs of a profile, and checks them, since the bytes are
 * not trusted. capture_reader.c calls it, and capture_limits.c uses ms_chunk_unpack.
 */
#pragma once

#include "memspy/base/pool.h"
#include "memspy/profile/capture_blocks.h"
#include "memspy/profile/profile.h"

/* The most rows in any one table. */
#define MS_CAPTURE_ROWS_MAX ((size_t)1 << 24)

struct ms_capture_decoder {
    struct ms_block_reader blocks;
    /*
     * The tables, numbered as in the file and without the maps for look-up. The timeline holds only
     * the latest chunk.
     */
    struct ms_profile contents;

    MS_VEC(const char *) strings;
    uint64_t sample_date, size_date, interval_date, block_date, level_reading_date, page_date,
        end_date;
    uint64_t weight;
};

/* Reads as far as the recording's settings. Errors are worded to follow the file's name. */
int ms_capture_decoder_open(struct ms_capture_decoder *decoder, struct ms_bytes file,
                            struct ms_error *err);
/* Decodes the next chunk. Returns 1, 0 if no whole chunk is left, or -1 for damage. */
int ms_capture_decoder_next(struct ms_capture_decoder *decoder, struct ms_error *err);
/* Call this even if opening failed. */
void ms_capture_decoder_close(struct ms_capture_decoder *decoder);

/* Unpacks the message in @bytes into @pool, unchecked. NULL if it is malformed or too large. */
const struct MsPb__Chunk *ms_chunk_unpack(const ms_buffer *bytes, struct ms_pool *pool);
