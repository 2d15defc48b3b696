#include "memspy/base/pool.h"

void *ms_pool_keep(struct ms_pool *pool, void *block)
{
    ms_vec_push(&pool->blocks, block);
    return block;
}

void *ms_pool_take(struct ms_pool *pool, size_t size)
{
    pool->bytes += size + sizeof(void *);
    return ms_pool_keep(pool, ms_alloc(size));
}

void ms_pool_free(struct ms_pool *pool)
{
    ms_vec_each(block, &pool->blocks)
        free(*block);
    ms_vec_free(&pool->blocks);
    pool->bytes = 0;
}
