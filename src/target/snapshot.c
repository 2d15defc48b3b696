#include "memspy/target/snapshot.h"

#include <string.h>

#include "memspy/target/arch.h"

/* A page that this many samples in a row did not use is no longer worth fetching. */
#define IDLE_SAMPLES_MAX 4
#define PAGES_MAX ((size_t)1 << 17)

static uint64_t page_of(uint64_t address)
{
    return address & ~(MS_PAGE_SIZE - 1);
}

static uint8_t *page_bytes(const struct ms_snapshot *snapshot, size_t index)
{
    return snapshot->bytes.items + index * MS_PAGE_SIZE;
}

/* Reads the pages listed from @first on. Those that cannot be read are never found again. */
static void fetch(struct ms_snapshot *snapshot, size_t first)
{
    const struct ms_snapshot_page *pages = snapshot->pages.items;
    size_t count = snapshot->pages.count;
    ms_vec_reserve(&snapshot->bytes, count * MS_PAGE_SIZE);

    snapshot->spans.count = 0;
    for (size_t i = first; i < count; i++) {
        if (i > first && pages[i].address == pages[i - 1].address + MS_PAGE_SIZE)
            ms_vec_last(&snapshot->spans)->size += MS_PAGE_SIZE;
        else
            ms_vec_push(&snapshot->spans,
                        (struct ms_span){pages[i].address, MS_PAGE_SIZE, page_bytes(snapshot, i)});
    }

    /* A read ends at the first hole. The rest of that span is given up, and the others go on. */
    size_t index = first;
    for (size_t next = 0; next < snapshot->spans.count;) {
        size_t got = snapshot->source->gather(snapshot->source, snapshot->spans.items + next,
                                              snapshot->spans.count - next);
        for (bool whole = true; whole && next < snapshot->spans.count; next++) {
            size_t size = snapshot->spans.items[next].size;
            size_t copied = MS_MIN(got, size);
            for (size_t i = index; i < index + copied / MS_PAGE_SIZE; i++)
                ms_map_put(&snapshot->by_address, pages[i].address)->number = i;
            index += size / MS_PAGE_SIZE;
            got -= copied;
            whole = copied == size;
        }
    }
}

static const uint8_t *find_page(struct ms_snapshot *snapshot, uint64_t address)
{
    if (snapshot->recent < snapshot->pages.count &&
        snapshot->pages.items[snapshot->recent].address == address)
        return page_bytes(snapshot, snapshot->recent);

    struct ms_map_entry *entry = ms_map_find(&snapshot->by_address, address);
    if (!entry && snapshot->source && snapshot->pages.count < PAGES_MAX) {
        ms_vec_push(&snapshot->pages, (struct ms_snapshot_page){.address = address});
        fetch(snapshot, snapshot->pages.count - 1);
        entry = ms_map_find(&snapshot->by_address, address);
        snapshot->pages.count -= !entry;
    }
    if (!entry)
        return NULL;
    snapshot->recent = entry->number;
    snapshot->pages.items[entry->number].used = true;
    return page_bytes(snapshot, entry->number);
}

static size_t gather(struct ms_reader *reader, const struct ms_span *spans, size_t count)
{
    struct ms_snapshot *snapshot = (struct ms_snapshot *)reader;
    size_t total = 0;
    for (const struct ms_span *span = spans; span < spans + count; span++) {
        for (size_t done = 0; done < span->size;) {
            uint64_t address = span->address + done;
            const uint8_t *page = find_page(snapshot, page_of(address));
            if (!page)
                return total;
            size_t offset = address - page_of(address);
            size_t size = MS_MIN(span->size - done, MS_PAGE_SIZE - offset);
            memcpy((uint8_t *)span->into + done, page + offset, size);
            done += size;
            total += size;
        }
    }
    return total;
}

void ms_snapshot_take(struct ms_snapshot *snapshot, struct ms_reader *source, const ms_guide *guide,
                      struct ms_range extra)
{
    snapshot->reader.gather = gather;
    snapshot->source = source;
    snapshot->pages.count = 0;
    snapshot->recent = SIZE_MAX;
    ms_map_clear(&snapshot->by_address);

    extra.start = page_of(extra.start);
    for (uint64_t page = extra.start; page < extra.end && snapshot->pages.count < PAGES_MAX;
         page += MS_PAGE_SIZE)
        ms_vec_push(&snapshot->pages, (struct ms_snapshot_page){.address = page});
    ms_vec_each(page, guide) {
        if (!ms_range_holds(extra, page->address))
            ms_vec_push(&snapshot->pages, (struct ms_snapshot_page){.address = page->address});
    }
    fetch(snapshot, 0);
}

void ms_snapshot_seal(struct ms_snapshot *snapshot)
{
    snapshot->source = NULL;
}

void ms_snapshot_teach(const struct ms_snapshot *snapshot, ms_guide *guide)
{
    size_t kept = 0;
    ms_vec_each(page, guide) {
        struct ms_map_entry *entry = ms_map_find(&snapshot->by_address, page->address);
        if (entry && !snapshot->pages.items[entry->number].used &&
            ++page->idle_samples <= IDLE_SAMPLES_MAX)
            guide->items[kept++] = *page;
    }
    guide->count = kept;
    ms_vec_each(page, &snapshot->pages) {
        if (page->used)
            ms_vec_push(guide, (struct ms_guide_page){.address = page->address});
    }
    ms_vec_sort(guide, ms_compare_keys);
}

void ms_snapshot_free(struct ms_snapshot *snapshot)
{
    ms_vec_free(&snapshot->pages);
    ms_vec_free(&snapshot->bytes);
    ms_vec_free(&snapshot->spans);
    ms_map_free(&snapshot->by_address);
}
