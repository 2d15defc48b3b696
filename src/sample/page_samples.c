#include "memspy/sample/page_samples.h"

#include <fcntl.h>

#include "memspy/base/clock.h"
#include "memspy/base/map.h"
#include "memspy/target/pagemap.h"

/* At this many samples, small ones are merged. With more, a check of all takes too long. */
#define SAMPLES_MAX 1024
/* How many of the newest samples are checked after any release. */
#define NEWEST_SAMPLES 8
/* All are checked once this share of their bytes is gone, and else in one part in so many of the
 * time. */
#define FULL_CHECK_FROM 0.05
#define FULL_CHECK_SHARE 50
/* A fall that is within this share of some sample's bytes is taken to be of that sample. */
#define MATCH_TOLERANCE 0.15
/* A fall is over after FALL_GAP without a step of one part in FALL_STEPS, or at such a step up. */
#define FALL_GAP (20 * MS_MILLISECOND)
#define FALL_STEPS 50
/* A surplus beyond that of so many samples is no chance, but memory that was never sampled. */
#define SURPLUS_SAMPLES 4
/* A rise whose stack was not seen belongs with a sample that is this near in time. */
#define RUN_GAP (50 * MS_MILLISECOND)

void ms_page_events_clear(ms_page_events *events)
{
    ms_vec_each(event, events) {
        ms_thread_label_release(event->thread);
        ms_trace_release(event->trace);
    }
    events->count = 0;
}

static void change(struct ms_page_samples *pages, struct ms_page_sample *sample, int64_t bytes,
                   uint64_t time)
{
    sample->bytes += (uint64_t)bytes;
    pages->total += (uint64_t)bytes;
    if (sample->trace && bytes)
        ms_vec_push(&pages->events,
                    (struct ms_page_event){.time = MS_MAX(time, sample->time),
                                           .since = sample->time,
                                           .bytes = bytes,
                                           .kind = sample->kind,
                                           .thread = ms_thread_label_share(sample->thread),
                                           .trace = ms_trace_share(sample->trace)});
}

/* A release must be dated after every gauge so far, since one may be the peak that it ends. */
static void take_from(struct ms_page_samples *pages, struct ms_page_sample *sample, uint64_t bytes)
{
    change(pages, sample, -(int64_t)bytes, ms_now() + MS_MICROSECOND);
    pages->released -= MS_MIN(pages->released, bytes);
    pages->surplus -= (int64_t)bytes;
}

/* Takes @bytes from @sample, as a part of the present fall. */
static void release(struct ms_page_samples *pages, struct ms_page_sample *sample, uint64_t bytes)
{
    take_from(pages, sample, bytes);
    pages->fall -= MS_MIN(pages->fall, bytes);
}

static void remove_empty(struct ms_page_samples *pages)
{
    size_t kept = 0;
    ms_vec_each(sample, &pages->samples) {
        if (sample->bytes) {
            pages->samples.items[kept++] = *sample;
            continue;
        }
        ms_thread_label_release(sample->thread);
        ms_trace_release(sample->trace);
    }
    pages->samples.count = kept;
}

/*
 * Ends those of the newest @count samples whose pages are absent. If the resident size shows no
 * fall for one, mremap may have moved it, as when realloc grows a large block. But a rise can hide
 * the end of a fall, so a place that has just released pages is taken to have released them all.
 */
static void check_pages(struct ms_page_samples *pages, const struct ms_process *process,
                        size_t count)
{
    ms_autoclose int pagemap = -1;
    for (size_t i = pages->samples.count; i-- > 0 && count--;) {
        struct ms_page_sample *sample = &pages->samples.items[i];
        struct ms_page_probe probe;
        if (!sample->address)
            continue;
        pagemap = pagemap < 0 ? ms_process_open_file(process, "pagemap", O_RDONLY) : pagemap;
        bool is_probed = ms_pagemap_probe(pagemap, sample->address, &probe);
        if (is_probed && probe.state != MS_PAGE_ABSENT)
            continue;
        bool is_shown = pages->fall >= sample->bytes / 4;
        if (is_probed && is_shown && sample->bytes)
            pages->releasing_place = sample->place;
        if (!is_probed || !(is_shown || sample->place == pages->releasing_place)) {
            sample->has_left = is_probed;
            sample->address = 0;
            continue;
        }
        pages->released_early += sample->bytes - MS_MIN(sample->bytes, pages->released);
        release(pages, sample, sample->bytes);
    }
}

static bool lacks_address(const struct ms_page_sample *sample)
{
    return !sample->address && sample->bytes && sample->kind != MS_PAGES_COPIED;
}

/* Whether two samples are of one piece of work. A part of it may not have been seen. */
static bool are_of_one_run(const struct ms_page_sample *earlier, const struct ms_page_sample *later)
{
    return earlier->place == later->place ||
           ((!earlier->trace || !later->trace) && later->time - earlier->time < RUN_GAP);
}

static uint64_t distance(uint64_t a, uint64_t b)
{
    return MS_MAX(a, b) - MS_MIN(a, b);
}

/* Returns the index after that of the last sample before @end that lacks an address, or 0. */
static size_t previous_without_address(const struct ms_page_samples *pages, size_t end)
{
    while (end && !lacks_address(&pages->samples.items[end - 1]))
        end--;
    return end;
}

/*
 * Ends the newest samples of the run that adds up to the fall best. False if none is near it.
 * Some part of a long run matches any fall, and samples that have lost their addresses may be long
 * gone. So neither counts where newer runs are enough to explain the fall.
 */
static bool release_matching_run(struct ms_page_samples *pages)
{
    struct ms_page_sample *samples = pages->samples.items;
    uint64_t tolerance = ms_scale(pages->fall, MATCH_TOLERANCE) + 1;
    uint64_t least = tolerance;
    struct ms_range best = {0};
    uint64_t sum = 0;
    uint64_t newer = 0;
    size_t end = previous_without_address(pages, pages->samples.count);
    for (size_t next = end; next;) {
        size_t i = next - 1;
        next = previous_without_address(pages, i);
        sum += samples[i].bytes;
        bool is_whole = !next || !are_of_one_run(&samples[next - 1], &samples[i]);
        bool counts = newer + tolerance < pages->fall || (is_whole && !samples[i].has_left);
        /* An older run must match clearly better, since most memory is freed last in, first out. */
        uint64_t miss = distance(sum, pages->fall);
        if (counts &&
            (best.end && best.end != end ? miss + pages->fall / FALL_STEPS : miss) < least) {
            least = miss;
            best = (struct ms_range){i, end};
        }
        if (is_whole) {
            newer += sum;
            sum = 0;
            end = next;
        }
    }
    for (size_t i = best.start; i < best.end; i++)
        release(pages, &samples[i], lacks_address(&samples[i]) ? samples[i].bytes : 0);
    return best.end;
}

/* Ends samples without an address, newest first: those of @place, or any if that is 0. */
static void release_newest(struct ms_page_samples *pages, uint64_t place)
{
    for (size_t i = pages->samples.count; i-- > 0 && pages->fall;) {
        struct ms_page_sample *sample = &pages->samples.items[i];
        if (lacks_address(sample) && (!place || sample->place == place))
            release(pages, sample, MS_MIN(sample->bytes, pages->fall));
    }
}

/*
 * Nothing tells which samples without an address a fall has ended. The likeliest are of a place
 * whose other samples it has ended, then a run of its size, and then the newest.
 */
static void release_by_size(struct ms_page_samples *pages)
{
    if (pages->releasing_place)
        release_newest(pages, pages->releasing_place);
    /* The rest of a fall is released too, as far as no earlier match has taken too much. */
    if (pages->fall && release_matching_run(pages))
        pages->fall = MS_MIN(pages->fall, (uint64_t)MS_MAX(pages->surplus, 0));
    release_newest(pages, 0);
}

/*
 * As far as there is a surplus, samples that left their addresses were given back, not moved. The
 * present fall's part of it is left for the samples that the fall has ended.
 */
static void release_surplus(struct ms_page_samples *pages)
{
    int64_t largest = 0;
    for (size_t i = pages->samples.count; i-- > 0;) {
        struct ms_page_sample *sample = &pages->samples.items[i];
        int64_t spare = pages->surplus - (int64_t)pages->fall;
        largest = MS_MAX(largest, (int64_t)sample->bytes);
        if (sample->has_left && spare > 0)
            take_from(pages, sample, MS_MIN(sample->bytes, (uint64_t)spare));
    }
    if (!pages->fall)
        pages->surplus =
            MS_MAX(MS_MIN(pages->surplus, SURPLUS_SAMPLES * largest), -SURPLUS_SAMPLES * largest);
}

static void find_releases(struct ms_page_samples *pages, const struct ms_process *process,
                          bool is_falling)
{
    check_pages(pages, process, NEWEST_SAMPLES);
    bool is_full = (double)pages->released >= FULL_CHECK_FROM * (double)pages->total ||
                   pages->read_at >= pages->next_full_check;
    if (is_full) {
        uint64_t start = ms_now();
        check_pages(pages, process, SIZE_MAX);
        pages->next_full_check = start + (ms_now() - start) * FULL_CHECK_SHARE;
    }
    /* A large block takes several readings to go, and only the whole fall can be matched. */
    if (is_full && !is_falling) {
        release_by_size(pages);
        pages->released = pages->fall = pages->releasing_place = 0;
        release_surplus(pages);
    }
    remove_empty(pages);
}

void ms_page_samples_update(struct ms_page_samples *pages, struct ms_process *process)
{
    struct ms_statm resident = ms_process_resident(process);
    if (!resident.all)
        return;
    uint64_t before = pages->resident.all ?: resident.all;
    uint64_t fall = before - MS_MIN(before, resident.all);
    uint64_t already_released = MS_MIN(fall, pages->released_early);
    uint64_t never_claimed = MS_MIN(fall - already_released, pages->unclaimed);
    pages->released_early = fall ? pages->released_early - already_released : 0;
    pages->unclaimed -= never_claimed;
    pages->surplus += (int64_t)(fall - never_claimed);
    pages->released += fall - already_released - never_claimed;
    pages->fall += fall - already_released - never_claimed;
    uint64_t now = ms_now();
    pages->fell_at = fall > pages->fall / FALL_STEPS ? now : pages->fell_at;
    /* What has gone must be dated before a rise that follows it. */
    uint64_t rise = resident.all - MS_MIN(resident.all, before);
    if (pages->released)
        find_releases(pages, process,
                      now - pages->fell_at < FALL_GAP && rise < pages->fall / FALL_STEPS);
    pages->resident = resident;
    pages->read_at = ms_now();
    pages->unclaimed += rise;
    pages->rose_at = rise ? pages->read_at : pages->rose_at;
}

/* Merges the small samples of each place, and failing that leaves out the smallest. */
static void thin_out(struct ms_page_samples *pages)
{
    struct ms_map open = {0}; /* by place: the index of a small sample, plus one */
    uint64_t small = 2 * pages->total / pages->samples.count + 1;
    size_t count = pages->samples.count;
    ms_vec_each(sample, &pages->samples) {
        if (sample->bytes >= small)
            continue;
        struct ms_map_entry *entry =
            ms_map_put(&open, ms_hash_pair(sample->place, sample->kind * 2U + !sample->address));
        struct ms_page_sample *earlier =
            entry->number ? &pages->samples.items[entry->number - 1] : NULL;
        if (!earlier || earlier->bytes >= small) {
            entry->number = (uint64_t)(sample - pages->samples.items) + 1;
            continue;
        }
        int64_t bytes = (int64_t)sample->bytes;
        if (sample->bytes > earlier->bytes) {
            earlier->address = sample->address;
            earlier->preceding = sample->preceding;
            earlier->has_left = sample->has_left;
        }
        change(pages, sample, -bytes, pages->read_at);
        change(pages, earlier, bytes, pages->read_at);
        count--;
    }
    ms_map_free(&open);
    for (uint64_t least = MS_PAGE_SIZE; count > SAMPLES_MAX * 3 / 4; least *= 2) {
        ms_vec_each(sample, &pages->samples) {
            if (!sample->bytes || sample->bytes > least || count <= SAMPLES_MAX * 3 / 4)
                continue;
            change(pages, sample, -(int64_t)sample->bytes, pages->read_at);
            count--;
        }
    }
    remove_empty(pages);
}

/* Takes @bytes from the unclaimed rises. What they lack must have been given back meanwhile. */
static void claim(struct ms_page_samples *pages, struct ms_page_sample *sample, uint64_t bytes)
{
    bytes &= -MS_PAGE_SIZE;
    uint64_t risen = sample->kind == MS_PAGES_COPIED ? 0 : MS_MIN(bytes, pages->unclaimed);
    pages->unclaimed -= risen;
    if (sample->kind != MS_PAGES_COPIED) {
        pages->released += bytes - risen;
        pages->surplus += (int64_t)(bytes - risen);
    }
    change(pages, sample, (int64_t)bytes, risen == bytes ? pages->rose_at : pages->read_at);
}

void ms_page_samples_add(struct ms_page_samples *pages, struct ms_page_sample sample)
{
    uint64_t bytes = sample.bytes;
    /* A page that faults again has been given back. */
    ms_vec_each(old, &pages->samples) {
        if (sample.address && (old->address ^ sample.address) < ms_kernel_page_size())
            release(pages, old, old->bytes);
    }
    sample.bytes = 0;
    sample.time = sample.kind != MS_PAGES_COPIED && bytes <= pages->unclaimed ? pages->rose_at
                                                                              : pages->read_at;
    claim(pages, &sample, bytes);
    ms_vec_push(&pages->samples, sample);
    remove_empty(pages);
    if (pages->samples.count >= SAMPLES_MAX)
        thin_out(pages);
}

bool ms_page_samples_extend(struct ms_page_samples *pages, uint64_t place, uint64_t bytes)
{
    for (size_t i = pages->samples.count; i-- > 0;) {
        struct ms_page_sample *sample = &pages->samples.items[i];
        if (sample->place == place && sample->trace) {
            claim(pages, sample, bytes);
            return true;
        }
    }
    return false;
}

void ms_page_samples_note_fault(struct ms_page_samples *pages, uint64_t address)
{
    uint64_t size = ms_kernel_page_size();
    ms_vec_each(sample, &pages->samples) {
        uint64_t reach = MS_MIN((sample->preceding + 1) * size, MS_MAX(sample->bytes, size));
        sample->has_faulted |=
            sample->address && (sample->address & -size) - (address & -size) < reach;
    }
}

void ms_page_samples_judge_faults(struct ms_page_samples *pages, bool were_new)
{
    ms_vec_each(sample, &pages->samples) {
        if (sample->has_faulted && were_new) {
            sample->has_left = true;
            sample->address = 0;
        }
        sample->has_faulted = false;
    }
    release_surplus(pages);
    remove_empty(pages);
}

void ms_page_samples_free(struct ms_page_samples *pages)
{
    ms_vec_each(sample, &pages->samples)
        sample->bytes = 0;
    remove_empty(pages);
    ms_vec_free(&pages->samples);
    ms_page_events_clear(&pages->events);
    ms_vec_free(&pages->events);
}
