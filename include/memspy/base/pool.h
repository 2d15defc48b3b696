/* Blocks that are all freed together. A zeroed pool is ready. */
#pragma once

#include "memspy/base/alloc.h"
#include "memspy/base/vec.h"

struct ms_pool {
    MS_VEC(void *) blocks;
    size_t bytes;
};

/* Zeroed memory. */
void *ms_pool_take(struct ms_pool *pool, size_t size) __attribute__((returns_nonnull));
/* Takes over @block, which may be NULL, and returns it. */
void *ms_pool_keep(struct ms_pool *pool, void *block);
void ms_pool_free(struct ms_pool *pool);

/* A copy of an initializer, as in ms_pool_new(pool, struct point, {1, 2}). */
#define ms_pool_new(pool, type, ...) \
    ((type *)__builtin_memcpy(ms_pool_take(pool, sizeof(type)), &(type)__VA_ARGS__, sizeof(type)))
/* Gives a repeated field of a protobuf-c message its length and its room. */
#define ms_pool_repeat(pool, message, field, count) \
    ((message)->n_##field = (count),                \
     (message)->field = ms_pool_take(pool, (count) * sizeof(__typeof__(*(message)->field))))
