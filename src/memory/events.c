#include "memspy/memory/events.h"

/*
 * With this many events of either kind in the queue, further batches are lost. Larger limits let a
 * stalled consumer cost more memory; smaller ones lose events in a short stall.
 */
#define BLOCKS_MAX 200000
#define STATS_SAMPLES_MAX 20000

struct ms_alloc_record *ms_alloc_record_share(struct ms_alloc_record *record)
{
    atomic_fetch_add_explicit(&record->references, 1, memory_order_relaxed);
    return record;
}

void ms_alloc_record_release(struct ms_alloc_record *record)
{
    if (!record || --record->references)
        return;
    ms_thread_label_release(record->thread);
    ms_trace_release(record->trace);
    free(record);
}

void ms_memory_events_add(struct ms_memory_events *events, struct ms_alloc_record *record,
                          struct ms_block_facts facts)
{
    facts.bucket = record->bucket;
    facts.variant = record->variant;
    ms_vec_push(&events->blocks,
                (struct ms_block_change_event){ms_alloc_record_share(record), facts});
}

void ms_memory_events_clear(struct ms_memory_events *events)
{
    ms_vec_each(block, &events->blocks)
        ms_alloc_record_release(block->record);
    ms_vec_each(write, &events->writes)
        ms_alloc_record_release(write->record);
    ms_vec_each(sample, &events->stats_samples) {
        ms_process_label_release(sample->process);
        free(sample->repeated_file);
        free(sample->other_malloc);
    }
    events->blocks.count = events->writes.count = events->stats_samples.count = 0;
}

void ms_memory_events_free(struct ms_memory_events *events)
{
    ms_memory_events_clear(events);
    ms_vec_free(&events->blocks);
    ms_vec_free(&events->writes);
    ms_vec_free(&events->stats_samples);
}

void ms_event_queue_push(struct ms_event_queue *queue, struct ms_memory_events *events,
                         bool may_wait)
{
    if ((!events->blocks.count && !events->writes.count && !events->stats_samples.count) ||
        (may_wait ? pthread_mutex_lock : pthread_mutex_trylock)(&queue->lock) != 0)
        return;
    struct ms_memory_events *kept = &queue->events;
    if (kept->blocks.count < BLOCKS_MAX && kept->stats_samples.count < STATS_SAMPLES_MAX) {
        ms_vec_each(block, &events->blocks)
            ms_vec_push(&kept->blocks, *block);
        ms_vec_each(write, &events->writes)
            ms_vec_push(&kept->writes, *write);
        ms_vec_each(sample, &events->stats_samples)
            ms_vec_push(&kept->stats_samples, *sample);
        events->blocks.count = events->writes.count = events->stats_samples.count = 0;
    }
    pthread_mutex_unlock(&queue->lock);
    queue->lost += events->blocks.count + events->stats_samples.count;
    ms_memory_events_clear(events);
}

void ms_event_queue_collect(struct ms_event_queue *queue, struct ms_memory_events *ret)
{
    ms_memory_events_clear(ret);
    struct ms_memory_events empty = *ret;
    pthread_mutex_lock(&queue->lock);
    *ret = queue->events;
    queue->events = empty;
    pthread_mutex_unlock(&queue->lock);
}
