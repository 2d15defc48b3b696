/*
 * Very large arrays and bitmaps, in memory or spilled to a file, for the heap copy and its analysis
 * in heap/ and alloc/. In memory, pages that are never written cost nothing.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Where arrays are kept: in files under @spill_folder, or in memory if that is NULL. */
struct ms_space {
    const char *spill_folder;
};

/* Returns a zeroed array. A full disk ends memspy, as running out of memory does. */
void *ms_space_alloc(const struct ms_space *space, size_t count, size_t item_size)
    __attribute__((returns_nonnull));
/* Frees @array, which may be NULL. */
void ms_space_release(void *array);

#define ms_space_new(space, type, count) ((type *)ms_space_alloc(space, count, sizeof(type)))
#define ms_space_free(array) (ms_space_release(array), (array) = NULL)

static inline bool ms_bit(const uint64_t *bits, size_t index)
{
    return bits[index / 64] >> index % 64 & 1;
}

static inline void ms_bit_set(uint64_t *bits, size_t index)
{
    bits[index / 64] |= UINT64_C(1) << index % 64;
}

static inline void ms_bit_clear(uint64_t *bits, size_t index)
{
    bits[index / 64] &= ~(UINT64_C(1) << index % 64);
}

/* Starts to load @place into the CPU's cache. GCC drops calls to a function that does nothing else.
 */
static inline void ms_prefetch(const void *place)
{
    __builtin_prefetch(place);
    __asm__ volatile("");
}

/* Without a flag that old CPUs cannot run, __builtin_popcountll is a call into libgcc. */
static inline unsigned ms_count_bits(uint64_t bits)
{
    bits -= bits >> 1 & UINT64_C(0x5555555555555555);
    bits = (bits & UINT64_C(0x3333333333333333)) + (bits >> 2 & UINT64_C(0x3333333333333333));
    bits = (bits + (bits >> 4)) & UINT64_C(0x0f0f0f0f0f0f0f0f);
    return (unsigned)(bits * UINT64_C(0x0101010101010101) >> 56);
}

#define ms_bits_new(space, count) ms_space_new(space, uint64_t, (count) / 64 + 1)
