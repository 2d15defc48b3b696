#include "memspy/heap/object_search.h"

#include <string.h>

#include "memspy/heap/storage.h"

/* Spare entries for adopted objects, so that the arrays seldom have to grow. */
#define ROOM_TO_ADOPT ((size_t)64 << 10)
#define OBJECTS_MAX (UINT32_C(1) << 31)
/* Before an object there may be a GC header and managed-dict pointers, of 16 bytes each. */
#define PREFIX_STEP 16
#define PREFIX_MAX 32
/* With -X dev, each layer of allocator starts a block with its size, a letter and these bytes. */
#define DEBUG_FILLING UINT64_C(0xfdfdfdfdfdfdfd)
#define DEBUG_HEADER_SIZE 16
#define DEBUG_LAYERS 2
#define SHARED_COUNT_SHIFT 2
#define DEFERRED_COUNT_MIN (INT64_C(1) << 56)
/* 3.11 starts the counts of its static objects here, where a program's heap can also be. */
#define STATIC_COUNT_START UINT64_C(999999999)
#define STATIC_COUNT_SPREAD 4096
#define GC_LINK_FLAGS 3
#define GC_GENERATIONS 3
#define GC_BIT_FROZEN 8
#define SMALL_KEYS_SIZE_MAX 256

struct count {
    int32_t references; /* 0 if the object is dead, or its count is implausible */
    uint16_t marks;
};

static struct count free_threaded_count(const struct ms_object_table *table, uint64_t address)
{
    const struct ms_layout *layout = table->layout;
    uint32_t local = (uint32_t)ms_copy_word(table->copy, address + layout->object_local_count);
    int64_t shared = (int64_t)ms_copy_word(table->copy, address + layout->object_shared_count) >>
                     SHARED_COUNT_SHIFT;
    /* The collector's bits are in the byte before the local count. */
    uint16_t marks =
        ms_copy_word(table->copy, address + layout->object_local_count - 1) & GC_BIT_FROZEN
            ? MS_MARK_FROZEN
            : 0;
    if (local == UINT32_MAX)
        return (struct count){.references = 1, .marks = MS_MARK_IMMORTAL};
    if (shared >= DEFERRED_COUNT_MIN)
        return (struct count){.references = 1, .marks = marks | MS_MARK_DEFERRED};
    int64_t total = shared + local;
    return (struct count){.references = total > 0 && total <= INT32_MAX ? (int32_t)total : 0,
                          .marks = marks};
}

/*
 * Reads a reference count. From 3.14 a dead object's count is a free-list link, which is too large
 * to be mistaken for a count.
 */
static struct count count_of(const struct ms_object_table *table, uint64_t address)
{
    const struct ms_layout *layout = table->layout;
    if (ms_has(layout->object_local_count))
        return free_threaded_count(table, address);
    uint64_t word = ms_copy_word(table->copy, address);
    if (ms_has(layout->object_flags))
        word &= (UINT64_C(1) << layout->object_flags * 8) - 1;
    if (word > UINT32_MAX)
        return (struct count){0};
    return word > INT32_MAX ? (struct count){.references = 1, .marks = MS_MARK_IMMORTAL}
                            : (struct count){.references = (int32_t)word, .marks = 0};
}

static struct ms_heap_type *type_at(struct ms_object_table *table, uint64_t address)
{
    return ms_heap_type_at(&table->types,
                           ms_copy_word(table->copy, address + table->layout->object_type));
}

/* Returns the address of the object in @block, judging by its type pointer, or 0. */
static uint64_t object_in_block(struct ms_object_table *table, struct ms_allocation block,
                                struct ms_heap_type **ret)
{
    uint64_t start = block.start;
    uint64_t header_size = (uint64_t)table->layout->object_size;
    for (int layer = 0; layer < DEBUG_LAYERS &&
                        ms_copy_word(table->copy, start + sizeof(uint64_t)) >> 8 == DEBUG_FILLING;
         layer++)
        start += DEBUG_HEADER_SIZE;
    for (uint32_t prefix = 0;
         prefix <= PREFIX_MAX && start + prefix + header_size <= block.start + block.size;
         prefix += PREFIX_STEP) {
        *ret = type_at(table, start + prefix);
        if (*ret && (*ret)->prefix == prefix)
            return start + prefix;
    }
    return 0;
}

/*
 * A dead object's count is 0, or from 3.14 a link to another dead object of its type. An array of
 * type pointers matches neither.
 */
static bool is_dead(struct ms_object_table *table, struct ms_allocation block)
{
    const struct ms_layout *layout = table->layout;
    struct ms_heap_type *type;
    uint64_t address = object_in_block(table, block, &type);
    /* Classes have no free lists, and objects on a free list are untracked. */
    if (!address || type->is_class ||
        (type->prefix && ms_copy_word(table->copy, address - type->prefix)))
        return false;
    if (ms_has(layout->object_local_count))
        return !(uint32_t)ms_copy_word(table->copy, address + layout->object_local_count) &&
               !(ms_copy_word(table->copy, address + layout->object_shared_count) >>
                 SHARED_COUNT_SHIFT);
    uint64_t link = ms_copy_word(table->copy, address);
    return !link || (type_at(table, link) == type && !count_of(table, link).references);
}

/* Whether @block is an eight-slot keys object on the dict free list. */
static bool is_spare_keys(const struct ms_object_table *table, struct ms_allocation block)
{
    const struct ms_layout *layout = table->layout;
    if (block.size > SMALL_KEYS_SIZE_MAX || ms_copy_word(table->copy, block.start) == 1)
        return false;
    if (ms_has(layout->keys_size))
        return !ms_copy_word(table->copy, block.start) &&
               ms_copy_word(table->copy, block.start + layout->keys_size) == 8;
    return (uint16_t)ms_copy_word(table->copy, block.start + layout->keys_log2_size) == 0x0303;
}

bool ms_object_table_is_spare(struct ms_object_table *table, struct ms_allocation block)
{
    return is_dead(table, block) || is_spare_keys(table, block);
}

static void *regrown(const struct ms_object_table *table, void *array, size_t item_size)
{
    void *larger = ms_space_alloc(&table->input->space, table->room, item_size);
    if (array)
        memcpy(larger, array, table->count * item_size);
    ms_space_release(array);
    return larger;
}

static void make_room(struct ms_object_table *table, size_t room)
{
    table->room = room;
    table->addresses = regrown(table, table->addresses, sizeof(uint64_t));
    table->type_numbers = regrown(table, table->type_numbers, sizeof(uint32_t));
    table->sizes = regrown(table, table->sizes, sizeof(uint32_t));
    table->unexplained = regrown(table, table->unexplained, sizeof(int32_t));
    table->guesses = regrown(table, table->guesses, sizeof(uint8_t));
    table->marks = regrown(table, table->marks, sizeof(uint16_t));
}

static uint32_t add(struct ms_object_table *table, uint64_t address,
                    const struct ms_heap_type *type, struct count count)
{
    if (table->count == OBJECTS_MAX)
        ms_out_of_memory();
    if (table->count == table->room)
        make_room(table, 2 * table->room);
    uint32_t object = (uint32_t)table->count++;
    table->addresses[object] = address;
    table->type_numbers[object] = type->number;
    table->unexplained[object] = count.references;
    table->marks[object] = count.marks;
    return object;
}

/*
 * Whether the supposed reference count points at an object. An array that starts with a static
 * object and a class would pass the other tests for a header.
 */
static bool starts_with_pointer(struct ms_object_table *table, uint64_t address)
{
    uint64_t word = ms_copy_word(table->copy, address);
    return !ms_has(table->layout->object_local_count) && ms_copy_has(table->copy, word) &&
           word % sizeof(uint64_t) == 0 && type_at(table, word) &&
           !(word - STATIC_COUNT_START < STATIC_COUNT_SPREAD &&
             ms_maps_find_library_data(&table->copy->maps, address));
}

/*
 * Whether the GC link and the count are plausible. Short text in a reused block can leave the type
 * pointer of an earlier object intact after it.
 */
static bool has_sound_header(const struct ms_object_table *table, const struct ms_heap_type *type,
                             uint64_t address, struct count count)
{
    const struct ms_copy *copy = table->copy;
    int64_t header_size = table->layout->gc_header_size;
    uint64_t next = ms_has(header_size) && type->flags & MS_TYPE_HAS_GC
                        ? ms_copy_word(copy, address - header_size) & ~(uint64_t)GC_LINK_FLAGS
                        : 0;
    return (!next || ms_copy_has(copy, next)) &&
           (size_t)count.references <= copy->pages * MS_PAGE_WORDS;
}

static void add_from_block(struct ms_object_table *table, struct ms_allocation block)
{
    struct ms_heap_type *type;
    uint64_t address = object_in_block(table, block, &type);
    struct count count = address ? count_of(table, address) : (struct count){0};
    if (!count.references || !has_sound_header(table, type, address, count) ||
        starts_with_pointer(table, address) ||
        ms_least_size(table, type, address) > block.start + block.size - address)
        return;
    size_t slot = ms_copy_slot(table->copy, address);
    if (!table->is_object[slot / 64])
        table->objects_before[slot / 64] = (uint32_t)table->count;
    ms_bit_set(table->is_object, slot);
    ms_storage_take_block(table, block);
    add(table, address, type, count);
}

void ms_object_table_find(struct ms_object_table *table, struct ms_heap_input *input,
                          struct ms_heap_snapshot *snapshot)
{
    struct ms_copy *copy = &input->copy;
    const struct ms_layout *layout = &input->runtime.layout;
    size_t slots = copy->pages * MS_PAGE_WORDS;
    *table = (struct ms_object_table){
        .input = input,
        .copy = copy,
        .layout = layout,
        .types = {.copy = copy,
                  .objects = {.reader = &copy->reader, .layout = layout},
                  .snapshot = snapshot},
        .is_object = ms_bits_new(&input->space, slots),
        .objects_before = ms_space_new(&input->space, uint32_t, slots / 64),
    };
    ms_allocations_find(&input->copy, &input->space, &input->runtime.layout, &table->allocations);
    make_room(table, table->allocations.count + ROOM_TO_ADOPT);
    struct ms_allocation_cursor cursor = {0};
    for (struct ms_allocation block; ms_allocations_next(&table->allocations, &cursor, &block);)
        add_from_block(table, block);
    for (uint32_t object = 0; object < table->count; object++)
        ms_storage_measure(table, object);
}

void ms_object_table_void_leftovers(struct ms_object_table *table)
{
    for (uint32_t object = 0; table->broken && object < table->count; object++) {
        uint64_t address = table->addresses[object];
        if (!(table->marks[object] & MS_MARK_BROKEN) ||
            table->unexplained[object] != count_of(table, address).references)
            continue;
        struct ms_allocation block = ms_allocation_near(&table->allocations, address);
        if (block.start && block.allocator >= MS_ALLOCATOR_JEMALLOC)
            table->marks[object] |= MS_MARK_VOID;
    }
}

uint32_t ms_object_table_adopt(struct ms_object_table *table, uint64_t address, bool is_certain)
{
    if (address % sizeof(uint64_t) || !ms_copy_has(table->copy, address) ||
        (!is_certain && ms_page_use(&table->allocations, address) != MS_USE_UNKNOWN))
        return MS_NO_OBJECT;
    const struct ms_heap_type *type = type_at(table, address);
    struct count count = type ? count_of(table, address) : (struct count){0};
    if (!count.references || (!is_certain && starts_with_pointer(table, address)))
        return MS_NO_OBJECT;

    struct ms_allocation block = ms_allocation_near(&table->allocations, address);
    bool is_static = !block.start && ms_maps_find_library_data(&table->copy->maps, address);
    if (!block.start && ms_page_use(&table->allocations, address) != MS_USE_UNKNOWN)
        return MS_NO_OBJECT;
    count.marks |= is_static ? MS_MARK_IMMORTAL : 0;
    uint32_t object = add(table, address, type, count);
    ms_map_put(&table->adopted, address)->number = object;
    ms_storage_take_block(table, block);
    uint64_t size = ms_storage_measure(table, object);
    if (!block.start && !is_static)
        ms_storage_take_range(table, (struct ms_range){address, address + size});
    return object;
}

/* Adopts the objects on one GC list, and sets @marks. The walk is bounded, in case it is corrupt.
 */
static void adopt_list(struct ms_object_table *table, uint64_t head, uint16_t marks)
{
    const struct ms_copy *copy = table->copy;
    uint64_t link = head;
    for (size_t left = copy->pages * MS_PAGE_SIZE / PREFIX_MAX; left; left--) {
        link = ms_copy_word(copy, link) & ~(uint64_t)GC_LINK_FLAGS;
        if (link == head || !ms_copy_has(copy, link))
            return;
        uint64_t address = link + table->layout->gc_header_size;
        uint32_t object = ms_object_at(table, address);
        if (object == MS_NO_OBJECT)
            object = ms_object_table_adopt(table, address, true);
        if (marks && object != MS_NO_OBJECT)
            table->marks[object] |= marks;
    }
}

void ms_object_table_adopt_tracked(struct ms_object_table *table, uint64_t gc)
{
    const struct ms_layout *layout = table->layout;
    if (!ms_has(layout->gc_generations))
        return;
    for (int64_t generation = 0; generation < GC_GENERATIONS; generation++)
        adopt_list(table, gc + layout->gc_generations + generation * layout->gc_generation_size, 0);
    adopt_list(table, gc + layout->gc_permanent, MS_MARK_FROZEN);
}
