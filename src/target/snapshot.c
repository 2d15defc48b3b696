#include "memspy/target/snapshot.h"

#include <string.h>

#include "memspy/target/arch.h"

/* A page that this many samples in a row did not use is no longer worth fetching. */
#define IDLE_SAMPLES_MAX 4
#define PAGES_MAX ((size_t)1 << 17)
#define CACHE_LINE 64
/* Copying this much that nobody wants costs less than starting another span. */
#define BRIDGE_MAX 512

static const struct ms_page_part whole_page = {0, MS_PAGE_SIZE};

static uint64_t page_of(uint64_t address)
{
    return address & ~(MS_PAGE_SIZE - 1);
}

/* The part of the page at @page that lies in @range, in whole cache lines. */
static struct ms_page_part part_in(uint64_t page, struct ms_range range)
{
    uint64_t start = MS_MAX(range.start, page) - page;
    uint64_t end = MS_MIN(range.end - page, MS_PAGE_SIZE);
    return (struct ms_page_part){(uint16_t)(start & -CACHE_LINE),
                                 (uint16_t)((end + CACHE_LINE - 1) & -CACHE_LINE)};
}

static void widen(struct ms_page_part *part, struct ms_page_part more)
{
    if (more.end)
        *part = (struct ms_page_part){part->end ? MS_MIN(part->start, more.start) : more.start,
                                      MS_MAX(part->end, more.end)};
}

/*
 * Copies are aligned like their sources: on some CPUs an offset of a few bytes makes the kernel's
 * copy several times slower.
 */
static void make_room(struct ms_snapshot *snapshot, size_t pages)
{
    if (pages <= snapshot->room)
        return;
    size_t room = MS_MAX(pages, snapshot->room * 2);
    uint8_t *bytes = aligned_alloc(MS_PAGE_SIZE, room * MS_PAGE_SIZE);
    if (!bytes)
        ms_out_of_memory();
    if (snapshot->bytes)
        memcpy(bytes, snapshot->bytes, snapshot->room * MS_PAGE_SIZE);
    free(snapshot->bytes);
    snapshot->bytes = bytes;
    snapshot->room = room;
}

static uint8_t *page_bytes(const struct ms_snapshot *snapshot, size_t index)
{
    return snapshot->bytes + index * MS_PAGE_SIZE;
}

/* Reads the wanted parts of the pages listed from @first on, which are in order of address. */
static void fetch(struct ms_snapshot *snapshot, size_t first)
{
    struct ms_snapshot_page *pages = snapshot->pages.items;
    size_t count = snapshot->pages.count;
    make_room(snapshot, count);

    snapshot->spans.count = 0;
    for (size_t i = first; i < count; i++) {
        struct ms_page_part part = pages[i].wanted;
        struct ms_span span = {pages[i].address + part.start, (size_t)part.end - part.start,
                               page_bytes(snapshot, i) + part.start};
        struct ms_span *last = i > first ? ms_vec_last(&snapshot->spans) : NULL;
        if (last && span.address - (last->address + last->size) <= BRIDGE_MAX)
            last->size = span.address + span.size - last->address;
        else
            ms_vec_push(&snapshot->spans, span);
    }

    /* A read ends at the first hole. The rest of that span is left for later need. */
    size_t index = first;
    for (size_t next = 0; next < snapshot->spans.count;) {
        size_t got = snapshot->source->gather(snapshot->source, snapshot->spans.items + next,
                                              snapshot->spans.count - next);
        for (bool whole = true; whole && next < snapshot->spans.count; next++) {
            const struct ms_span *span = &snapshot->spans.items[next];
            size_t copied = MS_MIN(got, span->size);
            for (; index < count && pages[index].address - page_of(span->address) <
                                        span->size + span->address % MS_PAGE_SIZE;
                 index++) {
                if (pages[index].address + pages[index].wanted.end - span->address <= copied)
                    pages[index].copied = pages[index].wanted;
                else if (pages[index].address > span->address + copied)
                    pages[index].wanted = (struct ms_page_part){0};
                ms_map_put(&snapshot->by_address, pages[index].address)->number = index;
            }
            got -= copied;
            whole = copied == span->size;
        }
    }
}

/* Lists a part to fetch. A page that is already listed from @first on is widened instead. */
static void want(struct ms_snapshot *snapshot, size_t first, uint64_t address,
                 struct ms_page_part part)
{
    if (snapshot->pages.count >= PAGES_MAX)
        return;
    struct ms_snapshot_page page = {.address = address, .wanted = part};
    struct ms_map_entry *entry = ms_map_find(&snapshot->by_address, address);
    if (entry) {
        struct ms_snapshot_page *known = &snapshot->pages.items[entry->number];
        if (entry->number >= first)
            widen(&known->wanted, part);
        /* What was asked for before has been copied, or cannot be. */
        if (part.start >= known->wanted.start && part.end <= known->wanted.end)
            return;
        page = (struct ms_snapshot_page){
            .address = address, .wanted = whole_page, .used = known->used};
        known->used.end = 0;
    }
    ms_map_put(&snapshot->by_address, address)->number = snapshot->pages.count;
    ms_vec_push(&snapshot->pages, page);
}

static void fetch_wanted(struct ms_snapshot *snapshot, size_t first)
{
    if (snapshot->pages.count > first + 1)
        qsort(snapshot->pages.items + first, snapshot->pages.count - first,
              sizeof(*snapshot->pages.items), ms_compare_keys);
    snapshot->recent = SIZE_MAX;
    fetch(snapshot, first);
}

/*
 * A lone read is a step of a walk, which will want its neighbours. A list says all that it wants.
 */
static void fetch_missing(struct ms_snapshot *snapshot, const struct ms_span *spans, size_t count)
{
    size_t first = snapshot->pages.count;
    for (const struct ms_span *span = spans; span < spans + count; span++) {
        struct ms_range range = {span->address, span->address + span->size};
        for (uint64_t page = page_of(range.start); page < range.end && page >= page_of(range.start);
             page += MS_PAGE_SIZE)
            want(snapshot, first, page, count > 1 ? part_in(page, range) : whole_page);
    }
    fetch_wanted(snapshot, first);
}

/* The copy of @size bytes at @address, all within one page, or NULL. */
static inline const uint8_t *find(struct ms_snapshot *snapshot, uint64_t address, size_t size)
{
    if (snapshot->recent >= snapshot->pages.count ||
        snapshot->pages.items[snapshot->recent].address != page_of(address)) {
        const struct ms_map_entry *entry = ms_map_find(&snapshot->by_address, page_of(address));
        if (!entry)
            return NULL;
        snapshot->recent = entry->number;
    }
    struct ms_snapshot_page *page = &snapshot->pages.items[snapshot->recent];
    struct ms_page_part part = {address % MS_PAGE_SIZE, (uint16_t)(address % MS_PAGE_SIZE + size)};
    if (part.start < page->copied.start || part.end > page->copied.end)
        return NULL;
    widen(&page->used, part);
    return page_bytes(snapshot, snapshot->recent) + part.start;
}

static const void *lend(struct ms_reader *reader, uint64_t address, size_t size)
{
    return size <= MS_PAGE_SIZE - address % MS_PAGE_SIZE
               ? find((struct ms_snapshot *)reader, address, size)
               : NULL;
}

static size_t gather(struct ms_reader *reader, const struct ms_span *spans, size_t count)
{
    struct ms_snapshot *snapshot = (struct ms_snapshot *)reader;
    size_t total = 0;
    for (const struct ms_span *span = spans; span < spans + count; span++) {
        for (size_t done = 0; done < span->size;) {
            uint64_t address = span->address + done;
            size_t size = MS_MIN(span->size - done, MS_PAGE_SIZE - address % MS_PAGE_SIZE);
            const uint8_t *bytes = find(snapshot, address, size);
            if (!bytes && snapshot->source) {
                fetch_missing(snapshot, span, (size_t)(spans + count - span));
                bytes = find(snapshot, address, size);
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

struct ms_reader *ms_snapshot_begin(struct ms_snapshot *snapshot, struct ms_reader *source)
{
    snapshot->reader = (struct ms_reader){gather, lend};
    snapshot->source = source;
    snapshot->pages.count = 0;
    snapshot->recent = SIZE_MAX;
    ms_map_clear(&snapshot->by_address);
    return &snapshot->reader;
}

void ms_snapshot_take(struct ms_snapshot *snapshot, struct ms_reader *source, const ms_guide *guide,
                      struct ms_range extra)
{
    ms_snapshot_begin(snapshot, source);
    ms_vec_each(page, guide)
        want(snapshot, 0, page->address, page->part);
    for (uint64_t page = page_of(extra.start); page < extra.end; page += MS_PAGE_SIZE)
        want(snapshot, 0, page, part_in(page, extra));
    fetch_wanted(snapshot, 0);
}

void ms_snapshot_seal(struct ms_snapshot *snapshot)
{
    snapshot->source = NULL;
}

void ms_snapshot_teach(struct ms_snapshot *snapshot, ms_guide *guide)
{
    size_t kept = 0;
    ms_vec_each(page, guide) {
        const struct ms_map_entry *entry = ms_map_find(&snapshot->by_address, page->address);
        struct ms_snapshot_page *copy = entry ? &snapshot->pages.items[entry->number] : NULL;
        if (!copy || !copy->copied.end)
            continue;
        page->idle_samples = copy->used.end ? 0 : page->idle_samples + 1;
        widen(&page->part, copy->used);
        copy->used.end = 0;
        if (page->idle_samples <= IDLE_SAMPLES_MAX)
            guide->items[kept++] = *page;
    }
    guide->count = kept;
    ms_vec_each(page, &snapshot->pages) {
        if (page->used.end)
            ms_vec_push(guide,
                        (struct ms_guide_page){.address = page->address, .part = page->used});
    }
}

void ms_snapshot_teach_all(const struct ms_snapshot *snapshot, ms_guide *guide)
{
    guide->count = 0;
    ms_vec_each(page, &snapshot->pages) {
        if (page->copied.end)
            ms_vec_push(guide, (struct ms_guide_page){page->address, whole_page});
    }
}

void ms_snapshot_free(struct ms_snapshot *snapshot)
{
    ms_vec_free(&snapshot->pages);
    free(snapshot->bytes);
    ms_vec_free(&snapshot->spans);
    ms_map_free(&snapshot->by_address);
}
