/*
 * Inflates one section of a debug file when it is needed, for unpack.c and dwarf.c. Deflate can be
 * read only from the start. zlib can stop early and go on later, but is half as fast as libdeflate,
 * which cannot. So a need near the start goes to zlib, and any other inflates the whole section.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "memspy/base/buffer.h"

#define MS_HUGE_PAGE ((size_t)2 << 20)

/* For @size bytes that are about to be written. All of the huge pages that they touch must be
 * mapped. */
void ms_ask_for_huge_pages(uint8_t *start, size_t size);

/* To initialize it, set the first four members and zero the rest. It must not move afterwards. */
struct ms_packed_section {
    struct ms_bytes packed;
    uint8_t *bytes; /* where it is inflated to */
    size_t size;
    bool has_own_pages; /* it starts a huge page, and shares none with another section */
    size_t ready;       /* the bytes at the start that are inflated */
    bool is_damaged;
    struct z_stream_s *stream;
    bool has_thread; /* which owns @bytes, @ready and @is_damaged until it is joined */
    pthread_t thread;
};

/* Whether the bytes before @end are so near the start that the rest need not be inflated. */
bool ms_packed_section_is_near(const struct ms_packed_section *section, uint64_t end);
/* Starts to inflate all of it in another thread, if that is worth a thread. */
void ms_packed_section_start(struct ms_packed_section *section);
/* Returns once the bytes before @end, which may be past the end, can be read. False if damaged. */
bool ms_packed_section_need(struct ms_packed_section *section, uint64_t end);
/* Like ms_packed_section_need, for all of the DWARF unit or line program that is at @offset. */
bool ms_packed_section_need_unit(struct ms_packed_section *section, uint64_t offset);
void ms_packed_section_close(struct ms_packed_section *section);
