#include "memspy/native/packed_section.h"

#define ZLIB_CONST
#include <errno.h>
#include <libdeflate.h>
#include <limits.h>
#include <sys/mman.h>
#include <zlib.h>

#include "memspy/base/shortage.h"
#include "memspy/base/thread.h"

/*
 * The most bytes to inflate with zlib, which takes 1 ms for them. glibc has the code that starts a
 * program there, and that is all that a busy main thread needs of it.
 */
#define NEAR_MAX ((size_t)256 << 10)

void ms_ask_for_huge_pages(uint8_t *start, size_t size)
{
    /* Clearing a huge page takes as long as faulting in about half of it in small ones. */
    madvise(start, (size + MS_HUGE_PAGE / 2) / MS_HUGE_PAGE * MS_HUGE_PAGE, MADV_HUGEPAGE);
}

static void *inflate_all(void *context)
{
    struct ms_packed_section *section = context;
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    if (!inflater)
        ms_shortage_note(ENOMEM);
    if (section->has_own_pages)
        ms_ask_for_huge_pages(section->bytes, section->size);
    section->is_damaged =
        !inflater ||
        libdeflate_zlib_decompress(inflater, section->packed.data, section->packed.size,
                                   section->bytes, section->size, NULL) != LIBDEFLATE_SUCCESS;
    section->ready = section->size;
    libdeflate_free_decompressor(inflater);
    return NULL;
}

static bool inflate_start(struct ms_packed_section *section, size_t end)
{
    if (!section->stream) {
        section->stream = ms_alloc(sizeof(*section->stream));
        section->stream->next_in = section->packed.data;
        section->stream->avail_in = (uInt)MS_MIN(section->packed.size, UINT_MAX);
        if (inflateInit(section->stream) != Z_OK)
            return false;
    }
    section->stream->next_out = section->bytes + section->ready;
    section->stream->avail_out = (uInt)(end - section->ready);
    if (inflate(section->stream, Z_SYNC_FLUSH) != Z_OK || section->stream->avail_out)
        return false;
    section->ready = end;
    return true;
}

static void join(struct ms_packed_section *section)
{
    if (section->has_thread)
        pthread_join(section->thread, NULL);
    section->has_thread = false;
}

bool ms_packed_section_is_near(const struct ms_packed_section *section, uint64_t end)
{
    return end <= MS_MIN(NEAR_MAX, section->size / 4);
}

void ms_packed_section_start(struct ms_packed_section *section)
{
    if (!section->has_thread && section->ready < section->size && section->size > NEAR_MAX)
        section->has_thread = ms_thread_start(&section->thread, inflate_all, section) == 0;
}

bool ms_packed_section_need(struct ms_packed_section *section, uint64_t end)
{
    join(section);
    if (section->ready < MS_MIN(end, section->size) &&
        !(ms_packed_section_is_near(section, end) && inflate_start(section, end)))
        inflate_all(section);
    return !section->is_damaged;
}

bool ms_packed_section_need_unit(struct ms_packed_section *section, uint64_t offset)
{
    /* A length of 64 bits starts with the largest of 32, and so asks for 4 GiB. */
    uint32_t length;
    if (offset > section->size || section->size - offset < sizeof(length))
        return ms_packed_section_need(section, UINT64_MAX);
    if (!ms_packed_section_need(section, offset + sizeof(length)))
        return false;
    memcpy(&length, section->bytes + offset, sizeof(length));
    return ms_packed_section_need(section, offset + sizeof(length) + length);
}

void ms_packed_section_close(struct ms_packed_section *section)
{
    join(section);
    if (section->stream)
        inflateEnd(section->stream);
    free(ms_steal(section->stream));
}
