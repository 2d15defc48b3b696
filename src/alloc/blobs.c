#include "memspy/alloc/blobs.h"

#include "memspy/alloc/musl_heap.h"
#include "memspy/base/map.h"

/* Smaller chunks are simply copied, since leaving them out would save little. */
#define BLOB_SIZE_MIN ((uint64_t)256 << 10)
/*
 * A chunk is tested for pointers at about PROBES places, of PROBE_WORDS words each. More take
 * longer; fewer may miss sparse pointers.
 */
#define PROBES 24
#define PROBE_WORDS 64
/* The start of a chunk that is copied anyway. musl starts a block up to a page into its mapping. */
#define KEPT_SIZE (2 * MS_PAGE_SIZE)

static uint64_t chunk_size_at(struct ms_reader *reader, const struct ms_copy *plan, uint64_t page)
{
    uint64_t header[2];
    struct ms_musl_group group;
    if (!ms_peek(reader, page, header, sizeof(header)))
        return 0;
    /* Following just any pointer would make absent pages resident. */
    bool is_musls = ms_musl_may_be_record(header[0]) &&
                    ms_copy_next_written(plan, header[0]) == header[0] &&
                    ms_musl_group_at(reader, page, &group) && group.place == MS_MUSL_LARGE;
    return is_musls ? group.range.end - page : ms_mapped_chunk_size(header);
}

static bool points_somewhere(struct ms_reader *reader, const struct ms_maps *maps, uint64_t address)
{
    uint64_t words[PROBE_WORDS];
    if (!ms_peek(reader, address, words, sizeof(words)))
        return true;
    for (size_t i = 0; i < PROBE_WORDS; i++) {
        const struct ms_mapping *mapping =
            words[i] % sizeof(uint64_t) ? NULL : ms_maps_find(maps, words[i]);
        if (mapping && mapping->writable)
            return true;
    }
    return false;
}

/*
 * Whether no pointer is found in @chunk. Its start is skipped: it is copied anyway, and may
 * have an object's header. Absent pages are not touched.
 */
static bool is_blob(struct ms_reader *reader, const struct ms_copy *plan, struct ms_range chunk)
{
    uint64_t stride = (chunk.end - chunk.start) / MS_PAGE_SIZE / PROBES * MS_PAGE_SIZE;
    for (uint64_t page = ms_copy_next_written(plan, chunk.start + KEPT_SIZE); page < chunk.end;
         page = ms_copy_next_written(plan, page + stride)) {
        if (points_somewhere(reader, &plan->maps, page))
            return false;
    }
    return true;
}

void ms_blobs_find(struct ms_reader *reader, const struct ms_copy *plan, ms_ranges *ret)
{
    uint64_t page = 0;
    ms_vec_each(mapping, &plan->maps.mappings) {
        if (mapping->inode || ms_is_first_heap(mapping))
            continue;
        for (page = MS_MAX(page, mapping->start);
             (page = ms_copy_next_written(plan, page)) < mapping->end;) {
            uint64_t size = chunk_size_at(reader, plan, page);
            size = ms_mapped_chunk_fits(&plan->maps, page, size) ? size : MS_PAGE_SIZE;
            struct ms_range chunk = {page, page + size};
            if (size >= BLOB_SIZE_MIN && is_blob(reader, plan, chunk))
                ms_vec_push(ret, chunk);
            page = chunk.end;
        }
    }
}

void ms_blobs_leave_out(struct ms_reader *reader, const ms_ranges *blobs, struct ms_copy *copy)
{
    copy->left_out.count = 0;
    ms_vec_each(blob, blobs) {
        if (chunk_size_at(reader, copy, blob->start) == blob->end - blob->start)
            ms_vec_push(&copy->left_out, (struct ms_range){blob->start + KEPT_SIZE, blob->end});
    }
    ms_copy_leave_out(copy);
}
