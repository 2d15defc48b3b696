#include "memspy/target/read_cache.h"

#include <string.h>

#include "memspy/target/arch.h"

/* A page that this many samples in a row did not use is no longer worth fetching. */
#define IDLE_SAMPLES_MAX 4
/* The most pages to cache (512 MiB), which bounds memspy's memory whatever a target holds. */
#define PAGES_MAX ((size_t)1 << 17)
/* The most dropped pages to list (32 MiB of addresses). */
#define FORGOTTEN_MAX ((size_t)1 << 22)
#define CACHE_LINE 64
/* Spans up to this many bytes apart are merged: copying the gap costs less than another span. */
#define BRIDGE_MAX 512

static const struct ms_page_part whole_page = {.start = 0, .end = MS_PAGE_SIZE};

static uint64_t page_of(uint64_t address)
{
    return address & ~(MS_PAGE_SIZE - 1);
}

/* Returns the part of the page at @page that lies in @range, in whole cache lines. */
static struct ms_page_part part_in(uint64_t page, struct ms_range range)
{
    uint64_t start = MS_MAX(range.start, page) - page;
    uint64_t end = MS_MIN(range.end - page, MS_PAGE_SIZE);
    return (struct ms_page_part){.start = (uint16_t)(start & -CACHE_LINE),
                                 .end = (uint16_t)((end + CACHE_LINE - 1) & -CACHE_LINE)};
}

static void widen(struct ms_page_part *part, struct ms_page_part more)
{
    if (more.end)
        *part =
            (struct ms_page_part){.start = part->end ? MS_MIN(part->start, more.start) : more.start,
                                  .end = MS_MAX(part->end, more.end)};
}

/*
 * Grows the buffer to hold @pages. Copies are aligned like their sources: on some CPUs an offset of
 * a few bytes makes the kernel's copy several times slower.
 */
void ms_read_cache_reserve(struct ms_read_cache *cache, size_t pages)
{
    if (pages <= cache->room)
        return;
    size_t room = MS_MAX(pages, cache->room * 2);
    uint8_t *bytes = aligned_alloc(MS_PAGE_SIZE, room * MS_PAGE_SIZE);
    if (!bytes)
        ms_out_of_memory();
    if (cache->bytes)
        memcpy(bytes, cache->bytes, cache->room * MS_PAGE_SIZE);
    free(cache->bytes);
    cache->bytes = bytes;
    cache->room = room;
}

static uint8_t *page_bytes(const struct ms_read_cache *cache, size_t index)
{
    return cache->bytes + index * MS_PAGE_SIZE;
}

/* Reads the wanted parts of the pages listed from @first on, which are in order of address. */
static void fetch(struct ms_read_cache *cache, size_t first)
{
    struct ms_read_cache_page *pages = cache->pages.items;
    size_t count = cache->pages.count;
    ms_read_cache_reserve(cache, count);

    cache->spans.count = 0;
    for (size_t i = first; i < count; i++) {
        struct ms_page_part part = pages[i].wanted;
        struct ms_span span = {.address = pages[i].address + part.start,
                               .size = (size_t)part.end - part.start,
                               .into = page_bytes(cache, i) + part.start};
        struct ms_span *last = i > first ? ms_vec_last(&cache->spans) : NULL;
        if (last && span.address - (last->address + last->size) <= BRIDGE_MAX)
            last->size = span.address + span.size - last->address;
        else
            ms_vec_push(&cache->spans, span);
    }

    /* A read ends at the first hole. The rest of that span is left for later need. */
    size_t index = first;
    for (size_t next = 0; next < cache->spans.count;) {
        size_t got = cache->source->gather(cache->source, cache->spans.items + next,
                                           cache->spans.count - next);
        for (bool whole = true; whole && next < cache->spans.count; next++) {
            const struct ms_span *span = &cache->spans.items[next];
            size_t copied = MS_MIN(got, span->size);
            for (; index < count && pages[index].address - page_of(span->address) <
                                        span->size + span->address % MS_PAGE_SIZE;
                 index++) {
                if (pages[index].address + pages[index].wanted.end - span->address <= copied)
                    pages[index].copied = pages[index].wanted;
                else if (pages[index].address > span->address + copied)
                    pages[index].wanted = (struct ms_page_part){0};
                ms_map_put(&cache->by_address, pages[index].address)->number = index;
            }
            got -= copied;
            whole = copied == span->size;
        }
    }
}

/* Lists a part to fetch. A page that is already listed from @first on is widened instead. */
static void want(struct ms_read_cache *cache, size_t first, uint64_t address,
                 struct ms_page_part part)
{
    if (cache->pages.count >= PAGES_MAX)
        return;
    struct ms_read_cache_page page = {.address = address, .wanted = part};
    struct ms_map_entry *entry = ms_map_find(&cache->by_address, address);
    if (entry) {
        struct ms_read_cache_page *known = &cache->pages.items[entry->number];
        if (entry->number >= first)
            widen(&known->wanted, part);
        /* What was asked for before has been copied, or cannot be. */
        if (part.start >= known->wanted.start && part.end <= known->wanted.end)
            return;
        page = (struct ms_read_cache_page){
            .address = address, .wanted = whole_page, .used = known->used};
        known->used.end = 0;
    }
    ms_map_put(&cache->by_address, address)->number = cache->pages.count;
    ms_vec_push(&cache->pages, page);
}

static void fetch_wanted(struct ms_read_cache *cache, size_t first)
{
    if (cache->pages.count > first + 1)
        qsort(cache->pages.items + first, cache->pages.count - first, sizeof(*cache->pages.items),
              ms_compare_keys);
    cache->recent = SIZE_MAX;
    fetch(cache, first);
}

static void forget_pages(struct ms_read_cache *cache)
{
    ms_vec_each(page, &cache->pages) {
        if (page->copied.end && cache->forgotten.count < FORGOTTEN_MAX)
            ms_vec_push(&cache->forgotten, page->address);
    }
    cache->pages.count = 0;
    ms_map_clear(&cache->by_address);
}

/*
 * Fetches what @spans need. A single span is usually a step of a pointer walk that will want its
 * neighbours, so it gets whole pages. A list of spans gets only what it asks for.
 */
static void fetch_missing(struct ms_read_cache *cache, const struct ms_span *spans, size_t count)
{
    if (cache->window && cache->pages.count >= cache->window)
        forget_pages(cache);
    size_t first = cache->pages.count;
    for (const struct ms_span *span = spans; span < spans + count; span++) {
        struct ms_range range = {span->address, span->address + span->size};
        for (uint64_t page = page_of(range.start); page < range.end && page >= page_of(range.start);
             page += MS_PAGE_SIZE)
            want(cache, first, page, count > 1 ? part_in(page, range) : whole_page);
    }
    fetch_wanted(cache, first);
}

/* Returns the copy of the @size bytes at @address, which are all within one page, or NULL. */
static inline const uint8_t *find(struct ms_read_cache *cache, uint64_t address, size_t size)
{
    if (cache->recent >= cache->pages.count ||
        cache->pages.items[cache->recent].address != page_of(address)) {
        const struct ms_map_entry *entry = ms_map_find(&cache->by_address, page_of(address));
        if (!entry)
            return NULL;
        cache->recent = entry->number;
    }
    struct ms_read_cache_page *page = &cache->pages.items[cache->recent];
    struct ms_page_part part = {.start = address % MS_PAGE_SIZE,
                                .end = (uint16_t)(address % MS_PAGE_SIZE + size)};
    if (part.start < page->copied.start || part.end > page->copied.end)
        return NULL;
    widen(&page->used, part);
    return page_bytes(cache, cache->recent) + part.start;
}

static const void *lend(struct ms_reader *reader, uint64_t address, size_t size)
{
    return size <= MS_PAGE_SIZE - address % MS_PAGE_SIZE
               ? find((struct ms_read_cache *)reader, address, size)
               : NULL;
}

static size_t gather(struct ms_reader *reader, const struct ms_span *spans, size_t count)
{
    struct ms_read_cache *cache = (struct ms_read_cache *)reader;
    size_t total = 0;
    for (const struct ms_span *span = spans; span < spans + count; span++) {
        for (size_t done = 0; done < span->size;) {
            uint64_t address = span->address + done;
            size_t size = MS_MIN(span->size - done, MS_PAGE_SIZE - address % MS_PAGE_SIZE);
            const uint8_t *bytes = find(cache, address, size);
            if (!bytes && cache->source) {
                fetch_missing(cache, span, (size_t)(spans + count - span));
                bytes = find(cache, address, size);
            }
            if (!bytes)
                return total;
            memcpy((uint8_t *)span->into + done, bytes, size);
            done += size;
            total += size;
        }
    }
    return total;
}

struct ms_reader *ms_read_cache_begin(struct ms_read_cache *cache, struct ms_reader *source)
{
    cache->reader = (struct ms_reader){.gather = gather, .lend = lend};
    cache->source = source;
    cache->pages.count = cache->forgotten.count = 0;
    cache->recent = SIZE_MAX;
    ms_map_clear(&cache->by_address);
    return &cache->reader;
}

void ms_read_cache_take(struct ms_read_cache *cache, struct ms_reader *source,
                        const ms_prefetch_list *prefetch, struct ms_range extra)
{
    ms_read_cache_begin(cache, source);
    ms_vec_each(page, prefetch)
        want(cache, 0, page->address, page->part);
    for (uint64_t page = page_of(extra.start); page < extra.end; page += MS_PAGE_SIZE)
        want(cache, 0, page, part_in(page, extra));
    fetch_wanted(cache, 0);
}

void ms_read_cache_seal(struct ms_read_cache *cache)
{
    cache->source = NULL;
}

void ms_read_cache_update_prefetch(struct ms_read_cache *cache, ms_prefetch_list *prefetch)
{
    size_t kept = 0;
    ms_vec_each(page, prefetch) {
        const struct ms_map_entry *entry = ms_map_find(&cache->by_address, page->address);
        struct ms_read_cache_page *copy = entry ? &cache->pages.items[entry->number] : NULL;
        if (!copy || !copy->copied.end)
            continue;
        page->idle_samples = copy->used.end ? 0 : page->idle_samples + 1;
        widen(&page->part, copy->used);
        copy->used.end = 0;
        if (page->idle_samples <= IDLE_SAMPLES_MAX)
            prefetch->items[kept++] = *page;
    }
    prefetch->count = kept;
    ms_vec_each(page, &cache->pages) {
        if (page->used.end)
            ms_vec_push(prefetch,
                        (struct ms_guide_page){.address = page->address, .part = page->used});
    }
}

void ms_read_cache_update_prefetch_all(const struct ms_read_cache *cache,
                                       ms_prefetch_list *prefetch)
{
    struct ms_map listed = {0};
    prefetch->count = 0;
    ms_vec_each(address, &cache->forgotten) {
        if (!ms_map_find(&cache->by_address, *address) && !ms_map_put(&listed, *address)->number++)
            ms_vec_push(prefetch, (struct ms_guide_page){*address, whole_page});
    }
    ms_map_free(&listed);
    ms_vec_each(page, &cache->pages) {
        if (page->copied.end)
            ms_vec_push(prefetch, (struct ms_guide_page){page->address, whole_page});
    }
}

void ms_read_cache_free(struct ms_read_cache *cache)
{
    ms_vec_free(&cache->pages);
    free(cache->bytes);
    ms_vec_free(&cache->spans);
    ms_vec_free(&cache->forgotten);
    ms_map_free(&cache->by_address);
}
