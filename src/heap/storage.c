#include "memspy/heap/storage.h"

#include "memspy/heap/frames.h"
#include "memspy/heap/own_size.h"
#include "memspy/python/frame.h"

#define PREFIX_MAX 64
#define SET_ENTRY_SIZE 16
#define ORDERED_NODE_SIZE 32
#define ARRAY_ITEM_SIZE_MAX 16
/* In objects: far enough ahead for a load from memory to end before its object is measured. */
#define PREFETCH_DISTANCE 12

struct measuring {
    struct ms_object_table *table;
    const struct ms_copy *copy;
    const struct ms_layout *layout;
    uint32_t object;
    uint64_t address;
    struct ms_copy_page page; /* of @address */
    const struct ms_heap_type *type;
};

static uint64_t field(const struct measuring *measuring, int64_t offset)
{
    return ms_page_word(measuring->page, measuring->address + offset);
}

bool ms_storage_take_block(struct ms_object_table *table, struct ms_allocation block)
{
    if (!ms_allocation_take(&table->allocations, block))
        return false;
    if (block.allocator != MS_ALLOCATOR_PYTHON)
        ms_residence_add(&table->in_malloc, ms_allocation_resident(&table->allocations, block));
    return true;
}

void ms_storage_take_range(struct ms_object_table *table, struct ms_range range)
{
    struct ms_range pages = {(range.start + MS_PAGE_SIZE - 1) & -MS_PAGE_SIZE,
                             range.end & -MS_PAGE_SIZE};
    ms_residence_add(&table->elsewhere, ms_copy_resident(table->copy, range));
    if (pages.start < pages.end)
        ms_allocations_mark(&table->allocations, pages, MS_USE_STORAGE);
}

/*
 * This block is another object's storage, so discard any object that was guessed to be in it.
 * Returns whether there was one.
 */
static bool void_object_in(struct ms_object_table *table, struct ms_allocation block)
{
    for (uint64_t offset = 0; offset <= PREFIX_MAX && offset < block.size; offset += 16) {
        uint32_t object = ms_live_object_at(table, block.start + offset);
        if (object != MS_NO_OBJECT) {
            table->marks[object] |= MS_MARK_VOID;
            table->voided++;
            return true;
        }
    }
    return false;
}

/*
 * Charges @size bytes to a budget for references outside known blocks. Nothing else keeps a corrupt
 * length there from making the work endless.
 */
static bool can_follow_unclaimed(struct ms_object_table *table, uint64_t size)
{
    uint64_t budget = 4 * table->copy->pages * MS_PAGE_SIZE;
    if (size > budget - table->unclaimed_table)
        return false;
    table->unclaimed_table += size;
    return true;
}

enum contents {
    DATA,
    REFERENCES,
};

static uint64_t mark_broken(struct measuring *measuring)
{
    uint16_t *marks = &measuring->table->marks[measuring->object];
    measuring->table->broken += !(*marks & MS_MARK_BROKEN);
    *marks |= MS_MARK_BROKEN;
    return 0;
}

/*
 * Claims the storage at @address, and returns the size of its @count items. Returns 0 and marks the
 * object broken if they cannot be there.
 */
static uint64_t claim(struct measuring *measuring, uint64_t address, uint64_t count,
                      uint64_t item_size, enum contents contents)
{
    struct ms_object_table *table = measuring->table;
    struct ms_allocation block = ms_allocation_near(&table->allocations, address);
    uint64_t size;
    if (__builtin_mul_overflow(count, item_size, &size))
        return mark_broken(measuring);
    if (block.start) {
        bool fits = size <= block.start + block.size - address;
        return fits && (ms_storage_take_block(table, block) || void_object_in(table, block))
                   ? size
                   : mark_broken(measuring);
    }
    if (!size)
        return 0;
    /* An aligned block, or one that was never written, has no start near its data. */
    bool is_known = ms_page_use(&table->allocations, address) != MS_USE_UNKNOWN;
    if (!ms_maps_cover(&measuring->copy->maps, address, size) ||
        (contents == REFERENCES && (is_known || !can_follow_unclaimed(table, size))))
        return mark_broken(measuring);
    if (!is_known && !ms_maps_find_library_data(&measuring->copy->maps, address))
        ms_storage_take_range(table, (struct ms_range){address, address + size});
    return size;
}

static uint64_t claim_keys(struct measuring *measuring, struct ms_keys keys)
{
    return keys.address ? claim(measuring, keys.address, keys.size, 1, REFERENCES)
                        : mark_broken(measuring);
}

static uint64_t dict_storage(struct measuring *measuring)
{
    const struct ms_layout *layout = measuring->layout;
    uint64_t values = field(measuring, layout->dict_values);
    struct ms_keys keys = ms_keys_at(measuring->table, field(measuring, layout->dict_keys));
    /* All empty dicts share one table that has no room. */
    if (keys.address && !keys.values_room)
        return 0;
    if (!values)
        return claim_keys(measuring, keys);
    bool is_embedded = ms_has(layout->values_embedded) &&
                       (uint8_t)ms_copy_word(measuring->copy, values + layout->values_embedded);
    if (!is_embedded)
        claim(measuring, values, keys.count, sizeof(uint64_t), REFERENCES);
    return keys.values_room * sizeof(uint64_t);
}

/*
 * Measures an OrderedDict's nodes. After its dict come the first node, the last, and a table of all
 * of them with its size.
 */
static uint64_t order_storage(struct measuring *measuring)
{
    struct ms_object_table *table = measuring->table;
    int64_t start = measuring->layout->dict_values + 8;
    uint64_t array = field(measuring, start + 16);
    uint64_t size =
        claim(measuring, array, field(measuring, start + 24), sizeof(uint64_t), REFERENCES);
    uint64_t nodes = 0;
    for (uint64_t word = array; word < array + size; word += sizeof(uint64_t)) {
        uint64_t node = ms_table_word(table, word);
        nodes += node != 0;
        if (node)
            ms_storage_take_block(table, ms_allocation_near(&table->allocations, node));
    }
    return size + nodes * ORDERED_NODE_SIZE;
}

static uint64_t deque_storage(struct measuring *measuring)
{
    struct ms_object_table *table = measuring->table;
    struct ms_deque deque = ms_deque_at(table, measuring->address);
    uint64_t size = 0;
    if (deque.first_index > MS_DEQUE_BLOCK_ITEMS || deque.length >> 48)
        return mark_broken(measuring);
    uint64_t block = deque.first_block;
    for (uint64_t item = 0; item < deque.first_index + deque.length; item += MS_DEQUE_BLOCK_ITEMS) {
        if (!claim(measuring, block, MS_DEQUE_BLOCK_SIZE, 1, REFERENCES))
            break;
        size += MS_DEQUE_BLOCK_SIZE;
        block = ms_copy_word(measuring->copy, block + MS_DEQUE_BLOCK_SIZE - sizeof(uint64_t));
    }
    /* From 3.11 a deque keeps spare blocks, which are full of stale pointers. */
    for (int64_t offset = measuring->layout->object_size; offset < measuring->type->shape_size;
         offset += 8) {
        struct ms_allocation spare =
            ms_allocation_near(&table->allocations, field(measuring, offset));
        if (spare.size >= MS_DEQUE_BLOCK_SIZE)
            ms_storage_take_block(table, spare);
    }
    return size;
}

/*
 * Locates the items of an array.array. Its fields are those, their capacity, and a descriptor in
 * which the item size follows a type code or a pointer to one.
 */
static struct ms_range array_items(const struct ms_object_table *table, uint64_t address)
{
    uint64_t fields = address + table->layout->object_size + 8;
    uint32_t description[3] = {0};
    ms_peek(table->types.objects.reader, ms_copy_word(table->copy, fields + 16), description,
            sizeof(description));
    uint32_t item_size = description[1] - 1 < ARRAY_ITEM_SIZE_MAX ? description[1] : description[2];
    uint64_t start = ms_copy_word(table->copy, fields);
    return (struct ms_range){start, start + ms_copy_word(table->copy, fields + 8) * item_size};
}

static uint64_t array_storage(struct measuring *measuring)
{
    struct ms_range items = array_items(measuring->table, measuring->address);
    return claim(measuring, items.start, items.end - items.start, 1, DATA);
}

static uint64_t ndarray_storage(struct measuring *measuring)
{
    struct ms_object_table *table = measuring->table;
    struct ms_ndarray array = ms_ndarray_at(table, measuring->address);
    ms_storage_take_block(table, ms_allocation_near(&table->allocations, array.dimensions));
    return 2 * array.dimension_count * sizeof(uint64_t) +
           (array.data ? claim(measuring, array.data, array.size, 1,
                               array.holds_objects || array.has_object_fields ? REFERENCES : DATA)
                       : 0);
}

/* From 3.15 the buffer is a bytes object. */
static uint64_t bytearray_storage(struct measuring *measuring)
{
    const struct ms_layout *layout = measuring->layout;
    struct ms_object_table *table = measuring->table;
    uint64_t room = field(measuring, layout->bytearray_room);
    if (!ms_has(layout->bytearray_object))
        return claim(measuring, field(measuring, layout->bytearray_bytes), room, 1, DATA);
    uint32_t bytes = ms_live_object_at(table, field(measuring, layout->bytearray_object));
    if (bytes == MS_NO_OBJECT || table->marks[bytes] & MS_MARK_IMMORTAL ||
        !ms_maps_cover(&measuring->copy->maps, table->addresses[bytes], room))
        return 0;
    table->marks[bytes] |= MS_MARK_VOID;
    table->voided++;
    return room + ms_type_of(table, bytes)->basic_size;
}

static uint64_t str_storage(struct measuring *measuring)
{
    const struct ms_layout *layout = measuring->layout;
    struct ms_str_size text =
        ms_str_size_at(measuring->table, measuring->page, measuring->type, measuring->address);
    uint64_t size = text.is_compact ? 0
                                    : claim(measuring, field(measuring, layout->str_data),
                                            text.data_size, 1, DATA);
    uint64_t utf8 = text.is_ascii ? 0 : field(measuring, layout->str_utf8);
    /* The UTF-8 form of a static str is a constant. */
    if (!utf8 || !ms_maps_cover(&measuring->copy->maps, utf8, 1))
        return size;
    return size + claim(measuring, utf8, field(measuring, layout->str_utf8_length) + 1, 1, DATA);
}

static uint64_t type_storage(struct measuring *measuring)
{
    const struct ms_heap_type *type = ms_heap_type_at(&measuring->table->types, measuring->address);
    return type && type->shared_keys ? claim_keys(measuring, type->keys) : 0;
}

static uint64_t storage_of(struct measuring *measuring)
{
    const struct ms_layout *layout = measuring->layout;
    uint64_t array;
    switch (measuring->type->shape) {
    case MS_SHAPE_STR:
        return str_storage(measuring);
    case MS_SHAPE_LIST:
        /* While a list is being sorted, it is empty and its capacity is -1. */
        array = field(measuring, layout->list_items);
        if (field(measuring, layout->object_size) >
            (array ? field(measuring, layout->list_room) : 0))
            return mark_broken(measuring);
        return array ? claim(measuring, array, field(measuring, layout->list_room),
                             sizeof(uint64_t), REFERENCES)
                     : 0;
    case MS_SHAPE_DICT:
        return dict_storage(measuring);
    case MS_SHAPE_ORDERED_DICT:
        return dict_storage(measuring) + order_storage(measuring);
    case MS_SHAPE_SET:
        array = field(measuring, layout->set_table);
        if (array - measuring->address >= (uint64_t)layout->set_end)
            return claim(measuring, array, field(measuring, layout->set_mask) + 1, SET_ENTRY_SIZE,
                         REFERENCES);
        return field(measuring, layout->set_mask) < (uint64_t)layout->set_end / SET_ENTRY_SIZE
                   ? 0
                   : mark_broken(measuring);
    case MS_SHAPE_BYTEARRAY:
        return bytearray_storage(measuring);
    case MS_SHAPE_ARRAY:
        return array_storage(measuring);
    case MS_SHAPE_DEQUE:
        return deque_storage(measuring);
    case MS_SHAPE_NDARRAY:
        return ndarray_storage(measuring);
    case MS_SHAPE_TYPE:
        return type_storage(measuring);
    default:
        return 0;
    }
}

static uint64_t own_size_of(const struct measuring *measuring)
{
    const struct ms_heap_type *type = measuring->type;
    const struct ms_layout *layout = measuring->layout;
    if (type->shape == MS_SHAPE_STR)
        return ms_str_size_at(measuring->table, measuring->page, type, measuring->address).own_size;
    if (type->shape == MS_SHAPE_TYPE)
        return field(measuring, layout->type_flags) & MS_TYPE_ON_HEAP
                   ? type->basic_size
                   : (uint64_t)layout->type_static_size;
    if (type->shape == MS_SHAPE_GENERATOR ||
        (type->shape == MS_SHAPE_FRAME && ms_has(layout->frame_object_data)))
        return type->basic_size +
               ms_frame_slot_count(measuring->table->types.objects,
                                   ms_frame_of(measuring->table, measuring->object)) *
                   sizeof(uint64_t);
    uint64_t count = ms_item_count(measuring->table, type, measuring->address);
    uint64_t least = type->shape == MS_SHAPE_INT ? (uint64_t)layout->int_digits_min : 0;
    return type->basic_size + MS_MAX(count, least) * type->item_size;
}

/*
 * Measures an instance's attribute values. sys.getsizeof leaves them out, so they are not added to
 * the type's total.
 */
static uint64_t values_size_of(struct measuring *measuring, struct ms_allocation own_block)
{
    struct ms_object_table *table = measuring->table;
    const struct ms_heap_type *type = measuring->type;
    if (ms_has(measuring->layout->values_valid)) {
        uint64_t start = measuring->address + type->basic_size;
        return type->flags & MS_TYPE_INLINE_VALUES && own_block.start
                   ? own_block.start + own_block.size - start
                   : 0;
    }
    uint64_t values = ms_instance_values(table, type, measuring->address);
    if (!values)
        return 0;
    uint64_t size = claim(measuring, values, type->keys.count, sizeof(uint64_t), REFERENCES);
    return MS_MAX(ms_allocation_near(&table->allocations, values).size, size);
}

__attribute__((flatten)) uint64_t ms_storage_measure(struct ms_object_table *table, uint32_t object)
{
    struct ms_heap_type *type = ms_type_of(table, object);
    uint64_t address = table->addresses[object];
    struct measuring measuring = {.table = table,
                                  .copy = table->copy,
                                  .layout = table->layout,
                                  .object = object,
                                  .address = address,
                                  .page = ms_copy_page_at(table->copy, address),
                                  .type = type};
    if (table->marks[object] & MS_MARK_VOID)
        return 0;
    struct ms_allocation block = ms_allocation_near(&table->allocations, address);
    uint64_t own_size = own_size_of(&measuring);
    if (block.start &&
        block.start + block.size >=
            address + MS_MIN(own_size, ms_least_size(table, measuring.page, type, address)))
        own_size = type->shape == MS_SHAPE_TIME
                       ? own_size
                       : MS_MIN(own_size, block.start + block.size - address);
    else if (block.start || !ms_maps_cover(&table->copy->maps, address, own_size) ||
             (type->item_size == sizeof(uint64_t) && !can_follow_unclaimed(table, own_size)))
        own_size = mark_broken(&measuring);

    uint64_t size = type->prefix + own_size + storage_of(&measuring);
    uint64_t values_size = own_size ? values_size_of(&measuring, block) : 0;
    table->attribute_values.count += values_size != 0;
    table->attribute_values.bytes += values_size;
    type->count++;
    type->bytes += size;
    ms_size_add(table, object, size + values_size);
    return own_size;
}

/* Adds an object whose size came from ms_size_in_one_block to the totals. */
static void add_to_totals(struct ms_object_table *table, uint32_t object)
{
    struct ms_heap_type *type = ms_type_of(table, object);
    uint64_t size = table->sizes[object];
    if (ms_has_inline_values(table->layout, type)) {
        uint64_t values_size = size - type->prefix - type->basic_size;
        table->attribute_values.count += values_size != 0;
        table->attribute_values.bytes += values_size;
        size -= values_size;
    }
    type->count++;
    type->bytes += size;
}

void ms_storage_measure_all(struct ms_object_table *table)
{
    for (uint32_t object = 0; object < table->count; object++) {
        if (table->marks[object] & MS_MARK_VOID) {
            table->sizes[object] = 0;
        } else if (table->sizes[object]) {
            add_to_totals(table, object);
        } else {
            if (object + 2 * PREFETCH_DISTANCE < table->count) {
                ms_prefetch_object(table, object + 2 * PREFETCH_DISTANCE);
                if (ms_type_of(table, object)->shape == MS_SHAPE_DICT)
                    ms_prefetch_table(table, object + PREFETCH_DISTANCE);
            }
            ms_storage_measure(table, object);
        }
    }
}

void ms_storage_settle(struct ms_object_table *table)
{
    for (uint32_t object = 0; object < table->count; object++) {
        if (!(table->marks[object] & MS_MARK_VOID) || !table->sizes[object])
            continue;
        struct ms_heap_type *type = ms_type_of(table, object);
        table->broken -= (table->marks[object] & MS_MARK_BROKEN) != 0;
        type->count--;
        type->bytes -= MS_MIN(type->bytes, ms_size_of(table, object));
    }
}

struct ms_range ms_storage_data(const struct ms_object_table *table, uint32_t object)
{
    const struct ms_heap_type *type = ms_type_of(table, object);
    const struct ms_layout *layout = table->layout;
    uint64_t address = table->addresses[object];
    struct ms_ndarray array;
    if (table->marks[object] & (MS_MARK_VOID | MS_MARK_BROKEN))
        return (struct ms_range){0};
    switch (type->shape) {
    case MS_SHAPE_BYTES:
        return (struct ms_range){address + layout->bytes_data,
                                 address + layout->bytes_data +
                                     ms_item_count(table, type, address)};
    case MS_SHAPE_BYTEARRAY:
        array.data = ms_copy_word(table->copy, address + layout->bytearray_bytes);
        array.size = MS_MIN(ms_copy_word(table->copy, address + layout->bytearray_room),
                            ms_size_of(table, object));
        return (struct ms_range){array.data, array.data + array.size};
    case MS_SHAPE_ARRAY:
        return array_items(table, address);
    case MS_SHAPE_NDARRAY:
        array = ms_ndarray_at(table, address);
        return (struct ms_range){array.data, array.data + (array.holds_objects ? 0 : array.size)};
    default:
        return (struct ms_range){0};
    }
}
