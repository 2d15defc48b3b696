#include <string.h>

#include "memspy/python/object.h"

#define ENTRIES_MAX (1 << 18)
#define KEYS_GENERAL 0

/* @values, unless 0, is the array of a dict that shares its keys. */
static void read_entries(struct ms_objects objects, uint64_t keys, uint64_t values,
                         ms_dict_items *ret)
{
    const struct ms_layout *layout = objects.layout;
    struct ms_record header;
    struct ms_error ignored;
    ret->count = 0;
    if (ms_record_read(objects.reader, keys, layout->keys_entry_count, &header, &ignored) < 0)
        return;

    /* An entry is a hash, a key and a value; tables whose keys are all strings omit the hash. */
    size_t words = 3;
    uint64_t index_bytes;
    if (ms_has(layout->keys_size)) {
        uint64_t slots = ms_record_u64(&header, layout->keys_size);
        index_bytes = slots * (slots <= 0xff ? 1 : slots <= 0xffff ? 2 : 4);
    } else {
        index_bytes = UINT64_C(1) << (ms_record_u8(&header, layout->keys_log2_index_bytes) & 63);
        words = ms_record_u8(&header, layout->keys_kind) == KEYS_GENERAL ? 3 : 2;
    }

    uint64_t count = ms_record_u64(&header, layout->keys_entry_count);
    if (count > ENTRIES_MAX)
        return;
    ms_autofree uint64_t *entries = ms_alloc(count * words * sizeof(uint64_t));
    if (!ms_peek(objects.reader, keys + layout->keys_indices + index_bytes, entries,
                 count * words * sizeof(uint64_t)))
        return;
    for (size_t i = 0; i < count; i++) {
        const uint64_t *end = entries + (i + 1) * words;
        struct ms_dict_item item = {.key = end[-2], .value = end[-1]};
        if (values)
            item.value = ms_object_word(objects, values + layout->values_items + i * 8);
        if (item.key && item.value)
            ms_vec_push(ret, item);
    }
}

void ms_dict_read(struct ms_objects objects, uint64_t dict, ms_dict_items *ret)
{
    ret->count = 0;
    if (ms_object_is(objects, dict, MS_TYPE_IS_DICT))
        read_entries(objects, ms_object_word(objects, dict + objects.layout->dict_keys),
                     ms_object_word(objects, dict + objects.layout->dict_values), ret);
}

static bool str_equals(struct ms_objects objects, uint64_t address, const char *ascii)
{
    ms_autofree char *text = NULL;
    struct ms_error ignored;
    return ms_object_word(objects, address + objects.layout->str_length) == strlen(ascii) &&
           ms_str_read(objects, address, &text, NULL, &ignored) == 0 && strcmp(text, ascii) == 0;
}

/* Frees @items. */
static uint64_t take_value(struct ms_objects objects, ms_dict_items *items, const char *key)
{
    uint64_t value = 0;
    for (size_t i = 0; i < items->count && !value; i++) {
        if (str_equals(objects, items->items[i].key, key))
            value = items->items[i].value;
    }
    ms_vec_free(items);
    return value;
}

uint64_t ms_dict_get(struct ms_objects objects, uint64_t dict, const char *key)
{
    ms_dict_items items = {0};
    ms_dict_read(objects, dict, &items);
    return take_value(objects, &items, key);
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

uint64_t ms_instance_attribute(struct ms_objects objects, uint64_t instance, const char *name)
{
    const struct ms_layout *layout = objects.layout;
    uint64_t type = ms_object_word(objects, instance + layout->object_type);
    if (!ms_has(layout->managed_dict) || !ms_object_is(objects, instance, MS_TYPE_MANAGED_DICT)) {
        int64_t offset = (int64_t)ms_object_word(objects, type + layout->type_dict_offset);
        return offset > 0 ? ms_dict_get(objects, ms_object_word(objects, instance + offset), name)
                          : 0;
    }

    uint64_t values = managed_values(objects, instance, type);
    if (!values)
        return ms_dict_get(objects, ms_object_word(objects, instance + layout->managed_dict), name);
    ms_dict_items items = {0};
    read_entries(objects, ms_object_word(objects, type + layout->type_shared_keys), values, &items);
    return take_value(objects, &items, name);
}
