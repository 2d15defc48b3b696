/* What the tracker has found, on its way to a profile. */
#pragma once

#include <pthread.h>

#include "memspy/memory/terms.h"
#include "memspy/sample/trace.h"

/* Where and when a block was allocated. Counted, and not changed once it is in any news. */
struct ms_alloc_record {
    atomic_uint references;
    uint64_t time;
    uint8_t bucket;
    uint16_t variant;
    struct ms_thread_label *thread;
    struct ms_trace *trace; /* NULL until the stack is decoded, and if that fails */
};

struct ms_alloc_record *ms_alloc_record_share(struct ms_alloc_record *record);
void ms_alloc_record_release(struct ms_alloc_record *record);

struct ms_block_change_event {
    struct ms_alloc_record *record;
    struct ms_block_facts facts;
};

/* One reading of a process's books. */
struct ms_stats_sample {
    uint64_t time;
    struct ms_process_label *process;
    struct ms_levels levels;
    unsigned blind_spots;
    char *repeated_file; /* these two may be NULL */
    char *other_malloc;
};

/* A zeroed one is empty. */
struct ms_memory_events {
    MS_VEC(struct ms_block_change_event) blocks;
    MS_VEC(struct ms_stats_sample) stats_samples;
};

/* Fills in what @record knows, and takes a reference to it. */
void ms_memory_events_add(struct ms_memory_events *events, struct ms_alloc_record *record,
                          struct ms_block_facts facts);
/* Releases the items and keeps the room. */
void ms_memory_events_clear(struct ms_memory_events *events);
void ms_memory_events_free(struct ms_memory_events *events);

struct ms_event_queue {
    pthread_mutex_t lock;
    struct ms_memory_events events;
    _Atomic uint64_t lost; /* events that did not fit */
};

/* Empties @events into it, unless that would mean waiting and @may_wait is false. */
void ms_event_queue_push(struct ms_event_queue *queue, struct ms_memory_events *events,
                         bool may_wait);
/* Replaces the contents of @ret. */
void ms_event_queue_collect(struct ms_event_queue *queue, struct ms_memory_events *ret);
