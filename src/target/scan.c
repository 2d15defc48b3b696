#include "memspy/target/scan.h"

#include "memspy/target/pagemap.h"

/* Words for each read (256 KiB): few system calls, and a buffer that stays in the CPU's cache. */
#define PIECE_WORDS ((size_t)32 << 10)
/*
 * Entries in the hash filter that rejects most words without comparing them with each wanted one.
 */
#define FILTER_SIZE 16384
/* The search ends after about this many matches, which bounds memspy's memory. */
#define MATCHES_MAX ((size_t)1 << 24)
/* In bytes: the alignment of the blocks of malloc and pymalloc. */
#define STEP 16

static size_t filter_index(uint64_t word)
{
    return word / sizeof(uint64_t) % FILTER_SIZE;
}

int ms_scan_for_words(struct ms_process *process, const uint64_t *words, size_t count,
                      uint64_t offset, ms_addresses *ret, struct ms_error *err)
{
    struct ms_maps maps = {0};
    ms_page_runs runs = {0};
    int result = ms_maps_read(&maps, process, err)
                     ?: ms_pagemap_read(process, &maps, (struct ms_range){0}, &runs, err);
    ms_autofree bool *filter = ms_alloc(FILTER_SIZE);
    ms_autofree uint64_t *piece = ms_alloc(PIECE_WORDS * sizeof(*piece));
    for (size_t i = 0; i < count; i++)
        filter[filter_index(words[i])] = true;
    ms_vec_each(run, &runs) {
        struct ms_reader *reader =
            run->state == MS_PAGE_OWN ? &process->reader : &process->bulk_reader;
        for (uint64_t start = run->start; start < run->end && ret->count < MATCHES_MAX;
             start += PIECE_WORDS * sizeof(*piece)) {
            struct ms_span span = {.address = start,
                                   .size = MS_MIN(run->end - start, PIECE_WORDS * sizeof(*piece)),
                                   .into = piece};
            size_t got = reader->gather(reader, &span, 1);
            for (size_t at = offset % STEP; at < got; at += STEP) {
                uint64_t word = piece[at / sizeof(*piece)];
                for (size_t i = 0; filter[filter_index(word)] && word && i < count; i++) {
                    if (word == words[i])
                        ms_vec_push(ret, start + at - offset);
                }
            }
        }
    }
    ms_vec_free(&runs);
    ms_maps_free(&maps);
    return result;
}
