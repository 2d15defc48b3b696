#include "memspy/heap/places.h"

#include <string.h>

#include "memspy/base/alloc.h"
#include "memspy/heap/tables.h"
#include "memspy/python/lines.h"

#define LENGTH_MIN 2
/* In words: from a deque's length to its maxlen, and from an lru_cache's dict to its maxsize. */
#define MAXLEN_DISTANCE 6
#define MAXSIZE_DISTANCE 3
#define NAME_SIZE_MAX 4096
#define LINE_TABLE_SIZE_MAX ((uint64_t)1 << 20)
#define LINES_MAX 300000

/* Returns 0 for a type whose length cannot change. */
static int64_t length_offset(const struct ms_layout *layout, enum ms_shape shape)
{
    switch (shape) {
    case MS_SHAPE_DICT:
    case MS_SHAPE_ORDERED_DICT:
        return layout->dict_used;
    case MS_SHAPE_SET:
        return layout->set_used;
    case MS_SHAPE_LIST:
    case MS_SHAPE_DEQUE:
    case MS_SHAPE_BYTEARRAY:
    case MS_SHAPE_ARRAY:
        return layout->object_size;
    default:
        return 0;
    }
}

/* Returns the limit at @address, or 0 if there is none, which CPython stores as -1. */
static uint64_t limit_at(const struct ms_object_table *table, uint64_t address)
{
    return (uint64_t)MS_MAX((int64_t)ms_copy_word(table->copy, address), 0);
}

static void note_cache_limit(const struct ms_object_table *table, uint32_t cache,
                             struct ms_map *limits)
{
    const struct ms_heap_type *type = ms_type_of(table, cache);
    for (uint32_t offset = type->fields_start; offset < type->fields_end; offset += 8) {
        uint64_t field = table->addresses[cache] + offset;
        uint32_t object = ms_live_object_at(table, ms_copy_word(table->copy, field));
        if (object != MS_NO_OBJECT && ms_type_of(table, object)->shape == MS_SHAPE_DICT) {
            ms_map_put(limits, table->addresses[object])->number =
                limit_at(table, field + MAXSIZE_DISTANCE * sizeof(uint64_t));
            return;
        }
    }
}

void ms_containers_list(const struct ms_reach *reach, struct ms_heap_snapshot *snapshot)
{
    const struct ms_object_table *table = reach->table;
    const struct ms_chain_link *links = reach->chains.links.items;
    struct ms_map by_chain = {0};
    struct ms_map limits = {0};
    for (uint32_t node = 1; node < reach->graph.count; node++) {
        uint32_t object = reach->objects[node];
        if (object == MS_NO_OBJECT)
            continue;
        const struct ms_heap_type *type = ms_type_of(table, object);
        uint64_t address = table->addresses[object];
        uint64_t word = address + (uint64_t)length_offset(table->layout, type->shape);
        uint64_t length = word == address ? 0 : ms_copy_word(table->copy, word);
        if (type->role == MS_ROLE_LRU_CACHE)
            note_cache_limit(table, object, &limits);
        if (length < LENGTH_MIN)
            continue;
        uint32_t chain = reach->node_chains[node];
        while (links[chain].chain.is_inner_part)
            chain = links[chain].chain.parent;
        struct ms_map_entry *entry = ms_map_put(&by_chain, chain);
        if (!entry->number) {
            ms_vec_push(&snapshot->containers, (struct ms_container){0});
            entry->number = snapshot->containers.count;
        }
        struct ms_container *longest = &snapshot->containers.items[entry->number - 1];
        if (length <= longest->length)
            continue;
        /* A cache is reached before its dict. */
        const struct ms_map_entry *cache = ms_map_find(&limits, address);
        *longest = (struct ms_container){
            .address = address,
            .type = type->address,
            .length_address = word,
            .length = length,
            .limit = type->shape == MS_SHAPE_DEQUE
                         ? limit_at(table, word + MAXLEN_DISTANCE * sizeof(uint64_t))
                     : cache ? cache->number
                             : 0,
            .chain = chain};
    }
    ms_map_free(&by_chain);
    ms_map_free(&limits);
}

static const char *kept_str(const struct ms_object_table *table, uint64_t field,
                            struct ms_heap_snapshot *snapshot)
{
    ms_autofree char *text =
        ms_heap_str(table->types.objects, ms_copy_word(table->copy, field), NAME_SIZE_MAX);
    return ms_intern(&snapshot->strings, text);
}

static void add_lines(const struct ms_object_table *table, uint64_t code, const char *file,
                      struct ms_heap_snapshot *snapshot)
{
    const struct ms_layout *layout = table->layout;
    uint64_t bytes = ms_copy_word(table->copy, code + layout->code_lines);
    uint64_t size = ms_copy_word(table->copy, bytes + layout->object_size);
    if (size > LINE_TABLE_SIZE_MAX)
        return;
    ms_autofree uint8_t *encoded = ms_alloc(size + 1);
    if (!ms_peek(table->types.objects.reader, bytes + layout->bytes_data, encoded, size))
        return;
    const char *function = kept_str(table, code + layout->code_name, snapshot);
    ms_line_index index = {0};
    struct ms_map seen = {0};
    ms_lines_decode((enum ms_line_format)layout->line_format, encoded, size,
                    (int32_t)ms_copy_word(table->copy, code + layout->code_first_line), &index);
    ms_vec_each(start, &index) {
        if (start->line > 0 && !ms_map_put(&seen, (uint64_t)start->line)->number++)
            ms_vec_push(&snapshot->code_lines,
                        (struct ms_line_of_code){file, function, start->line});
    }
    ms_map_free(&seen);
    ms_vec_free(&index);
}

static int by_file_and_line(const void *left, const void *right)
{
    const struct ms_line_of_code *a = left;
    const struct ms_line_of_code *b = right;
    return MS_COMPARE((uintptr_t)a->file, (uintptr_t)b->file) ?: MS_COMPARE(a->line, b->line);
}

void ms_code_lines_list(const struct ms_object_table *table, bool (*is_wanted)(const char *file),
                        struct ms_heap_snapshot *snapshot)
{
    struct ms_map files = {0};
    for (uint32_t object = 0; object < table->count && snapshot->code_lines.count < LINES_MAX;
         object++) {
        const struct ms_heap_type *type = ms_type_of(table, object);
        if (type->role != MS_ROLE_CODE || table->marks[object] & MS_MARK_VOID ||
            strcmp(type->name, "code") != 0)
            continue;
        uint64_t field = table->addresses[object] + table->layout->code_file;
        uint64_t key = ms_copy_word(table->copy, field);
        if (!ms_map_find(&files, key)) {
            const char *file = kept_str(table, field, snapshot);
            ms_map_put(&files, key)->pointer = is_wanted(file) ? (void *)file : NULL;
        }
        if (ms_map_get(&files, key))
            add_lines(table, table->addresses[object], ms_map_get(&files, key), snapshot);
    }
    ms_map_free(&files);
    ms_vec_sort(&snapshot->code_lines, by_file_and_line);
}
