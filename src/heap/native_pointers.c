#include "memspy/heap/native_pointers.h"

#include <ctype.h>
#include <semaphore.h>

#include "memspy/heap/referents.h"

/* The words at the start of a node that are searched for its links. */
#define NODE_WORDS_MAX 24
/* The words that have the links of a std::list or a std::map, in its head and in its nodes. */
#define HEAD_WORDS 4
/* A block is doubtful if this many of its pointers dangle, and more than 1/DANGLING_SHARE of them.
 */
#define DANGLING_MIN 3
#define DANGLING_SHARE 3
/* In bytes. A larger block is likelier an array or a buffer than a struct. */
#define STRUCT_SIZE_MAX 512
/* A bound on the counts of fields. Blocks of further layouts are not judged by them. */
#define FIELDS_MAX 2000000
/* A field is unusual if under 1/USUAL_SHARE of its blocks have a pointer there. */
#define USUAL_SHARE 8

struct reading {
    struct ms_native_pointers *pointers;
    const struct ms_native_blocks *blocks;
    const struct ms_object_table *table;
    uint32_t block;
    uint64_t offset; /* of the word that is being read */
    uint32_t field;
    struct ms_range last_target;
    uint64_t last_address;
    uint64_t sound;
    uint64_t dangling;
};

static uint64_t size_of(const struct ms_native_blocks *blocks, uint32_t block)
{
    return blocks->ranges[block].end - blocks->ranges[block].start;
}

/*
 * Whether @target points back at @source, or is the next of equal nodes: then it has a pointer to
 * one more, where @source has @address.
 */
static bool is_link(const struct ms_native_blocks *blocks, uint32_t source, uint32_t target,
                    uint64_t address)
{
    const struct ms_copy *copy = blocks->table->copy;
    struct ms_range from = blocks->ranges[source];
    struct ms_range to = blocks->ranges[target];
    bool are_alike = size_of(blocks, source) == size_of(blocks, target);
    uint64_t size = MS_MIN(to.end - to.start, NODE_WORDS_MAX * sizeof(uint64_t));
    for (uint64_t offset = 0; offset < size; offset += sizeof(uint64_t)) {
        uint64_t word = ms_copy_word(copy, to.start + offset);
        if (ms_range_holds(from, word) && ms_native_block_starts_at(blocks, source, word))
            return true;
        if (!are_alike || ms_copy_word(copy, from.start + offset) != address)
            continue;
        uint32_t next = ms_may_be_address(word) ? ms_native_block_at(blocks, word) : MS_NO_BLOCK;
        if (next != MS_NO_BLOCK && size_of(blocks, next) == size_of(blocks, target) &&
            word - blocks->ranges[next].start == address - to.start)
            return true;
    }
    return false;
}

/* Whether @address, inside @block, is a node that links it to the same place in an equal block. */
static bool is_inner_node(const struct ms_native_blocks *blocks, uint32_t block, uint64_t address)
{
    struct ms_range range = blocks->ranges[block];
    uint64_t end = MS_MIN(range.end, address + NODE_WORDS_MAX * sizeof(uint64_t));
    for (uint64_t at = address; at < end; at += sizeof(uint64_t)) {
        uint64_t word = ms_copy_word(blocks->table->copy, at);
        uint64_t start = word - (address - range.start);
        if (!ms_may_be_address(word) || start == range.start || start % sizeof(uint64_t))
            continue;
        uint32_t next = ms_native_block_at(blocks, word);
        if (next != MS_NO_BLOCK && blocks->ranges[next].start == start &&
            size_of(blocks, next) == size_of(blocks, block))
            return true;
    }
    return false;
}

bool ms_is_linked_to_static_data(const struct ms_native_blocks *blocks, uint32_t block)
{
    const struct ms_copy *copy = blocks->table->copy;
    struct ms_range range = blocks->ranges[block];
    uint64_t end = MS_MIN(range.end, range.start + HEAD_WORDS * sizeof(uint64_t));
    for (uint64_t at = range.start; at < end; at += sizeof(uint64_t)) {
        uint64_t head = ms_copy_word(copy, at);
        for (size_t i = 0; i < HEAD_WORDS; i++) {
            if (ms_copy_word(copy, head + i * sizeof(uint64_t)) == range.start &&
                ms_maps_find_library_data(&copy->maps, head))
                return true;
        }
    }
    return false;
}

static enum ms_pointer_kind kind_by_place(const struct ms_native_blocks *blocks, uint32_t block,
                                          uint64_t address)
{
    if (ms_native_block_starts_at(blocks, block, address))
        return MS_POINTER_TO_START;
    if (address % sizeof(uint64_t))
        return MS_POINTER_STRAY;
    return size_of(blocks, block) > STRUCT_SIZE_MAX && is_inner_node(blocks, block, address)
               ? MS_POINTER_TO_NODE
               : MS_POINTER_INSIDE;
}

/* A program at a fixed address has its heap where ordinary numbers point. */
static bool is_sound(const struct ms_native_blocks *blocks, uint32_t block, uint64_t address)
{
    return ms_native_block_starts_at(blocks, block, address) ||
           (size_of(blocks, block) > MS_PAGE_SIZE && address > UINT32_MAX &&
            address % sizeof(uint64_t) == 0);
}

static bool is_in_free_space(const struct ms_object_table *table, uint64_t address)
{
    return ms_is_in_allocator(&table->allocations, address) &&
           !ms_allocation_near(&table->allocations, ms_without_tag(address)).start;
}

static void count_pointer(struct reading *reading, bool holds)
{
    *(holds ? &reading->sound : &reading->dangling) += 1;
    if (!reading->field)
        return;
    struct ms_native_field *field = &reading->pointers->fields.items[reading->field];
    *(holds ? &field->pointers : &field->dangling) += 1;
}

/* Whether the word that is being read seems to be left over from an earlier block. */
static bool is_in_unset_part(const struct reading *reading, enum ms_pointer_kind kind)
{
    const struct ms_native_blocks *blocks = reading->blocks;
    uint64_t start = blocks->ranges[reading->block].start;
    uint64_t size = size_of(blocks, reading->block);
    if (size > MS_PAGE_SIZE)
        return kind >= MS_POINTER_INSIDE ||
               reading->offset > (reading->sound + 1) * STRUCT_SIZE_MAX;
    /* Many objects have a lock, which is a sem_t. sem_init sets only its value and a flag. */
    return size - sizeof(sem_t) <= sizeof(uint64_t) &&
           ms_copy_word(blocks->table->copy, start) <= 1 &&
           !(uint32_t)ms_copy_word(blocks->table->copy, start + sizeof(uint64_t));
}

/*
 * Whether @address seems to be the end of a full vector in the last target, which is also the start
 * of the next block. A table of neighbouring blocks would not have it twice, or after an inner one.
 */
static bool is_end_of_vector(const struct reading *reading, uint64_t address)
{
    if (address != reading->last_target.end)
        return false;
    const struct ms_copy *copy = reading->table->copy;
    uint64_t at = reading->blocks->ranges[reading->block].start + reading->offset;
    uint64_t before = ms_copy_word(copy, at - sizeof(uint64_t));
    return (before > reading->last_target.start && before <= address) ||
           ms_copy_word(copy, at + sizeof(uint64_t)) == address;
}

/* Whether a table has @address after one to the same place in an equal block. */
static bool is_like_the_last(const struct reading *reading, uint32_t target, uint64_t address)
{
    struct ms_range range = reading->blocks->ranges[target];
    struct ms_range last = reading->last_target;
    return size_of(reading->blocks, reading->block) > STRUCT_SIZE_MAX &&
           range.start != last.start && range.end - range.start == last.end - last.start &&
           address - range.start == reading->last_address - last.start;
}

static void read_block_pointer(struct reading *reading, uint32_t target, uint64_t address)
{
    const struct ms_native_blocks *blocks = reading->blocks;
    enum ms_pointer_kind kind = kind_by_place(blocks, target, address);
    if (is_end_of_vector(reading, address)) {
        ms_vec_push(&reading->pointers->to_blocks,
                    (struct ms_native_pointer){target, reading->field, MS_POINTER_STRAY});
        return;
    }
    if (kind == MS_POINTER_INSIDE && is_like_the_last(reading, target, address))
        kind = MS_POINTER_TO_NODE;
    if (kind == MS_POINTER_TO_START && is_link(blocks, reading->block, target, address))
        kind = MS_POINTER_LINK;
    else if (kind == MS_POINTER_TO_NODE &&
             size_of(blocks, reading->block) == size_of(blocks, target))
        kind = MS_POINTER_INNER_LINK;
    else if (is_in_unset_part(reading, kind))
        kind = MS_POINTER_STRAY;
    count_pointer(reading, kind < MS_POINTER_INSIDE || is_sound(blocks, target, address));
    reading->last_target = blocks->ranges[target];
    reading->last_address = address;
    /* Tables of small numbers would claim all of a low heap. hidden_pointers.c judges them. */
    if (kind == MS_POINTER_STRAY && address <= UINT32_MAX &&
        size_of(blocks, reading->block) > MS_PAGE_SIZE)
        return;
    ms_vec_push(&reading->pointers->to_blocks,
                (struct ms_native_pointer){target, reading->field, kind});
}

static void read_word(struct reading *reading, uint64_t address)
{
    const struct ms_object_table *table = reading->table;
    /* A vector's pointers to its end follow the one to its start. */
    if (ms_range_holds(reading->blocks->ranges[reading->block], address) ||
        (ms_range_holds(reading->last_target, address) && address > UINT32_MAX))
        return;
    uint32_t target = ms_native_block_at(reading->blocks, address);
    if (target != MS_NO_BLOCK)
        return read_block_pointer(reading, target, address);
    if (ms_live_object_at(table, ms_without_tag(address)) != MS_NO_OBJECT) {
        uint32_t object =
            ms_referent_at(table, address, &(struct ms_step){.kind = MS_STEP_IN_BLOCK});
        if (object != MS_NO_OBJECT)
            ms_vec_push(&reading->pointers->to_objects, object);
        count_pointer(reading, true);
    } else if (is_in_free_space(table, address)) {
        count_pointer(reading, false);
    }
}

bool ms_native_field_read(struct ms_native_pointers *pointers, uint32_t field, uint64_t address,
                          struct ms_native_pointer *ret)
{
    const struct ms_native_blocks *blocks = pointers->blocks;
    struct reading reading = {.pointers = pointers, .field = field};
    uint32_t block = ms_native_block_at(blocks, address);
    if (block == MS_NO_BLOCK) {
        if (field && is_in_free_space(blocks->table, address))
            count_pointer(&reading, false);
        else if (field && !ms_may_be_address(address))
            pointers->fields.items[field].has_numbers = true;
        return false;
    }
    *ret = (struct ms_native_pointer){block, field, kind_by_place(blocks, block, address)};
    count_pointer(&reading, ret->kind < MS_POINTER_INSIDE || is_sound(blocks, block, address));
    return true;
}

uint32_t ms_native_layout_count(struct ms_native_pointers *pointers, uint64_t size, uint32_t field)
{
    uint64_t key = (uint64_t)field << 32 | size;
    if (size > STRUCT_SIZE_MAX ||
        (pointers->fields.count >= FIELDS_MAX && !ms_map_find(&pointers->layouts, key)))
        return 0;
    struct ms_map_entry *entry = ms_map_put(&pointers->layouts, key);
    if (!entry->number) {
        uint32_t layout = (uint32_t)pointers->fields.count;
        for (uint64_t word = 0; word <= size / sizeof(uint64_t); word++)
            ms_vec_push(&pointers->fields, (struct ms_native_field){.layout = layout});
        entry->number = layout + 1;
    }
    pointers->fields.items[entry->number - 1].pointers++;
    return (uint32_t)entry->number;
}

bool ms_native_field_is_unusual(const struct ms_native_pointers *pointers, uint32_t field)
{
    if (!field)
        return false;
    const struct ms_native_field *counts = &pointers->fields.items[field];
    uint64_t blocks = pointers->fields.items[counts->layout].pointers;
    /* A pointer that few blocks need is NULL in the others. */
    bool is_rare = ((uint64_t)counts->pointers + counts->dangling) * USUAL_SHARE < blocks;
    return (is_rare && (counts->has_numbers || counts->dangling)) ||
           (counts->pointers && (uint64_t)counts->dangling * USUAL_SHARE > counts->pointers);
}

static bool is_text(uint64_t word)
{
    for (size_t i = 0; i < sizeof(word); i++, word >>= 8) {
        if (!isascii((uint8_t)word) || !(isprint((uint8_t)word) || isspace((uint8_t)word)))
            return false;
    }
    return true;
}

void ms_native_pointers_read(struct ms_native_pointers *pointers, uint32_t block, uint32_t field)
{
    const struct ms_native_blocks *blocks = pointers->blocks;
    const struct ms_copy *copy = blocks->table->copy;
    struct ms_range range = blocks->ranges[block];
    struct reading reading = {
        .pointers = pointers, .blocks = blocks, .table = blocks->table, .block = block};
    uint32_t first_field = ms_native_layout_count(pointers, range.end - range.start, field);
    pointers->to_blocks.count = pointers->to_objects.count = 0;
    for (struct ms_words words = {.rest = range}; ms_copy_next_words(copy, &words);) {
        for (size_t i = 0; i < words.count; i++) {
            uint64_t word = words.items[i];
            if (!word || (!first_field && !ms_may_be_address(word)))
                continue;
            reading.offset = words.address - range.start + i * sizeof(uint64_t);
            reading.field = ms_native_field_at(first_field, reading.offset);
            if (ms_may_be_address(word))
                read_word(&reading, word);
            else
                pointers->fields.items[reading.field].has_numbers = true;
        }
    }
    pointers->has_dangling = reading.dangling >= DANGLING_MIN &&
                             reading.dangling * DANGLING_SHARE > reading.dangling + reading.sound;
    pointers->is_data = is_text(ms_copy_word(copy, range.start)) ||
                        (pointers->has_dangling && range.end - range.start > MS_PAGE_SIZE);
}

void ms_native_pointers_free(struct ms_native_pointers *pointers)
{
    ms_vec_free(&pointers->to_blocks);
    ms_vec_free(&pointers->to_objects);
    ms_map_free(&pointers->layouts);
    ms_vec_free(&pointers->fields);
}
