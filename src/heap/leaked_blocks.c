#include "memspy/heap/leaked_blocks.h"

#include "memspy/base/text.h"
#include "memspy/heap/hidden_pointers.h"

/* In bytes. Healthy libraries lose some blocks as they start, and less than this is not looked at.
 */
#define BYTES_TO_SEARCH ((uint64_t)512 << 10)
/* Blocks of one size get a row of their own if they have 1/ROW_SHARE of the lost bytes. */
#define ROW_SHARE 10

struct group {
    uint64_t block_size;
    uint64_t count;
    uint64_t bytes;
};

typedef MS_VEC(struct group) groups;

/* Groups the blocks that have no owner by size, and returns their resident bytes. */
static uint64_t group_unowned(const struct ms_native_owners *owners, groups *ret)
{
    struct ms_map counts = {0};
    struct ms_map sizes = {0};
    uint64_t total = 0;
    for (uint32_t block = 0; block < owners->blocks.count; block++) {
        if (owners->nodes[block])
            continue;
        uint64_t size = owners->blocks.ranges[block].end - owners->blocks.ranges[block].start;
        uint64_t bytes = ms_native_block_resident(&owners->blocks, block);
        ms_map_put(&counts, size)->number++;
        ms_map_put(&sizes, size)->number += bytes;
        total += bytes;
    }
    ret->count = 0;
    ms_map_each(entry, &counts)
        ms_vec_push(
            ret, (struct group){entry->key, entry->number, ms_map_put(&sizes, entry->key)->number});
    ms_map_free(&counts);
    ms_map_free(&sizes);
    return total;
}

static void add_suspect(struct ms_heap_snapshot *snapshot, struct group group, char *name)
{
    ms_vec_push(&snapshot->suspects,
                (struct ms_suspect){.kind = MS_SUSPECT_BLOCK,
                                    .confidence = ms_confidence_by_bytes(group.count, group.bytes),
                                    .type = ms_heap_snapshot_keep(snapshot, name),
                                    .count = group.count,
                                    .bytes = group.bytes});
}

static void list_suspects(struct ms_heap_snapshot *snapshot, const groups *all, uint64_t total)
{
    struct group rest = {0};
    ms_vec_each(group, all) {
        if (group->bytes >= total / ROW_SHARE) {
            add_suspect(snapshot, *group,
                        ms_format("block of %s bytes", ms_count_text(group->block_size).text));
            continue;
        }
        rest.count += group->count;
        rest.bytes += group->bytes;
    }
    if (rest.count)
        add_suspect(snapshot, rest, ms_strdup("block of various sizes"));
}

void ms_leaked_blocks_find(struct ms_native_owners *owners, bool is_exact)
{
    struct ms_heap_snapshot *snapshot = owners->reach->table->types.snapshot;
    groups all = {0};
    uint64_t total = group_unowned(owners, &all);
    if (is_exact && total >= BYTES_TO_SEARCH) {
        ms_hidden_pointers_to_blocks(owners);
        total = group_unowned(owners, &all);
        list_suspects(snapshot, &all, total);
    }
    ms_vec_free(&all);
    if (!total)
        return;
    const char *name = ms_heap_snapshot_text(snapshot, "(native blocks, no owner found)");
    ms_reach_charge(owners->reach, ms_reach_root(owners->reach, name, "root"), total, !is_exact);
}
