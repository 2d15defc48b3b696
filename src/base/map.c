#include "memspy/base/map.h"

#include <stdlib.h>
#include <string.h>

#include "memspy/base/alloc.h"

/* 2^64 divided by the golden ratio: the multiplier of Fibonacci hashing. */
#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

static uint64_t scramble(uint64_t value)
{
    value = (value ^ (value >> 31)) * GOLDEN_RATIO;
    return value ^ (value >> 29);
}

uint64_t ms_hash_pair(uint64_t first, uint64_t second)
{
    return scramble(scramble(scramble(first + GOLDEN_RATIO)) + second);
}

uint64_t ms_hash_bytes(const void *bytes, size_t size)
{
    uint64_t hash = size;
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + at, MS_MIN(sizeof(word), size - at));
        hash = ms_hash_pair(hash, word);
    }
    return hash;
}

static size_t home_slot(const struct ms_map *map, uint64_t key)
{
    return (size_t)((key ^ key >> 32) * GOLDEN_RATIO >> __builtin_clzl(map->capacity - 1));
}

/* Returns the entry that holds @key, or the free one where it belongs, by linear probing. */
static struct ms_map_entry *probe(const struct ms_map *map, uint64_t key)
{
    size_t at = home_slot(map, key);
    while (map->entries[at].used && map->entries[at].key != key)
        at = (at + 1) & (map->capacity - 1);
    return &map->entries[at];
}

struct ms_map_entry *ms_map_find(const struct ms_map *map, uint64_t key)
{
    if (!map->count)
        return NULL;
    struct ms_map_entry *entry = probe(map, key);
    return entry->used ? entry : NULL;
}

void *ms_map_get(const struct ms_map *map, uint64_t key)
{
    struct ms_map_entry *entry = ms_map_find(map, key);
    return entry ? entry->pointer : NULL;
}

static void grow(struct ms_map *map)
{
    struct ms_map old = *map;
    map->capacity = MS_MAX(old.capacity * 2, 16);
    map->entries = ms_alloc(map->capacity * sizeof(*map->entries));
    ms_map_each(entry, &old)
        *probe(map, entry->key) = *entry;
    free(old.entries);
}

struct ms_map_entry *ms_map_put(struct ms_map *map, uint64_t key)
{
    if (map->count * 3 >= map->capacity * 2)
        grow(map);
    struct ms_map_entry *entry = probe(map, key);
    if (!entry->used) {
        *entry = (struct ms_map_entry){.key = key, .used = true};
        map->count++;
    }
    return entry;
}

void ms_map_remove(struct ms_map *map, uint64_t key)
{
    struct ms_map_entry *entry = ms_map_find(map, key);
    if (!entry)
        return;

    /* Later entries of the same run move up, so that no probe stops short at the hole. */
    size_t mask = map->capacity - 1;
    size_t hole = (size_t)(entry - map->entries);
    for (size_t at = (hole + 1) & mask; map->entries[at].used; at = (at + 1) & mask) {
        size_t displacement = (at - home_slot(map, map->entries[at].key)) & mask;
        if (displacement >= ((at - hole) & mask)) {
            map->entries[hole] = map->entries[at];
            hole = at;
        }
    }
    map->entries[hole].used = false;
    map->count--;
}

void ms_map_clear(struct ms_map *map)
{
    /* A table that was large once should not make every later clearing slow. */
    if (map->capacity > 256 && map->count * 16 < map->capacity)
        ms_map_free(map);
    else if (map->count)
        memset(map->entries, 0, map->capacity * sizeof(*map->entries));
    map->count = 0;
}

void ms_map_free(struct ms_map *map)
{
    free(map->entries);
    *map = (struct ms_map){0};
}

struct ms_map_entry *ms_map_next(const struct ms_map *map, struct ms_map_entry *entry)
{
    for (size_t at = entry ? (size_t)(entry - map->entries) + 1 : 0; at < map->capacity; at++) {
        if (map->entries[at].used)
            return &map->entries[at];
    }
    return NULL;
}
