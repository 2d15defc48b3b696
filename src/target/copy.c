#include "memspy/target/copy.h"

#include <pthread.h>
#include <string.h>

#include "memspy/base/fault_in.h"

/*
 * The most spans for one part. ms_copy_fill does only MS_PARTS_PER_THREAD parts on each thread, so
 * that its caller regains control often.
 */
#define SPANS_AT_ONCE 128
/* In bytes: what one thread reads at a time. Less would be mostly the cost of the system call. */
#define PART_SIZE ((uint64_t)512 << 10)
/* Extra pages, beyond a quarter of the plan, for growth between planning and pausing the target. */
#define SPARE_PAGES 8192
#define REGION_PAGES (((size_t)1 << MS_COPY_REGION_SHIFT) / MS_PAGE_SIZE)
/* How many mappings away from its code a library's other segments are looked for. */
#define SEGMENTS_MAX 8

static uint64_t status_size(const char *status, const char *key)
{
    const char *place = status ? strstr(status, key) : NULL;
    return place ? strtoull(place + strlen(key), NULL, 10) << 10 : 0;
}

void ms_copy_leave_out(struct ms_copy *copy)
{
    ms_page_runs_subtract(&copy->written, &copy->left_out, &copy->runs);
    copy->pages = 1;
    copy->next_run = copy->next_address = copy->filled = 0;
    copy->is_at_postponed = false;
}

int ms_copy_plan(struct ms_copy *copy, struct ms_process *process, struct ms_range wanted_whole,
                 struct ms_error *err)
{
    if (ms_maps_read(&copy->maps, process, err) < 0 ||
        ms_pagemap_read(process, &copy->maps, wanted_whole, &copy->written, err) < 0)
        return -1;
    ms_autofree char *status = ms_process_read_file(process, "status", NULL);
    copy->resident =
        (struct ms_kernel_resident){.anonymous = status_size(status, "\nRssAnon:"),
                                    .files = status_size(status, "\nRssFile:"),
                                    .shared_memory = status_size(status, "\nRssShmem:")};
    ms_copy_leave_out(copy);
    return 0;
}

uint64_t ms_copy_size(const struct ms_copy *copy)
{
    return ms_page_runs_size(&copy->runs, MS_PAGE_ABSENT);
}

void ms_copy_make_room(struct ms_copy *copy, struct ms_process *process,
                       const struct ms_space *space)
{
    size_t pages = ms_copy_size(copy) / MS_PAGE_SIZE;
    ms_space_free(copy->words);
    copy->room = pages + pages / 4 + SPARE_PAGES;
    copy->words = ms_space_new(space, uint64_t, copy->room * MS_PAGE_WORDS);
    if (!space->spill_folder)
        ms_fault_in(copy->helpers, copy->words, (pages + 1) * MS_PAGE_SIZE);
    /* Fault in the target's file and swapped pages now, since they may have to come from a disk. */
    ms_vec_each(run, &copy->runs) {
        for (uint64_t page = run->start;
             page < run->end && (run->state == MS_PAGE_OF_FILE || run->state == MS_PAGE_SWAPPED);
             page += MS_PAGE_SIZE)
            ms_peek(&process->bulk_reader, page, &(char){0}, 1);
    }
}

bool ms_copy_has_room(const struct ms_copy *copy)
{
    return ms_copy_size(copy) / MS_PAGE_SIZE < copy->room;
}

/* Reads @spans. A page that has been unmapped meanwhile gives zeros. */
static void read_spans(struct ms_reader *reader, const struct ms_span *spans, size_t count)
{
    size_t got = reader->gather(reader, spans, count);
    for (const struct ms_span *span = spans; span < spans + count; span++) {
        if (got < span->size) {
            memset(span->into, 0, span->size);
            ms_copy_readable(reader, span->address, span->into, span->size);
        }
        got -= MS_MIN(got, span->size);
    }
}

/* Cuts @span to be wholly postponed or wholly not, and returns which it is. */
static bool is_postponed(const struct ms_copy *copy, struct ms_span *span)
{
    size_t count = ms_vec_count_up_to(&copy->postponed, span->address);
    bool is_inside = count && span->address < copy->postponed.items[count - 1].end;
    if (is_inside)
        span->size = MS_MIN(span->size, copy->postponed.items[count - 1].end - span->address);
    else if (count < copy->postponed.count)
        span->size = MS_MIN(span->size, copy->postponed.items[count].start - span->address);
    return is_inside;
}

struct part {
    /* Reading can change a process's choice of thread, so each part has its own struct. */
    struct ms_process process;
    struct ms_span own[SPANS_AT_ONCE];
    size_t own_count;
    struct ms_span others[SPANS_AT_ONCE]; /* shared, swapped or of a file */
    size_t other_count;
};

static void read_part(void *context)
{
    struct part *part = context;
    for (size_t i = 0; i < part->other_count; i++)
        read_spans(&part->process.bulk_reader, &part->others[i], 1);
    read_spans(&part->process.reader, part->own, part->own_count);
}

/* Moves the copy on by one part, whose spans are still to be read. */
static void plan_part(struct ms_copy *copy, struct part *part)
{
    part->own_count = part->other_count = 0;
    for (uint64_t left = PART_SIZE; left && part->own_count + part->other_count < SPANS_AT_ONCE &&
                                    copy->next_run < copy->runs.count;) {
        const struct ms_page_run *run = &copy->runs.items[copy->next_run];
        uint64_t start = MS_MAX(run->start, copy->next_address);
        struct ms_span span = {.address = start,
                               .size = MS_MIN(run->end - start, left),
                               .into = copy->words + copy->pages * MS_PAGE_WORDS};
        if (is_postponed(copy, &span) == copy->is_at_postponed) {
            if (run->state == MS_PAGE_OWN)
                part->own[part->own_count++] = span;
            else
                part->others[part->other_count++] = span;
            left -= span.size;
            copy->filled += span.size;
        }
        copy->pages += span.size / MS_PAGE_SIZE;
        copy->next_address = start + span.size;
        copy->next_run += copy->next_address == run->end;
    }
}

bool ms_copy_fill(struct ms_copy *copy, struct ms_process *process)
{
    /* A core's reader opens files as it needs them, so it is for one thread. */
    struct ms_helpers *helpers = process->core ? NULL : copy->helpers;
    size_t most = (size_t)ms_helpers_threads(helpers) * MS_PARTS_PER_THREAD;
    ms_autofree struct part *parts = ms_resize(NULL, most, sizeof(*parts));
    size_t count = 0;
    for (; count < most && copy->next_run < copy->runs.count; count++) {
        parts[count].process = *process;
        plan_part(copy, &parts[count]);
    }
    ms_helpers_run(helpers, read_part, parts, count, sizeof(*parts));
    if (count)
        process->view = parts[count - 1].process.view;
    if (copy->next_run == copy->runs.count && copy->postponed.count && !copy->is_at_postponed) {
        copy->is_at_postponed = true;
        copy->pages = 1;
        copy->next_run = copy->next_address = 0;
    }
    return copy->next_run < copy->runs.count;
}

/*
 * Whether @mapping is part of a library. Reading any other file could page it in, or disturb a
 * device.
 */
static bool is_of_library(const struct ms_maps *maps, const struct ms_mapping *mapping)
{
    size_t index = (size_t)(mapping - maps->mappings.items);
    size_t end = MS_MIN(index + SEGMENTS_MAX, maps->mappings.count);
    for (size_t i = index - MS_MIN(index, SEGMENTS_MAX); i < end; i++) {
        if (maps->mappings.items[i].executable && maps->mappings.items[i].inode == mapping->inode)
            return true;
    }
    return false;
}

/* Any thread may read the copy, but its source is for one at a time. */
static bool read_source(struct ms_copy *copy, struct ms_span piece)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    bool is_read = copy->source && ms_peek(copy->source, piece.address, piece.into, piece.size);
    pthread_mutex_unlock(&lock);
    return is_read;
}

/* Reads @piece, which lies within one page. */
static bool read_piece(struct ms_copy *copy, struct ms_span piece)
{
    size_t slot = ms_copy_slot(copy, piece.address);
    if (slot < MS_PAGE_WORDS) {
        const struct ms_mapping *mapping = ms_maps_find(&copy->maps, piece.address);
        if (!mapping || !mapping->readable || mapping->is_shared ||
            (mapping->inode && !is_of_library(&copy->maps, mapping)))
            return false;
        if (mapping->inode || ms_copy_left_out(copy, piece.address))
            return read_source(copy, piece);
    }
    /* For a size that it knows to be bounded, GCC makes memcpy a string instruction, which starts
     * slowly. */
    memmove(piece.into, (char *)&copy->words[slot] + piece.address % sizeof(uint64_t), piece.size);
    return true;
}

static size_t gather(struct ms_reader *reader, const struct ms_span *spans, size_t count)
{
    size_t total = 0;
    for (const struct ms_span *span = spans; span < spans + count; span++) {
        for (size_t done = 0; done < span->size;) {
            uint64_t address = span->address + done;
            size_t size = MS_MIN(span->size - done, MS_PAGE_SIZE - address % MS_PAGE_SIZE);
            if (!read_piece((struct ms_copy *)reader,
                            (struct ms_span){.address = address,
                                             .size = size,
                                             .into = (char *)span->into + done}))
                return total;
            done += size;
            total += size;
        }
    }
    return total;
}

static void number_pages(struct ms_copy *copy)
{
    uint32_t number = 1;
    copy->page_numbers = ms_alloc(MS_COPY_REGIONS * sizeof(*copy->page_numbers));
    ms_vec_each(run, &copy->runs) {
        for (uint64_t page = run->start / MS_PAGE_SIZE;
             page < run->end / MS_PAGE_SIZE && page / REGION_PAGES < MS_COPY_REGIONS; page++) {
            uint32_t **region = &copy->page_numbers[page / REGION_PAGES];
            *region = *region ?: ms_space_new(&(struct ms_space){0}, uint32_t, REGION_PAGES);
            (*region)[page % REGION_PAGES] = number++;
        }
    }
}

void ms_copy_seal(struct ms_copy *copy, struct ms_reader *source)
{
    copy->reader = (struct ms_reader){.gather = gather};
    copy->source = source;
    number_pages(copy);

    /*
     * In pagemap the kernel's zero page looks like a page shared since a fork, but RssAnon leaves
     * it out. So shared pages count as resident only if RssAnon covers at least half of them.
     */
    bool counts_shared = ms_page_runs_size(&copy->written, MS_PAGE_OWN) +
                             ms_page_runs_size(&copy->written, MS_PAGE_SHARED) / 2 <=
                         copy->resident.anonymous;
    copy->resident_before = ms_alloc((copy->written.count + 1) * sizeof(struct ms_residence));
    for (size_t i = 0; i < copy->written.count; i++) {
        const struct ms_page_run *run = &copy->written.items[i];
        uint64_t own = run->state == MS_PAGE_OWN ? run->end - run->start : 0;
        uint64_t shared = run->state == MS_PAGE_SHARED && counts_shared ? run->end - run->start : 0;
        copy->resident_before[i + 1] = copy->resident_before[i];
        ms_residence_add(&copy->resident_before[i + 1],
                         (struct ms_residence){.all = own + shared, .shared = shared});
    }
}

/* @count is the number of written runs that start at or before @address. */
static struct ms_residence resident_below(const struct ms_copy *copy, size_t count,
                                          uint64_t address)
{
    if (!count)
        return (struct ms_residence){0};
    const struct ms_residence *before = &copy->resident_before[count - 1];
    uint64_t offset = address - copy->written.items[count - 1].start;
    return (struct ms_residence){.all = MS_MIN(before[1].all, before->all + offset),
                                 .shared = MS_MIN(before[1].shared, before->shared + offset)};
}

struct ms_residence ms_copy_resident(const struct ms_copy *copy, struct ms_range range)
{
    uint64_t last = MS_MAX(range.start, range.end);
    size_t count = ms_vec_count_up_to(&copy->written, range.start);
    struct ms_residence start = resident_below(copy, count, range.start);
    if (count < copy->written.count && copy->written.items[count].start <= last)
        count = ms_vec_count_up_to(&copy->written, last);
    struct ms_residence end = resident_below(copy, count, last);
    return (struct ms_residence){.all = end.all - start.all, .shared = end.shared - start.shared};
}

struct ms_residence ms_residence_take(struct ms_residence *left, struct ms_residence wanted)
{
    struct ms_residence taken = {.all = MS_MIN(left->all, wanted.all)};
    uint64_t private_left = left->all - left->shared;
    taken.shared = MS_MAX(MS_MIN(MS_MIN(left->shared, wanted.shared), taken.all),
                          taken.all - MS_MIN(taken.all, private_left));
    left->all -= taken.all;
    left->shared -= taken.shared;
    return taken;
}

uint64_t ms_copy_next_written(const struct ms_copy *copy, uint64_t address)
{
    size_t count = ms_vec_count_up_to(&copy->written, address);
    if (count && address < copy->written.items[count - 1].end)
        return address;
    return count < copy->written.count ? copy->written.items[count].start : UINT64_MAX;
}

bool ms_copy_next_words(const struct ms_copy *copy, struct ms_words *words)
{
    uint64_t end = words->rest.end;
    uint64_t at = (words->rest.start + sizeof(uint64_t) - 1) & -sizeof(uint64_t);
    while (at < end && end - at >= sizeof(uint64_t)) {
        size_t slot = ms_copy_slot(copy, at);
        uint64_t page_end = (at | (MS_PAGE_SIZE - 1)) + 1;
        if (slot >= MS_PAGE_WORDS) {
            *words = (struct ms_words){.rest = {page_end, end},
                                       .address = at,
                                       .items = &copy->words[slot],
                                       .count = (MS_MIN(page_end, end) - at) / sizeof(uint64_t)};
            return true;
        }
        size_t next = ms_vec_count_up_to(&copy->runs, at);
        at = next < copy->runs.count ? copy->runs.items[next].start : end;
    }
    return false;
}

bool ms_copy_left_out(const struct ms_copy *copy, uint64_t address)
{
    return !ms_copy_has(copy, address) && ms_copy_next_written(copy, address) == address;
}

void ms_copy_free(struct ms_copy *copy)
{
    for (size_t i = 0; copy->page_numbers && i < MS_COPY_REGIONS; i++)
        ms_space_release(copy->page_numbers[i]);
    free(copy->page_numbers);
    free(copy->resident_before);
    ms_space_release(copy->words);
    ms_maps_free(&copy->maps);
    ms_vec_free(&copy->written);
    ms_vec_free(&copy->left_out);
    ms_vec_free(&copy->postponed);
    ms_vec_free(&copy->runs);
    *copy = (struct ms_copy){0};
}
