#include "memspy/memory/news.h"

/* A caller that is this far behind loses what comes next. */
#define BLOCKS_MAX 200000
#define STATEMENTS_MAX 20000

struct ms_birth *ms_birth_share(struct ms_birth *birth)
{
    atomic_fetch_add_explicit(&birth->references, 1, memory_order_relaxed);
    return birth;
}

void ms_birth_release(struct ms_birth *birth)
{
    if (!birth || --birth->references)
        return;
    ms_thread_label_release(birth->thread);
    ms_trace_release(birth->trace);
    free(birth);
}

void ms_memory_news_add(struct ms_memory_news *news, struct ms_birth *birth,
                        struct ms_block_facts facts)
{
    facts.bucket = birth->bucket;
    facts.variant = birth->variant;
    ms_vec_push(&news->blocks, (struct ms_block_news){ms_birth_share(birth), facts});
}

void ms_memory_news_clear(struct ms_memory_news *news)
{
    ms_vec_each(block, &news->blocks)
        ms_birth_release(block->birth);
    ms_vec_each(statement, &news->statements) {
        ms_process_label_release(statement->process);
        free(statement->repeated_file);
        free(statement->rival);
    }
    news->blocks.count = news->statements.count = 0;
}

void ms_memory_news_free(struct ms_memory_news *news)
{
    ms_memory_news_clear(news);
    ms_vec_free(&news->blocks);
    ms_vec_free(&news->statements);
}

void ms_mailbox_post(struct ms_mailbox *mailbox, struct ms_memory_news *news, bool may_wait)
{
    if ((!news->blocks.count && !news->statements.count) ||
        (may_wait ? pthread_mutex_lock : pthread_mutex_trylock)(&mailbox->lock) != 0)
        return;
    struct ms_memory_news *kept = &mailbox->news;
    if (kept->blocks.count < BLOCKS_MAX && kept->statements.count < STATEMENTS_MAX) {
        ms_vec_each(block, &news->blocks)
            ms_vec_push(&kept->blocks, *block);
        ms_vec_each(statement, &news->statements)
            ms_vec_push(&kept->statements, *statement);
        news->blocks.count = news->statements.count = 0;
    }
    pthread_mutex_unlock(&mailbox->lock);
    mailbox->lost += news->blocks.count + news->statements.count;
    ms_memory_news_clear(news);
}

void ms_mailbox_collect(struct ms_mailbox *mailbox, struct ms_memory_news *ret)
{
    ms_memory_news_clear(ret);
    struct ms_memory_news empty = *ret;
    pthread_mutex_lock(&mailbox->lock);
    *ret = mailbox->news;
    mailbox->news = empty;
    pthread_mutex_unlock(&mailbox->lock);
}
