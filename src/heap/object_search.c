#include "memspy/heap/object_search.h"

#include <string.h>

#include "memspy/base/fault_in.h"
#include "memspy/heap/own_size.h"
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
/* The pages of the copy that one thread searches at a time. Their results fit in its cache. */
#define PART_PAGES 64
/* The most rows to fault in ahead of the search: a few huge pages of each array. */
#define FAULTED_ROWS_MAX ((size_t)2 << 20)
/* In words: how far ahead of the search the copy is loaded. The CPU's own guess ends with a page.
 */
#define PREFETCH_DISTANCE 256

struct count {
    int32_t references; /* 0 if the object is dead, or its count is implausible */
    uint16_t marks;
};

static struct count free_threaded_count(const struct ms_object_table *table,
                                        struct ms_copy_page page, uint64_t address)
{
    const struct ms_layout *layout = table->layout;
    uint32_t local = (uint32_t)ms_page_word(page, address + layout->object_local_count);
    int64_t shared =
        (int64_t)ms_page_word(page, address + layout->object_shared_count) >> SHARED_COUNT_SHIFT;
    /* The collector's bits are in the byte before the local count. */
    uint16_t marks = ms_page_word(page, address + layout->object_local_count - 1) & GC_BIT_FROZEN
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
static struct count count_of(const struct ms_object_table *table, struct ms_copy_page page,
                             uint64_t address)
{
    const struct ms_layout *layout = table->layout;
    if (ms_has(layout->object_local_count))
        return free_threaded_count(table, page, address);
    uint64_t word = ms_page_word(page, address);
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

/* Helpers cannot add types, so they stop at a block that may have a new one. */
struct type_lookup {
    bool may_add;
    bool has_met_new;
};

/*
 * Like type_at, for a word that is often no type. In the header of a tracked object it points at
 * another small object, which its page shows without a read of that object.
 */
static struct ms_heap_type *try_type_at(struct ms_object_table *table, struct ms_copy_page page,
                                        uint64_t address, struct type_lookup *lookup)
{
    uint64_t word = ms_page_word(page, address + table->layout->object_type);
    size_t index = ms_copy_slot(table->copy, word) / MS_PAGE_WORDS;
    uint32_t use = table->allocations.page_uses[index];
    if (!index || (use > MS_USE_STORAGE && use < table->layout->type_base))
        return NULL;
    struct ms_heap_type *type = ms_heap_type_known(&table->types, word);
    if (type || !ms_may_be_heap_type(&table->types, word))
        return type;
    lookup->has_met_new |= !lookup->may_add;
    return lookup->may_add ? ms_heap_type_at(&table->types, word) : NULL;
}

/* Returns the address of the object in @block, judging by its type pointer, or 0. */
static uint64_t object_in_block(struct ms_object_table *table, struct ms_copy_page page,
                                struct ms_allocation block, struct type_lookup *lookup,
                                struct ms_heap_type **ret)
{
    uint64_t start = block.start;
    uint64_t header_size = (uint64_t)table->layout->object_size;
    for (int layer = 0;
         layer < DEBUG_LAYERS && ms_page_word(page, start + sizeof(uint64_t)) >> 8 == DEBUG_FILLING;
         layer++)
        start += DEBUG_HEADER_SIZE;
    for (uint32_t prefix = 0;
         prefix <= PREFIX_MAX && start + prefix + header_size <= block.start + block.size;
         prefix += PREFIX_STEP) {
        *ret = try_type_at(table, page, start + prefix, lookup);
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
    struct ms_copy_page page = ms_copy_page_at(table->copy, block.start);
    struct ms_heap_type *type;
    uint64_t address =
        object_in_block(table, page, block, &(struct type_lookup){.may_add = true}, &type);
    /* Classes have no free lists, and objects on a free list are untracked. */
    if (!address || type->is_class ||
        (type->prefix && ms_copy_word(table->copy, address - type->prefix)))
        return false;
    if (ms_has(layout->object_local_count))
        return !(uint32_t)ms_copy_word(table->copy, address + layout->object_local_count) &&
               !(ms_copy_word(table->copy, address + layout->object_shared_count) >>
                 SHARED_COUNT_SHIFT);
    uint64_t link = ms_copy_word(table->copy, address);
    return !link || (type_at(table, link) == type && !count_of(table, page, link).references);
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
    table->sizes[object] = 0;
    return object;
}

/*
 * Whether the supposed reference count points at an object. An array that starts with a static
 * object and a class would pass the other tests for a header.
 */
static bool starts_with_pointer(struct ms_object_table *table, struct ms_copy_page page,
                                uint64_t address, struct type_lookup *lookup)
{
    uint64_t word = ms_page_word(page, address);
    return !ms_has(table->layout->object_local_count) && ms_may_be_address(word) &&
           ms_copy_has(table->copy, word) && word % sizeof(uint64_t) == 0 &&
           try_type_at(table, page, word, lookup) &&
           !(word - STATIC_COUNT_START < STATIC_COUNT_SPREAD &&
             ms_maps_find_library_data(&table->copy->maps, address));
}

/* Returns the link from the GC header at @header to the next one, or 0. */
static uint64_t next_link(const struct ms_object_table *table, uint64_t header)
{
    return ms_copy_word(table->copy, header) & ~(uint64_t)GC_LINK_FLAGS;
}

/*
 * Returns a hash of where a GC header points, less a hash of where it is. Over a set of headers
 * these add up to 0 only if every one of them points at another of the set.
 */
static uint64_t link_balance(uint64_t header, uint64_t next)
{
    const uint64_t odd = UINT64_C(0xd6e8feb86659fd93);
    return (next * odd ^ next * odd >> 32) - (header * odd ^ header * odd >> 32);
}

/*
 * The search of a few pages. Its objects are written from row @first of the table on, where there
 * is room for one in each block, and are moved up to the others afterwards.
 */
struct part {
    struct ms_object_table *table;
    struct ms_allocation_cursor cursor;
    size_t first;
    uint32_t count;
    struct ms_residence in_malloc;
    uint64_t link_balance;
};

/* Adds the object in @block, if there is one and @lookup meets no new type. */
static void add_from_block(struct part *part, struct ms_allocation block,
                           struct type_lookup *lookup)
{
    struct ms_object_table *table = part->table;
    const struct ms_copy *copy = table->copy;
    struct ms_copy_page page = {copy, block.start,
                                &copy->words[(part->cursor.slot - 1) & -MS_PAGE_WORDS]};
    struct ms_heap_type *type;
    uint64_t address = object_in_block(table, page, block, lookup, &type);
    struct count count = address ? count_of(table, page, address) : (struct count){0};
    if (!count.references)
        return;
    int64_t header_size = table->layout->gc_header_size;
    uint64_t next = ms_has(header_size) && type->flags & MS_TYPE_HAS_GC
                        ? ms_page_word(page, address - header_size) & ~(uint64_t)GC_LINK_FLAGS
                        : 0;
    uint64_t least = ms_least_size(table, page, type, address);
    uint64_t room = block.start + block.size - address;
    /*
     * Short text in a reused block can leave the type pointer of an earlier object intact after it,
     * so the GC link and the count must be plausible too.
     */
    if ((next && !ms_copy_has(copy, next)) ||
        (size_t)count.references > copy->pages * MS_PAGE_WORDS ||
        starts_with_pointer(table, page, address, lookup) || least > room || lookup->has_met_new)
        return;

    size_t row = part->first + part->count++;
    uint64_t size = ms_size_in_one_block(table, page, type, address, least, room);
    table->addresses[row] = address;
    table->type_numbers[row] = type->number;
    table->sizes[row] = size < UINT32_MAX ? (uint32_t)size : 0;
    table->unexplained[row] = count.references;
    table->marks[row] = count.marks;
    part->link_balance += next ? link_balance(address - header_size, next) : 0;
    ms_bit_set(table->allocations.taken, part->cursor.slot - 1);
    if (block.allocator != MS_ALLOCATOR_PYTHON)
        ms_residence_add(&part->in_malloc, ms_allocation_resident(&table->allocations, block));
}

/* Searches the rest of @shared, or as much of it as can be without a new type. */
__attribute__((flatten)) static void search_part(struct part *shared, bool may_add_types)
{
    /* Neighbouring parts share cache lines, so each thread changes its own copy. */
    struct part part = *shared;
    const struct ms_object_table *table = part.table;
    struct type_lookup lookup = {.may_add = may_add_types};
    for (struct ms_allocation block;
         !lookup.has_met_new && ms_allocations_next(&table->allocations, &part.cursor, &block);) {
        ms_prefetch(
            &table->copy->words[MS_MIN(part.cursor.slot + PREFETCH_DISTANCE, part.cursor.end)]);
        add_from_block(&part, block, &lookup);
    }
    part.cursor.slot = lookup.has_met_new ? part.cursor.slot - 1 : part.cursor.end;
    *shared = part;
}

static void search_as_helper(void *part)
{
    search_part(part, false);
}

static void move_rows(void *array, size_t item_size, const struct part *part)
{
    memmove((char *)array + part->table->count * item_size, (char *)array + part->first * item_size,
            part->count * item_size);
}

/* Numbers the objects of @part, after those of all earlier parts. */
static void number_objects(const struct part *part)
{
    struct ms_object_table *table = part->table;
    if (table->count + part->count > OBJECTS_MAX)
        ms_out_of_memory();
    if (part->first != table->count) {
        move_rows(table->addresses, sizeof(*table->addresses), part);
        move_rows(table->type_numbers, sizeof(*table->type_numbers), part);
        move_rows(table->sizes, sizeof(*table->sizes), part);
        move_rows(table->unexplained, sizeof(*table->unexplained), part);
        move_rows(table->marks, sizeof(*table->marks), part);
    }
    size_t end = table->count + part->count;
    for (size_t object = table->count; object < end; object++) {
        size_t slot = ms_copy_slot(table->copy, table->addresses[object]);
        struct ms_object_group *group = &table->groups[slot / MS_GROUP_SLOTS];
        group->objects_before = group->is_object ? group->objects_before : (uint32_t)object;
        group->is_object |= UINT32_C(1) << slot % MS_GROUP_SLOTS;
    }
    table->count = end;
    table->link_balance += part->link_balance;
    ms_residence_add(&table->in_malloc, part->in_malloc);
}

/* Faults in the rows from @first up to @end. In the search, threads would meet at each new page. */
static void fault_in_rows(const struct ms_object_table *table, size_t first, size_t end)
{
    struct ms_helpers *helpers = table->input->helpers;
    size_t count = end - first;
    ms_fault_in(helpers, table->addresses + first, count * sizeof(*table->addresses));
    ms_fault_in(helpers, table->type_numbers + first, count * sizeof(*table->type_numbers));
    ms_fault_in(helpers, table->sizes + first, count * sizeof(*table->sizes));
    ms_fault_in(helpers, table->unexplained + first, count * sizeof(*table->unexplained));
    ms_fault_in(helpers, table->marks + first, count * sizeof(*table->marks));
}

static void search_blocks(struct ms_object_table *table)
{
    struct ms_helpers *helpers = table->input->helpers;
    struct ms_allocation_cursor cursor = {0};
    size_t end = table->copy->pages * MS_PAGE_WORDS;
    size_t faulted = 0;
    while (cursor.slot < end) {
        struct part parts[MS_PARTS_MAX];
        size_t threads = ms_helpers_threads(helpers);
        size_t most = threads > 1 ? threads * MS_PARTS_PER_THREAD : 1;
        size_t count = 0;
        size_t row = table->count;
        for (; count < most && cursor.slot < end; count++) {
            parts[count] = (struct part){.table = table, .first = row};
            row += ms_allocations_split(&table->allocations, &cursor, PART_PAGES,
                                        &parts[count].cursor);
        }
        if (count > 1 && row > faulted && !table->input->space.spill_folder) {
            size_t first = MS_MAX(faulted, table->count);
            faulted =
                MS_MIN(row + MS_MIN(table->count, FAULTED_ROWS_MAX), table->allocations.count);
            fault_in_rows(table, first, faulted);
        }
        if (count > 1)
            ms_helpers_run(helpers, search_as_helper, parts, count, sizeof(*parts));
        for (struct part *part = parts; part < parts + count; part++) {
            search_part(part, true);
            number_objects(part);
        }
    }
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
        .groups = ms_space_new(&input->space, struct ms_object_group, slots / MS_GROUP_SLOTS),
    };
    ms_allocations_find(&input->copy, &input->space, &input->runtime.layout, &table->allocations);
    make_room(table, table->allocations.count + ROOM_TO_ADOPT);
    search_blocks(table);
    ms_storage_measure_all(table);
}

void ms_object_table_void_leftovers(struct ms_object_table *table)
{
    for (uint32_t object = 0; table->broken && object < table->count; object++) {
        uint64_t address = table->addresses[object];
        if (!(table->marks[object] & MS_MARK_BROKEN) ||
            table->unexplained[object] !=
                count_of(table, ms_copy_page_at(table->copy, address), address).references)
            continue;
        struct ms_allocation block = ms_allocation_near(&table->allocations, address);
        if (block.start && block.allocator > MS_ALLOCATOR_GLIBC)
            table->marks[object] |= MS_MARK_VOID;
    }
}

uint32_t ms_object_table_adopt(struct ms_object_table *table, uint64_t address, bool is_certain)
{
    if (address % sizeof(uint64_t) || !ms_copy_has(table->copy, address) ||
        (!is_certain && ms_page_use(&table->allocations, address) != MS_USE_UNKNOWN))
        return MS_NO_OBJECT;
    struct ms_copy_page page = ms_copy_page_at(table->copy, address);
    const struct ms_heap_type *type = type_at(table, address);
    struct count count = type ? count_of(table, page, address) : (struct count){0};
    if (!count.references ||
        (!is_certain &&
         starts_with_pointer(table, page, address, &(struct type_lookup){.may_add = true})))
        return MS_NO_OBJECT;

    struct ms_allocation block = ms_allocation_near(&table->allocations, address);
    bool is_static = !block.start && ms_maps_find_library_data(&table->copy->maps, address);
    if (!block.start && ms_page_use(&table->allocations, address) != MS_USE_UNKNOWN)
        return MS_NO_OBJECT;
    count.marks |= is_static ? MS_MARK_IMMORTAL : 0;
    uint32_t object = add(table, address, type, count);
    ms_map_put(&table->adopted, address)->number = object;
    table->groups[ms_copy_slot(table->copy, address) / MS_GROUP_SLOTS].has_adopted = true;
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
        link = next_link(table, link);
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
    uint64_t heads[GC_GENERATIONS + 1] = {[GC_GENERATIONS] = gc + layout->gc_permanent};
    uint64_t balance = table->link_balance;
    for (int64_t generation = 0; generation < GC_GENERATIONS; generation++)
        heads[generation] = gc + layout->gc_generations + generation * layout->gc_generation_size;
    for (size_t i = 0; i < MS_COUNT(heads); i++)
        balance += link_balance(heads[i], next_link(table, heads[i]));
    /* A walk misses the cache at each link, and finds nothing new if the links balance. */
    for (size_t generation = 0; balance && generation < GC_GENERATIONS; generation++)
        adopt_list(table, heads[generation], 0);
    adopt_list(table, heads[GC_GENERATIONS], MS_MARK_FROZEN);
}
