#include "memspy/profile/capture_blocks.h"

#include <endian.h>
#include <libdeflate.h>
#include <stddef.h>
#include <string.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "memspy/base/clock.h"

#define COMPRESSION_LEVEL 3 /* zstd's default */
/* The log2 of zstd's window in bytes: what is written, and the most that a reader allocates. */
#define WINDOW_LOG 18
#define WINDOW_LOG_MAX 23

static const uint8_t magic[8] = {0x89, 'M', 'S', 'P', 'Y', '\r', '\n', 0x1a};

/* Numbers are little-endian. Each header ends with the CRC-32 of the rest of it. */
struct file_header {
    uint8_t magic[sizeof(magic)];
    uint32_t version;
    uint32_t check;
};

struct __attribute__((packed)) block_header {
    uint32_t size;
    uint64_t date;
    uint32_t contents_check;
    uint32_t check;
};

static uint32_t checksum(const void *bytes, size_t size)
{
    return htole32(libdeflate_crc32(0, bytes, size));
}

static void begin(struct ms_block_writer *writer, ms_buffer *out)
{
    writer->compressor = ZSTD_createCCtx();
    if (!writer->compressor)
        ms_out_of_memory();
    ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
    ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_windowLog, WINDOW_LOG);

    struct file_header header = {.version = htole32(MS_CAPTURE_VERSION)};
    memcpy(header.magic, magic, sizeof(magic));
    header.check = checksum(&header, offsetof(struct file_header, check));
    ms_buffer_add(out, &header, sizeof(header));
}

void ms_block_write(struct ms_block_writer *writer, struct ms_bytes chunk, uint64_t date,
                    ms_buffer *out)
{
    if (!writer->compressor)
        begin(writer, out);
    size_t start = out->count + sizeof(struct block_header);
    out->count = start;
    ZSTD_inBuffer input = {chunk.data, chunk.size, 0};
    for (size_t left = 1; left;) {
        ms_vec_reserve(out, out->count + ZSTD_compressBound(chunk.size));
        ZSTD_outBuffer output = {out->items, out->capacity, out->count};
        left = ZSTD_compressStream2(writer->compressor, &output, &input, ZSTD_e_flush);
        if (ZSTD_isError(left))
            ms_out_of_memory();
        out->count = output.pos;
    }

    struct block_header header = {.size = htole32((uint32_t)(out->count - start)),
                                  .date = htole64(date / MS_MICROSECOND),
                                  .contents_check =
                                      checksum(out->items + start, out->count - start),
                                  .check = 0};
    header.check = checksum(&header, offsetof(struct block_header, check));
    memcpy(out->items + start - sizeof(header), &header, sizeof(header));
}

void ms_block_writer_free(struct ms_block_writer *writer)
{
    ZSTD_freeCCtx(ms_steal(writer->compressor));
}

bool ms_starts_like_capture(struct ms_bytes file)
{
    return file.size && memcmp(file.data, magic, MS_MIN(file.size, sizeof(magic))) == 0;
}

int ms_block_reader_open(struct ms_block_reader *reader, struct ms_bytes file, struct ms_error *err)
{
    struct file_header header;
    *reader = (struct ms_block_reader){.file = file, .next = sizeof(header)};
    if (!file.size)
        return ms_fail(err, MS_ERR_BAD_FILE, "is empty, not a memspy capture");
    if (!ms_starts_like_capture(file))
        return ms_fail(err, MS_ERR_BAD_FILE, "is not a memspy capture");
    if (file.size < sizeof(header))
        return ms_fail(err, MS_ERR_BAD_FILE, "was cut before anything was recorded in it");

    memcpy(&header, file.data, sizeof(header));
    if (header.check != checksum(&header, offsetof(struct file_header, check)) || !header.version)
        return ms_block_damaged(reader, "the header's checksum is wrong", err);
    if (le32toh(header.version) > MS_CAPTURE_VERSION)
        return ms_fail(err, MS_ERR_UNSUPPORTED,
                       "is from a newer memspy: its format is version %u, and this memspy reads "
                       "up to version %d; upgrade to read it",
                       le32toh(header.version), MS_CAPTURE_VERSION);
    return 0;
}

/* Whether all bytes are zero. After a power cut, a file's length can be ahead of its contents. */
static bool is_blank(const uint8_t *bytes, size_t size)
{
    return !bytes[0] && memcmp(bytes, bytes + 1, size - 1) == 0;
}

int ms_block_next(struct ms_block_reader *reader, struct ms_error *err)
{
    struct block_header header;
    const uint8_t *at = reader->file.data + reader->next;
    size_t left = reader->file.size - reader->next;
    reader->offset = reader->next;
    if (left < sizeof(header) || is_blank(at, left))
        return 0;
    memcpy(&header, at, sizeof(header));
    if (header.check != checksum(&header, offsetof(struct block_header, check)))
        return ms_block_damaged(reader, "a checksum is wrong", err);
    if (le64toh(header.date) > MS_CAPTURE_DATE_MAX)
        return ms_block_damaged(reader, "a date is out of range", err);
    if (le32toh(header.size) > left - sizeof(header))
        return 0;

    reader->packed = (struct ms_bytes){at + sizeof(header), le32toh(header.size)};
    if (header.contents_check != checksum(reader->packed.data, reader->packed.size))
        return ms_block_damaged(reader, "a checksum is wrong", err);
    reader->next += sizeof(header) + reader->packed.size;
    reader->date = MS_MAX(reader->date, le64toh(header.date) * MS_MICROSECOND);
    return 1;
}

int ms_block_unpack(struct ms_block_reader *reader, struct ms_error *err)
{
    if (!reader->decompressor) {
        reader->decompressor = ZSTD_createDCtx();
        if (!reader->decompressor)
            ms_out_of_memory();
        ZSTD_DCtx_setParameter(reader->decompressor, ZSTD_d_windowLogMax, WINDOW_LOG_MAX);
    }
    ms_buffer *chunk = &reader->chunk;
    ZSTD_inBuffer input = {reader->packed.data, reader->packed.size, 0};
    chunk->count = 0;
    do {
        ms_vec_reserve(chunk, chunk->count + ZSTD_BLOCKSIZE_MAX);
        ZSTD_outBuffer output = {chunk->items, chunk->capacity, chunk->count};
        size_t result = ZSTD_decompressStream(reader->decompressor, &output, &input);
        if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
            ms_out_of_memory();
        if (ZSTD_isError(result))
            return ms_block_damaged(reader, "a block cannot be decompressed", err);
        chunk->count = output.pos;
        if (chunk->count > MS_CHUNK_SIZE_MAX)
            return ms_block_damaged(reader, "a block is too large", err);
    } while (input.pos < input.size || chunk->count == chunk->capacity);
    return 0;
}

int ms_block_damaged(const struct ms_block_reader *reader, const char *fault, struct ms_error *err)
{
    return ms_fail(err, MS_ERR_DAMAGED, "is damaged at byte %zu: %s", reader->offset, fault);
}

void ms_block_reader_free(struct ms_block_reader *reader)
{
    ZSTD_freeDCtx(ms_steal(reader->decompressor));
    ms_vec_free(&reader->chunk);
}
