/*
 * The results of --memory, and the queue that carries them to the recording thread. Each process's
 * engine and the stats thread add events; record/recorder.c puts them in a profile.
 */
#pragma once

#include <pthread.h>

#include "memspy/memory/terms.h"
#include "memspy/sample/trace.h"

/* Where and when a block was allocated. Reference-counted, and constant once it has been queued. */
struct ms_alloc_record {
    atomic_uint references;
    uint64_t time;
    uint8_t bucket;
    uint16_t variant; /* see struct ms_block_facts */
    struct ms_thread_label *thread;
    struct ms_trace *trace; /* NULL until the stack is decoded, and if that fails */
};

struct ms_alloc_record *ms_alloc_record_share(struct ms_alloc_record *record);
void ms_alloc_record_release(struct ms_alloc_record *record);

struct ms_block_change_event {
    struct ms_alloc_record *record;
    struct ms_block_facts facts;
};

#define MS_LENGTH_TARGETS_MAX 4

/* A container whose length is to be watched. All three members are addresses. */
struct ms_length_target {
    uint64_t address;
    uint64_t type;
    uint64_t length_address;
};

struct ms_length_request {
    struct ms_length_target targets[MS_LENGTH_TARGETS_MAX];
    size_t count;
    uint64_t deadline;
};

struct ms_length_change_event {
    uint64_t container;             /* its address */
    int64_t change;                 /* 0 where the watch has a gap */
    struct ms_alloc_record *record; /* NULL for a fall, or if the stack could not be read */
};

/* One reading of a process's allocator statistics. */
struct ms_stats_sample {
    uint64_t time;
    struct ms_process_label *process;
    struct ms_levels levels;
    unsigned blind_spots; /* of enum ms_blind_spot */
    bool is_musl;         /* its C library */
    char *repeated_file;  /* the file with the most mappings, or NULL */
    char *other_malloc;   /* the name of a malloc other than libc's, or NULL */
};

/* A batch of events. A zeroed one is empty. */
struct ms_memory_events {
    MS_VEC(struct ms_block_change_event) blocks;
    MS_VEC(struct ms_length_change_event) writes;
    MS_VEC(struct ms_stats_sample) stats_samples;
};

/* Adds an event with @facts and @record's bucket and variant. Takes a reference to @record. */
void ms_memory_events_add(struct ms_memory_events *events, struct ms_alloc_record *record,
                          struct ms_block_facts facts);
/* Releases the events, and keeps the vectors' capacity. */
void ms_memory_events_clear(struct ms_memory_events *events);
void ms_memory_events_free(struct ms_memory_events *events);

struct ms_event_queue {
    pthread_mutex_t lock;
    struct ms_memory_events events;
    _Atomic uint64_t lost; /* events that did not fit */
};

/*
 * Moves @events into the queue, or drops them and counts them as lost if it is full. If the lock is
 * taken and @may_wait is false, leaves them in @events for a later call.
 */
void ms_event_queue_push(struct ms_event_queue *queue, struct ms_memory_events *events,
                         bool may_wait);
/* Replaces the contents of @ret with the queued events, and empties the queue. */
void ms_event_queue_collect(struct ms_event_queue *queue, struct ms_memory_events *ret);
