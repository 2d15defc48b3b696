/* Reads dicts, instance attributes and module globals. Implements part of object.h. */
#include <string.h>

#include "memspy/python/object.h"

#define ENTRIES_AT_ONCE 128
#define NAMES_MAX ((size_t)1 << 18)
#define KEYS_GENERAL 0
#define PROBES_MAX 256
#define PERTURB_SHIFT 5

/*
 * Sorts @items into insertion order. Shared keys are in the class's order, and from 3.11 each
 * instance stores its own order beside its values.
 */
static void restore_order(struct ms_objects objects, uint64_t values, const uint8_t *indices,
                          ms_dict_items *items)
{
    const struct ms_layout *layout = objects.layout;
    uint8_t order[UINT8_MAX];
    size_t count = items->count;
    bool follows = ms_has(layout->values_capacity);
    uint64_t capacity = (uint8_t)ms_object_field(objects, values, layout->values_capacity);
    if (!ms_has(layout->managed_dict) || count > sizeof(order) ||
        !ms_peek(objects.reader,
                 follows ? values + layout->values_items + capacity * 8 : values - 2 - count, order,
                 count))
        return;
    struct ms_dict_item sorted[UINT8_MAX];
    for (size_t i = 0; i < count; i++) {
        const uint8_t *found = memchr(indices, order[follows ? i : count - 1 - i], count);
        if (!found)
            return;
        sorted[i] = items->items[found - indices];
    }
    for (size_t i = 0; i < count; i++)
        items->items[i] = sorted[i];
}

struct table {
    uint64_t slots;
    uint64_t index_bytes;
    uint64_t first_entry;
    uint64_t entry_count;
    size_t words; /* of an entry: a hash, unless all keys are strings, then a key and a value */
};

static uint64_t index_bytes_for(uint64_t slots)
{
    return slots * (slots <= UINT8_MAX ? 1 : slots <= UINT16_MAX ? 2 : 4);
}

/*
 * Fails unless the sizes agree as CPython makes them. A dict that grows during the read leaves a
 * freed table, and walking as many entries as that seems to have would take seconds.
 */
static bool read_table(struct ms_objects objects, uint64_t keys, struct table *ret)
{
    const struct ms_layout *layout = objects.layout;
    struct ms_record header;
    struct ms_error ignored;
    if (ms_record_read(objects.reader, keys, layout->keys_entry_count, &header, &ignored) < 0)
        return false;
    if (ms_has(layout->keys_size)) {
        ret->slots = ms_record_u64(&header, layout->keys_size);
        ret->index_bytes = index_bytes_for(ret->slots);
        ret->words = 3;
    } else {
        ret->slots = UINT64_C(1) << (ms_record_u8(&header, layout->keys_log2_size) & 63);
        ret->index_bytes = UINT64_C(1)
                           << (ms_record_u8(&header, layout->keys_log2_index_bytes) & 63);
        ret->words = ms_record_u8(&header, layout->keys_kind) == KEYS_GENERAL ? 3 : 2;
    }
    ret->first_entry = keys + layout->keys_indices + ret->index_bytes;
    ret->entry_count = ms_record_u64(&header, layout->keys_entry_count);
    return __builtin_popcountll(ret->slots) == 1 && ret->slots <= UINT32_MAX &&
           ret->index_bytes == index_bytes_for(ret->slots) &&
           ret->entry_count <= ret->slots * 2 / 3;
}

/* @values, unless 0, is the array of a dict that shares its keys. */
static void read_entries(struct ms_objects objects, uint64_t keys, uint64_t values, size_t limit,
                         ms_dict_items *ret)
{
    const struct ms_layout *layout = objects.layout;
    struct table table;
    ret->count = 0;
    if (!read_table(objects, keys, &table))
        return;
    size_t words = table.words;
    uint64_t count = MS_MIN(table.entry_count, MS_MIN(limit * MS_SLOTS_PER_ITEM_MAX, MS_ITEMS_MAX));
    uint64_t entries[ENTRIES_AT_ONCE * 3];
    uint8_t indices[UINT8_MAX];
    for (size_t i = 0; i < count && ret->count < limit; i++) {
        if (i % ENTRIES_AT_ONCE == 0 &&
            !ms_peek(objects.reader, table.first_entry + i * words * sizeof(uint64_t), entries,
                     MS_MIN(count - i, ENTRIES_AT_ONCE) * words * sizeof(uint64_t)))
            return;
        const uint64_t *end = entries + (i % ENTRIES_AT_ONCE + 1) * words;
        struct ms_dict_item item = {.key = end[-2], .value = end[-1]};
        if (values)
            item.value = ms_object_word(objects, values + layout->values_items + i * 8);
        if (!item.key || !item.value)
            continue;
        indices[ret->count % sizeof(indices)] = (uint8_t)i;
        ms_vec_push(ret, item);
    }
    if (values && ret->count < limit)
        restore_order(objects, values, indices, ret);
}

void ms_dict_read(struct ms_objects objects, uint64_t dict, size_t limit, ms_dict_items *ret)
{
    ret->count = 0;
    if (ms_object_is(objects, dict, MS_TYPE_IS_DICT))
        read_entries(objects, ms_object_word(objects, dict + objects.layout->dict_keys),
                     ms_object_word(objects, dict + objects.layout->dict_values), limit, ret);
}

/* Follows CPython's probe sequence. Empty and deleted slots have negative indexes. */
uint64_t ms_dict_look_up(struct ms_objects objects, uint64_t dict, uint64_t key, uint64_t hash)
{
    uint64_t keys = ms_object_field(objects, dict, objects.layout->dict_keys);
    struct table table;
    if (!read_table(objects, keys, &table))
        return 0;
    size_t width = table.index_bytes / table.slots;
    for (uint64_t probes = 0, slot = hash; probes < PROBES_MAX; probes++) {
        uint64_t index = 0;
        slot &= table.slots - 1;
        if (!ms_peek(objects.reader, keys + objects.layout->keys_indices + slot * width, &index,
                     width))
            break;
        uint64_t end = table.first_entry + (index + 1) * table.words * sizeof(uint64_t);
        if (index < table.entry_count && ms_object_word(objects, end - 16) == key)
            return ms_object_word(objects, end - 8);
        hash >>= PERTURB_SHIFT;
        slot = slot * 5 + hash + 1;
    }
    return 0;
}

uint64_t ms_items_take(struct ms_objects objects, ms_dict_items *items, const char *key)
{
    uint64_t value = 0;
    for (size_t i = 0; i < items->count && !value; i++) {
        if (ms_str_equals(objects, items->items[i].key, key))
            value = items->items[i].value;
    }
    ms_vec_free(items);
    return value;
}

uint64_t ms_dict_get(struct ms_objects objects, uint64_t dict, const char *key)
{
    ms_dict_items items = {0};
    ms_dict_read(objects, dict, NAMES_MAX, &items);
    return ms_items_take(objects, &items, key);
}

uint64_t ms_module_global(struct ms_objects objects, uint64_t interpreter, const char *module,
                          const char *name)
{
    uint64_t modules = ms_object_field(objects, interpreter, objects.layout->interpreter_modules);
    uint64_t globals = ms_object_field(objects, ms_dict_get(objects, modules, module),
                                       objects.layout->module_dict);
    return ms_dict_get(objects, globals, name);
}

/* Where an instance without a dict of its own keeps its attributes, or 0. */
static uint64_t managed_values(struct ms_objects objects, uint64_t instance, uint64_t type)
{
    const struct ms_layout *layout = objects.layout;
    if (ms_has(layout->managed_values))
        return ms_object_word(objects, instance + layout->managed_values);
    if (ms_has(layout->managed_values_tag)) {
        uint64_t word = ms_object_word(objects, instance + layout->managed_dict);
        return word & layout->managed_values_tag ? word + layout->managed_values_tag : 0;
    }
    uint64_t values = instance + ms_object_word(objects, type + layout->type_basic_size);
    bool valid = ms_object_is(objects, instance, MS_TYPE_INLINE_VALUES) &&
                 (uint8_t)ms_object_word(objects, values + layout->values_valid);
    return valid ? values : 0;
}

/* A negative offset counts from the end of an instance whose size varies. */
static uint64_t unmanaged_dict(struct ms_objects objects, uint64_t instance, uint64_t type)
{
    const struct ms_layout *layout = objects.layout;
    int64_t offset = (int32_t)ms_object_field(objects, type, layout->type_dict_offset);
    if (offset < 0) {
        int64_t count = (int32_t)ms_object_field(objects, instance, layout->object_size);
        int64_t size =
            (int32_t)ms_object_field(objects, type, layout->type_basic_size) +
            labs(count) * (uint8_t)ms_object_field(objects, type, layout->type_item_size);
        offset += (size + 7) / 8 * 8;
    }
    return offset > 0 ? ms_object_word(objects, instance + offset) : 0;
}

void ms_instance_read(struct ms_objects objects, uint64_t instance, size_t limit,
                      ms_dict_items *ret)
{
    const struct ms_layout *layout = objects.layout;
    uint64_t type = ms_object_field(objects, instance, layout->object_type);
    bool is_managed =
        ms_has(layout->managed_dict) && ms_object_is(objects, instance, MS_TYPE_MANAGED_DICT);
    uint64_t values = is_managed ? managed_values(objects, instance, type) : 0;
    if (values)
        read_entries(objects, ms_object_word(objects, type + layout->type_shared_keys), values,
                     limit, ret);
    else
        ms_dict_read(objects,
                     is_managed ? ms_object_word(objects, instance + layout->managed_dict)
                                : unmanaged_dict(objects, instance, type),
                     limit, ret);
}

uint64_t ms_instance_attribute(struct ms_objects objects, uint64_t instance, const char *name)
{
    ms_dict_items items = {0};
    ms_instance_read(objects, instance, NAMES_MAX, &items);
    return ms_items_take(objects, &items, name);
}
