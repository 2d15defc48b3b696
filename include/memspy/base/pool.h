/*
 * A pool of allocations that are all freed together. The capture code and the pprof and Chrome
 * writers build protobuf messages in one. A zeroed ms_pool is an empty pool.
 */
#pragma once

#include "memspy/base/alloc.h"
#include "memspy/base/vec.h"

struct ms_pool {
    MS_VEC(void *) blocks;
    size_t bytes;
};

/* Returns zeroed memory that the pool owns. */
void *ms_pool_take(struct ms_pool *pool, size_t size) __attribute__((returns_nonnull));
/* Takes over @block, which may be NULL, and returns it. */
void *ms_pool_keep(struct ms_pool *pool, void *block);
void ms_pool_free(struct ms_pool *pool);

/* Allocates a copy of an initializer, as in ms_pool_new(pool, struct point, {1, 2}). */
#define ms_pool_new(pool, type, ...) \
    ((type *)__builtin_memcpy(ms_pool_take(pool, sizeof(type)), &(type)__VA_ARGS__, sizeof(type)))
/* Sets the length of a repeated field of a protobuf-c message, and allocates its items. */
#define ms_pool_repeat(pool, message, field, count) \
    ((message)->n_##field = (count),                \
     (message)->field = ms_pool_take(pool, (count) * sizeof(__typeof__(*(message)->field))))
