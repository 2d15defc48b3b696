/*
 * A hash table from 64-bit keys to numbers or pointers, for every folder. A zeroed ms_map is an
 * empty table.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct ms_map_entry {
    uint64_t key;
    union {
        uint64_t number;
        void *pointer;
    };
    bool used;
};

struct ms_map {
    struct ms_map_entry *entries;
    size_t count;
    size_t capacity;
};

/* Returns the entry for @key, or NULL. Entries move when the map changes. */
struct ms_map_entry *ms_map_find(const struct ms_map *map, uint64_t key);
/* Returns the entry for @key, which is added with a zero value if there was none. */
struct ms_map_entry *ms_map_put(struct ms_map *map, uint64_t key);
/* Returns the pointer stored for @key, or NULL. */
void *ms_map_get(const struct ms_map *map, uint64_t key);
void ms_map_remove(struct ms_map *map, uint64_t key);
void ms_map_clear(struct ms_map *map);
void ms_map_free(struct ms_map *map);

/* Returns the entry after @entry, or the first if @entry is NULL. Returns NULL at the end. */
struct ms_map_entry *ms_map_next(const struct ms_map *map, struct ms_map_entry *entry);

#define ms_map_each(entry, map) \
    for (struct ms_map_entry * (entry) = NULL; ((entry) = ms_map_next(map, entry));)

uint64_t ms_hash_pair(uint64_t first, uint64_t second);
uint64_t ms_hash_bytes(const void *bytes, size_t size);
