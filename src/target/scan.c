#include "memspy/target/scan.h"

#include "memspy/target/pagemap.h"

#define PIECE_WORDS ((size_t)32 << 10)
#define SIEVE_SIZE 16384
#define FINDS_MAX ((size_t)1 << 24)
#define STEP 16

static size_t sieve_place(uint64_t word)
{
    return word / sizeof(uint64_t) % SIEVE_SIZE;
}

int ms_scan_for_words(struct ms_process *process, const uint64_t *words, size_t count,
                      uint64_t offset, ms_addresses *ret, struct ms_error *err)
{
    struct ms_maps maps = {0};
    ms_page_runs runs = {0};
    int result = ms_maps_read(&maps, process, err)
                     ?: ms_pagemap_read(process, &maps, (struct ms_range){0}, &runs, err);
    ms_autofree bool *sieve = ms_alloc(SIEVE_SIZE);
    ms_autofree uint64_t *piece = ms_alloc(PIECE_WORDS * sizeof(*piece));
    for (size_t i = 0; i < count; i++)
        sieve[sieve_place(words[i])] = true;
    ms_vec_each(run, &runs) {
        struct ms_reader *reader =
            run->state == MS_PAGE_OWN ? &process->reader : &process->gentle_reader;
        for (uint64_t start = run->start; start < run->end && ret->count < FINDS_MAX;
             start += PIECE_WORDS * sizeof(*piece)) {
            struct ms_span span = {.address = start,
                                   .size = MS_MIN(run->end - start, PIECE_WORDS * sizeof(*piece)),
                                   .into = piece};
            size_t got = reader->gather(reader, &span, 1);
            for (size_t at = offset % STEP; at < got; at += STEP) {
                uint64_t word = piece[at / sizeof(*piece)];
                for (size_t i = 0; sieve[sieve_place(word)] && word && i < count; i++) {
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
