#include "memspy/alloc/musl_heap.h"

#include <stddef.h>

/* Blocks are aligned to this, and offsets are in units of it. A group's header is one unit. */
#define UNIT 16
/* Records come in areas of this size, and mappings are counted in it, whatever a page's size. */
#define AREA_SIZE 4096
#define AREA_RECORDS 101
#define LARGE_CLASS 63
/*
 * The top three bits of a header's second byte count the spare bytes after the block. These values
 * say instead that the count is at the slot's end, that the slot holds a group, and that the block
 * starts further in.
 */
#define SPARE_IS_AT_END 5
#define HOLDS_GROUP 6
#define STARTS_LATER 7

/* In units. */
static const uint16_t class_sizes[] = {
    1,   2,   3,   4,    5,    6,    7,    8,    9,    10,   12,   15,   18,   20,   25,   31,
    36,  42,  50,  63,   72,   84,   102,  127,  146,  170,  204,  255,  292,  340,  409,  511,
    584, 682, 818, 1023, 1169, 1364, 1637, 2047, 2340, 2730, 3276, 4095, 4680, 5460, 6552, 8191};

/* musl's struct meta. */
struct record {
    uint64_t links[2];
    uint64_t group; /* 0 if the record is spare */
    uint32_t available;
    uint32_t freed;
    uint64_t last_index : 5;
    uint64_t is_freeable : 1;
    uint64_t size_class : 6;
    uint64_t mapped_length : 52;
};

struct area {
    uint64_t secret;
    uint64_t next;
    uint64_t count;
    struct record records[AREA_RECORDS];
};

/* The word before a block. */
struct header {
    uint32_t long_offset; /* otherwise the end of the slot before */
    uint8_t has_long_offset;
    uint8_t index : 5;
    uint8_t spare : 3;
    uint16_t offset; /* from the group's first slot */
};

static bool decode(const struct record *record, struct ms_musl_group *ret)
{
    uint64_t mapped_size = (uint64_t)record->mapped_length * AREA_SIZE;
    unsigned count = record->last_index + 1U;
    bool fills_mapping = count == 1 && mapped_size;
    bool is_large = fills_mapping && record->size_class == LARGE_CLASS;
    if (!record->group || record->group % (mapped_size ? AREA_SIZE : UNIT) ||
        (!is_large && record->size_class >= MS_COUNT(class_sizes)))
        return false;
    uint64_t stride =
        fills_mapping ? mapped_size - UNIT : UNIT * (uint64_t)class_sizes[record->size_class];
    uint64_t size = UNIT + count * stride;
    *ret = (struct ms_musl_group){.range = {record->group, record->group + (mapped_size ?: size)},
                                  .first_slot = record->group + UNIT,
                                  .stride = stride,
                                  .count = count,
                                  .in_use = ~(record->available | record->freed) &
                                            UINT32_MAX >> (32 - count),
                                  .place = is_large              ? MS_MUSL_LARGE
                                           : mapped_size         ? MS_MUSL_MAPPED
                                           : record->is_freeable ? MS_MUSL_NESTED
                                                                 : MS_MUSL_DONATED};
    return ret->range.end > ret->range.start && size <= ret->range.end - ret->range.start;
}

/* Each run of areas follows a guard page, be it in the space that brk gives or in a mapping. */
static bool may_start_with_area(const struct ms_maps *maps, const struct ms_mapping *mapping)
{
    return mapping->writable && !mapping->inode && !ms_is_first_stack(mapping) &&
           !ms_maps_cover(maps, mapping->start - 1, 1);
}

static bool read_area(struct ms_reader *reader, uint64_t address, struct area *ret)
{
    return ms_peek(reader, address, ret, sizeof(*ret)) && ret->count == AREA_RECORDS &&
           ret->secret && ret->next % AREA_SIZE == 0;
}

bool ms_musl_find_groups(struct ms_reader *reader, const struct ms_maps *maps, ms_musl_groups *ret)
{
    bool has_area = false;
    ms_vec_each(mapping, &maps->mappings) {
        struct area area;
        struct ms_musl_group group;
        /* The space that brk gives may have grown since the map was read. */
        for (uint64_t address = mapping->start;
             may_start_with_area(maps, mapping) && read_area(reader, address, &area);
             address = area.next) {
            has_area = true;
            for (size_t i = 0; i < AREA_RECORDS; i++) {
                if (decode(&area.records[i], &group))
                    ms_vec_push(ret, group);
            }
            if (area.next != address + AREA_SIZE)
                break;
        }
    }
    return has_area;
}

bool ms_musl_may_be_record(uint64_t word)
{
    return word % AREA_SIZE % sizeof(struct record) == offsetof(struct area, records);
}

bool ms_musl_group_at(struct ms_reader *reader, uint64_t address, struct ms_musl_group *ret)
{
    uint64_t place;
    struct record record;
    return ms_peek(reader, address, &place, sizeof(place)) && ms_musl_may_be_record(place) &&
           ms_peek(reader, place, &record, sizeof(record)) && record.group == address &&
           decode(&record, ret);
}

uint64_t ms_musl_group_link(uint64_t record)
{
    return record + offsetof(struct record, group);
}

static struct header header_of(struct ms_reader *reader, uint64_t block)
{
    struct header header = {0};
    ms_peek(reader, block - sizeof(header), &header, sizeof(header));
    return header;
}

/* malloc varies a block's start within its slot, to notice a second free, and to align it. */
uint64_t ms_musl_block_in(struct ms_reader *reader, const struct ms_musl_group *group,
                          unsigned index)
{
    uint64_t block = group->first_slot + index * group->stride;
    struct header header = header_of(reader, block);
    uint64_t skipped = header.spare == STARTS_LATER ? UNIT * (uint64_t)header.offset : 0;
    return header.spare == HOLDS_GROUP || skipped >= group->stride ? 0 : block + skipped;
}

struct ms_musl_block ms_musl_block_at(struct ms_reader *reader, uint64_t address)
{
    struct header header = header_of(reader, address);
    uint64_t offset =
        UNIT * (uint64_t)(header.has_long_offset ? header.long_offset : header.offset);
    struct ms_musl_group group;
    if (address % UNIT || header.spare > SPARE_IS_AT_END ||
        !ms_musl_group_at(reader, address - offset - UNIT, &group) ||
        !(group.in_use >> header.index & 1) || offset / group.stride != header.index)
        return (struct ms_musl_block){0};

    uint64_t start = group.first_slot + header.index * group.stride - MS_MUSL_HEADER_SIZE;
    uint64_t end = start + group.stride;
    uint32_t spare = header.spare;
    if (spare == SPARE_IS_AT_END)
        ms_peek(reader, end - sizeof(spare), &spare, sizeof(spare));
    return (struct ms_musl_block){.slot = {start, end},
                                  .size = end - address - (spare <= end - address ? spare : 0),
                                  .mapping = group.place == MS_MUSL_LARGE ? group.range
                                                                          : (struct ms_range){0}};
}

struct ms_range ms_musl_mapping_of(struct ms_reader *reader, uint64_t address)
{
    struct ms_musl_group group;
    return address % AREA_SIZE == 0 && ms_musl_group_at(reader, address, &group) &&
                   group.place == MS_MUSL_LARGE
               ? group.range
               : ms_musl_block_at(reader, address).mapping;
}

bool ms_musl_header_is_freed(uint64_t header)
{
    return (uint8_t)(header >> 8 * (offsetof(struct header, has_long_offset) + 1)) == UINT8_MAX;
}

uint64_t ms_musl_slot_size_for(uint64_t size)
{
    size_t size_class = 0;
    while (size_class + 1 < MS_COUNT(class_sizes) &&
           UNIT * (uint64_t)class_sizes[size_class] < size + MS_MUSL_HEADER_SIZE)
        size_class++;
    return UNIT * (uint64_t)class_sizes[size_class];
}

bool ms_musl_count(struct ms_reader *reader, const struct ms_maps *maps,
                   struct ms_malloc_usage *ret)
{
    ms_musl_groups groups = {0};
    uint64_t in_groups[MS_CHUNK_BIN_COUNT] = {0};
    bool is_found = ms_musl_find_groups(reader, maps, &groups);
    *ret = (struct ms_malloc_usage){0};
    ms_vec_each(group, &groups) {
        uint64_t size = group->range.end - group->range.start;
        if (group->place == MS_MUSL_LARGE)
            continue;
        ret->in_use[ms_chunk_bin(group->stride)] +=
            group->stride * (uint64_t)__builtin_popcount(group->in_use);
        if (group->place == MS_MUSL_MAPPED)
            ret->mapped_bytes += size;
        if (group->place == MS_MUSL_NESTED) {
            uint64_t slot_size = ms_musl_slot_size_for(size - MS_MUSL_HEADER_SIZE);
            in_groups[ms_chunk_bin(slot_size)] += slot_size;
        }
    }
    for (size_t bin = 0; bin < MS_CHUNK_BIN_COUNT; bin++)
        ret->in_use[bin] -= MS_MIN(ret->in_use[bin], in_groups[bin]);
    ms_vec_free(&groups);
    return is_found;
}
