#include "memspy/python/container.h"

#define SET_ENTRIES_AT_ONCE 128
#define DELETED_HASH UINT64_MAX

/*
 * No CPython header describes a deque or an OrderedDict's node, but both start alike in every
 * release. The first enum is in words after the header, and the second in bytes.
 */
enum {
    DEQUE_FIRST_BLOCK = 1,
    DEQUE_FIRST_INDEX = 3,
};
enum {
    NODE_KEY = 0,
    NODE_HASH = 8,
    NODE_NEXT = 16,
};

void ms_objects_sort_distinct(ms_object_list *list)
{
    size_t kept = 0;
    ms_vec_sort(list, ms_compare_keys);
    ms_vec_each(item, list) {
        if (!kept || list->items[kept - 1] != *item)
            list->items[kept++] = *item;
    }
    list->count = kept;
}

static void read_array(struct ms_objects objects, uint64_t address, uint64_t count,
                       ms_object_list *ret)
{
    for (uint64_t i = 0, item; i < count && (item = ms_object_word(objects, address + i * 8)); i++)
        ms_vec_push(ret, item);
}

static void read_deque(struct ms_objects objects, uint64_t deque, uint64_t count,
                       ms_object_list *ret)
{
    uint64_t block = ms_object_slot(objects, deque, DEQUE_FIRST_BLOCK);
    uint64_t index = ms_object_slot(objects, deque, DEQUE_FIRST_INDEX);
    for (; count && block && index < MS_DEQUE_BLOCK_ITEMS; index = 0) {
        uint64_t here = MS_MIN(count, MS_DEQUE_BLOCK_ITEMS - index);
        read_array(objects, block + (1 + index) * sizeof(uint64_t), here, ret);
        block = ms_object_word(objects, block + (1 + MS_DEQUE_BLOCK_ITEMS) * sizeof(uint64_t));
        count -= here;
    }
}

static void read_set(struct ms_objects objects, uint64_t set, uint64_t count, size_t limit,
                     ms_object_list *ret)
{
    struct {
        uint64_t key, hash;
    } entries[SET_ENTRIES_AT_ONCE];
    uint64_t table = ms_object_field(objects, set, objects.layout->set_table);
    uint64_t slots = MS_MIN(ms_object_field(objects, set, objects.layout->set_mask),
                            MS_MIN(limit * MS_SLOTS_PER_ITEM_MAX, MS_ITEMS_MAX * 8)) +
                     1;
    for (uint64_t i = 0; i < slots && count; i++) {
        size_t at = i % SET_ENTRIES_AT_ONCE;
        if (!at && !ms_peek(objects.reader, table + i * sizeof(*entries), entries,
                            MS_MIN(slots - i, SET_ENTRIES_AT_ONCE) * sizeof(*entries)))
            return;
        if (entries[at].key && entries[at].hash != DELETED_HASH) {
            ms_vec_push(ret, entries[at].key);
            count--;
        }
    }
}

uint64_t ms_container_read(struct ms_object_reader *object_reader, uint64_t container, size_t limit,
                           ms_object_list *ret)
{
    struct ms_objects objects = object_reader->objects;
    const struct ms_layout *layout = objects.layout;
    uint64_t count = ms_object_field(objects, container, layout->object_size);
    switch (ms_kind_of(object_reader, container)) {
    case MS_KIND_TUPLE:
        read_array(objects, container + layout->tuple_items, MS_MIN(count, limit), ret);
        return count;
    case MS_KIND_LIST:
        read_array(objects, ms_object_field(objects, container, layout->list_items),
                   MS_MIN(count, limit), ret);
        return count;
    case MS_KIND_DEQUE:
        read_deque(objects, container, MS_MIN(count, limit), ret);
        return count;
    case MS_KIND_SET:
    case MS_KIND_FROZENSET:
        count = ms_object_field(objects, container, layout->set_used);
        read_set(objects, container, MS_MIN(count, limit), limit, ret);
        return count;
    default:
        return 0;
    }
}

/* Reads an OrderedDict. Its order is in a linked list, which has only the keys. */
static void read_ordered(struct ms_objects objects, uint64_t dict, uint64_t first_node,
                         size_t limit, ms_dict_items *ret)
{
    ret->count = 0;
    for (uint64_t node = first_node; node && ret->count < limit;
         node = ms_object_field(objects, node, NODE_NEXT)) {
        uint64_t key = ms_object_field(objects, node, NODE_KEY);
        uint64_t value =
            ms_dict_look_up(objects, dict, key, ms_object_field(objects, node, NODE_HASH));
        if (!value)
            break;
        ms_vec_push(ret, (struct ms_dict_item){key, value});
    }
}

uint64_t ms_mapping_read(struct ms_object_reader *object_reader, uint64_t dict, size_t limit,
                         ms_dict_items *ret)
{
    struct ms_objects objects = object_reader->objects;
    const struct ms_type *type = ms_object_reader_type_of(object_reader, dict);
    if (type && type->kind == MS_KIND_ORDERED_DICT && type->kind_base->base)
        read_ordered(objects, dict, ms_object_word(objects, dict + type->kind_base->base->size),
                     limit, ret);
    else
        ms_dict_read(objects, dict, limit, ret);
    return ms_object_field(objects, dict, objects.layout->dict_used);
}

uint64_t ms_tuple_item(struct ms_objects objects, uint64_t tuple, uint64_t index)
{
    return index < ms_object_field(objects, tuple, objects.layout->object_size)
               ? ms_object_word(objects, tuple + objects.layout->tuple_items + index * 8)
               : 0;
}
