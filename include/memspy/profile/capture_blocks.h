/*
 * The framing of a capture file: a header, then checksummed blocks that share one zstd stream. Each
 * block holds one chunk of capture.proto. The capture writer and decoder call it, and cli/ uses it
 * to recognize a capture.
 */
#pragma once

#include <stdbool.h>

#include "memspy/base/buffer.h"
#include "memspy/base/error.h"

#define MS_CAPTURE_VERSION 1
#define MS_CAPTURE_HEADER_SIZE 16
/* In bytes, unpacked: a larger chunk counts as damage. */
#define MS_CHUNK_SIZE_MAX ((size_t)16 << 20)
/* In microseconds. The sum of two such dates in nanoseconds still fits in 64 bits. */
#define MS_CAPTURE_DATE_MAX (UINT64_C(1) << 53)

/* A zeroed one is ready. */
struct ms_block_writer {
    struct ZSTD_CCtx_s *compressor;
};

/* Adds to @out the block for @chunk, after the header if it is the first. */
void ms_block_write(struct ms_block_writer *writer, struct ms_bytes chunk, uint64_t date,
                    ms_buffer *out);
void ms_block_writer_free(struct ms_block_writer *writer);

struct ms_block_reader {
    struct ms_bytes file;
    size_t offset; /* of the current block */
    size_t next;
    uint64_t date; /* up to which the file is complete, with the current block */
    struct ms_bytes packed;
    struct ZSTD_DCtx_s *decompressor;
    ms_buffer chunk;
};

bool ms_starts_like_capture(struct ms_bytes file);
/* Errors are worded to follow the file's name. */
int ms_block_reader_open(struct ms_block_reader *reader, struct ms_bytes file,
                         struct ms_error *err);
/* Moves to the next block. Returns 1, 0 if no whole block is left, or -1 for damage. */
int ms_block_next(struct ms_block_reader *reader, struct ms_error *err);
/* Decompresses the block into reader->chunk. Every block before it must have been unpacked. */
int ms_block_unpack(struct ms_block_reader *reader, struct ms_error *err);
/* Sets @err to say that the current block is damaged. Returns -1. */
int ms_block_damaged(const struct ms_block_reader *reader, const char *fault, struct ms_error *err);
void ms_block_reader_free(struct ms_block_reader *reader);
