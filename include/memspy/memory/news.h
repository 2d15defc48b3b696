/* What the tracker has found, on its way to a profile. */
#pragma once

#include <pthread.h>

#include "memspy/memory/terms.h"
#include "memspy/sample/trace.h"

/* Where and when a block was allocated. Counted, and not changed once it is in any news. */
struct ms_birth {
    atomic_uint references;
    uint64_t time;
    uint8_t bucket;
    uint16_t variant;
    struct ms_thread_label *thread;
    struct ms_trace *trace; /* NULL until the stack is decoded, and if that fails */
};

struct ms_birth *ms_birth_share(struct ms_birth *birth);
void ms_birth_release(struct ms_birth *birth);

struct ms_block_news {
    struct ms_birth *birth;
    struct ms_block_facts facts;
};

/* One reading of a process's books. */
struct ms_statement {
    uint64_t time;
    struct ms_process_label *process;
    struct ms_levels levels;
    unsigned blind_spots;
    char *repeated_file; /* these two may be NULL */
    char *rival;
};

/* A zeroed one is empty. */
struct ms_memory_news {
    MS_VEC(struct ms_block_news) blocks;
    MS_VEC(struct ms_statement) statements;
};

/* Fills in what @birth knows, and takes a reference to it. */
void ms_memory_news_add(struct ms_memory_news *news, struct ms_birth *birth,
                        struct ms_block_facts facts);
/* Releases the items and keeps the room. */
void ms_memory_news_clear(struct ms_memory_news *news);
void ms_memory_news_free(struct ms_memory_news *news);

struct ms_mailbox {
    pthread_mutex_t lock;
    struct ms_memory_news news;
    _Atomic uint64_t lost; /* events that did not fit */
};

/* Empties @news into it, unless that would mean waiting and @may_wait is false. */
void ms_mailbox_post(struct ms_mailbox *mailbox, struct ms_memory_news *news, bool may_wait);
/* Replaces the contents of @ret. */
void ms_mailbox_collect(struct ms_mailbox *mailbox, struct ms_memory_news *ret);
