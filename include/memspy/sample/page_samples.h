/*
 * Keeps track of which stacks raised a process's resident size, and of when those pages are given
 * back. The kernel's resident size says how much changed. A page sample claims a part of a rise for
 * one stack, and lasts while its page is resident. rises.c and memory/fault_engine.c add samples.
 */
#pragma once

#include "memspy/sample/sizes.h"
#include "memspy/sample/trace.h"
#include "memspy/target/process.h"

struct ms_page_sample {
    uint64_t address; /* of one of its pages, or 0 if none is known */
    size_t preceding; /* how many of the pages just before that one are its own too */
    uint64_t bytes;
    uint64_t time;
    uint64_t place; /* a hash of its thread and its Python stack */
    enum ms_page_kind kind;
    bool has_left;    /* its page is no longer at that address: it was given back, or moved */
    bool has_faulted; /* one of its pages has had another fault, which is yet to be judged */
    struct ms_thread_label *thread;
    struct ms_trace *trace; /* NULL for a rise whose stack was not seen */
};

/* A change in the bytes of the sample that was taken at @since. */
struct ms_page_event {
    uint64_t time;
    uint64_t since;
    int64_t bytes;
    enum ms_page_kind kind;
    struct ms_thread_label *thread;
    struct ms_trace *trace;
};

typedef MS_VEC(struct ms_page_event) ms_page_events;

void ms_page_events_clear(ms_page_events *events);

/* A zeroed one is ready. Sizes are in bytes. */
struct ms_page_samples {
    MS_VEC(struct ms_page_sample) samples; /* oldest first */
    uint64_t total;
    ms_page_events events; /* not yet taken by the sampler */

    struct ms_statm resident; /* at the last reading */
    uint64_t read_at;
    uint64_t rose_at;
    uint64_t fell_at;
    uint64_t releasing_place; /* of the latest sample that the present fall has ended */
    uint64_t unclaimed;       /* rises that no sample stands for yet */
    uint64_t released; /* given back, by the resident size, and not yet found among the samples */
    uint64_t fall;     /* the part of that which the resident size has shown by falling */
    int64_t surplus;   /* by how much the samples have grown more than the resident size */
    uint64_t released_early; /* found among the samples before the resident size has shown it */
    uint64_t next_full_check;
};

/* Reads the resident size, and ends the samples whose pages have gone. */
void ms_page_samples_update(struct ms_page_samples *pages, struct ms_process *process);
/* Adds @sample, and takes over its references. Its time is set here. */
void ms_page_samples_add(struct ms_page_samples *pages, struct ms_page_sample sample);
/* Adds @bytes to the latest sample that has @place. Returns false if there is none. */
bool ms_page_samples_extend(struct ms_page_samples *pages, uint64_t place, uint64_t bytes);
/* Notes a fault. A page that is given back and mapped again at once shows that in no other way. */
void ms_page_samples_note_fault(struct ms_page_samples *pages, uint64_t address);
/* Forgets those faults. If they @were_new pages, the samples that had the addresses have left. */
void ms_page_samples_judge_faults(struct ms_page_samples *pages, bool were_new);
void ms_page_samples_free(struct ms_page_samples *pages);
