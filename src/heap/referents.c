#include "memspy/heap/referents.h"

#include "memspy/heap/frames.h"
#include "memspy/heap/tables.h"

/* The hash of a set's entry that has been removed. */
#define REMOVED_HASH UINT64_MAX

static const struct ms_step unnamed = {.kind = MS_STEP_UNNAMED};
static const struct ms_step any_item = {.kind = MS_STEP_TEXT, .text = "[*]"};
static const struct ms_step any_member = {.kind = MS_STEP_TEXT, .text = "{*}"};
static const char *const indexes[] = {"[0]", "[1]", "[2]", "[3]", "[4]", "[5]", "[6]", "[7]"};

struct visit {
    struct ms_object_table *table;
    const struct ms_layout *layout;
    struct ms_ref_visitor *ref_visitor;
    const struct ms_heap_type *type;
    uint64_t address;
    struct ms_copy_page page; /* of @address */
};

static uint64_t field(const struct visit *visit, int64_t offset)
{
    return ms_page_word(visit->page, visit->address + offset);
}

static void meet(const struct visit *visit, uint64_t address, const struct ms_step *step)
{
    if (address)
        visit->ref_visitor->meet(visit->ref_visitor, address, step);
}

/* Reads a word of a table. @page is that of the word before, and is moved on if need be. */
static uint64_t next_word(const struct visit *visit, struct ms_copy_page *page, uint64_t address)
{
    if ((address ^ page->address) >= MS_PAGE_SIZE)
        *page = ms_copy_page_at(page->copy, address);
    return page->words == page->copy->words
               ? ms_table_word_left_out(visit->table, address)
               : page->words[address % MS_PAGE_SIZE / sizeof(uint64_t)];
}

static void visit_table(const struct visit *visit, uint64_t array, uint64_t count,
                        const struct ms_step *step)
{
    struct ms_copy_page page = visit->page;
    for (uint64_t i = 0; i < count; i++)
        meet(visit, next_word(visit, &page, array + i * sizeof(uint64_t)), step);
}

void ms_words_visit(const struct ms_copy *copy, struct ms_range range, const struct ms_step *step,
                    struct ms_ref_visitor *ref_visitor)
{
    for (struct ms_words words = {.rest = range}; ms_copy_next_words(copy, &words);) {
        for (size_t i = 0; i < words.count; i++) {
            if (ms_may_be_address(words.items[i]))
                ref_visitor->meet(ref_visitor, words.items[i], step);
        }
    }
}

/*
 * Visits a dict's entries. @values, unless 0, is the array of a dict or instance that shares @keys.
 */
static inline void visit_entries(const struct visit *visit, struct ms_keys keys, uint64_t values,
                                 struct ms_step step)
{
    const struct ms_layout *layout = visit->layout;
    struct ms_copy_page of_keys = visit->page;
    struct ms_copy_page of_values = visit->page;
    if (values && ms_has(layout->values_capacity))
        keys.count = MS_MIN(keys.count,
                            (uint8_t)ms_page_word(visit->page, values + layout->values_capacity));
    for (uint64_t i = 0; i < keys.count; i++) {
        uint64_t place = keys.first_key + i * keys.stride;
        step.key = next_word(visit, &of_keys, place);
        place = values ? values + layout->values_items + i * sizeof(uint64_t)
                       : place + sizeof(uint64_t);
        meet(visit, next_word(visit, &of_values, place), &step);
        if (!values)
            meet(visit, step.key, &any_member);
    }
}

static void visit_dict(const struct visit *visit)
{
    const struct ms_layout *layout = visit->layout;
    uint64_t values = field(visit, layout->dict_values);
    /* Embedded values are visited from the instance that contains them. */
    if (values && ms_has(layout->values_embedded) &&
        (uint8_t)ms_copy_word(visit->table->copy, values + layout->values_embedded))
        return;
    visit_entries(
        visit, ms_keys_at(visit->table, field(visit, layout->dict_keys)), values,
        (struct ms_step){.kind = MS_STEP_VALUE, .number = field(visit, layout->dict_used)});
}

static void visit_set(const struct visit *visit)
{
    uint64_t entry = field(visit, visit->layout->set_table);
    struct ms_copy_page page = visit->page;
    for (uint64_t left = field(visit, visit->layout->set_mask) + 1; left; left--, entry += 16) {
        if (next_word(visit, &page, entry + sizeof(uint64_t)) != REMOVED_HASH)
            meet(visit, next_word(visit, &page, entry), &any_member);
    }
}

static void visit_deque(const struct visit *visit)
{
    struct ms_deque deque = ms_deque_at(visit->table, visit->address);
    for (uint64_t block = deque.first_block; deque.length; deque.first_index = 0) {
        uint64_t count = MS_MIN(deque.length, MS_DEQUE_BLOCK_ITEMS - deque.first_index);
        visit_table(visit, block + (1 + deque.first_index) * sizeof(uint64_t), count, &any_item);
        deque.length -= count;
        block = ms_copy_word(visit->table->copy, block + MS_DEQUE_BLOCK_SIZE - sizeof(uint64_t));
    }
}

/* The end of the block that the object is in, or else @otherwise. */
static uint64_t block_end(const struct visit *visit, uint64_t otherwise)
{
    struct ms_allocation block = ms_allocation_near(&visit->table->allocations, visit->address);
    return block.start ? block.start + block.size : otherwise;
}

static void visit_tuple(const struct visit *visit)
{
    uint64_t items = visit->address + visit->layout->tuple_items;
    uint64_t count = ms_item_count(visit->table, visit->type, visit->address);
    if (count > MS_COUNT(indexes))
        visit_table(visit, items, count, &any_item);
    for (uint64_t i = 0; count <= MS_COUNT(indexes) && i < count; i++)
        visit_table(visit, items + i * sizeof(uint64_t), 1,
                    &(struct ms_step){.kind = MS_STEP_TEXT, .text = indexes[i]});
    /* Struct sequences such as os.stat_result have more fields than their length says. */
    if (!visit->type->is_class && visit->type->has_shape_by_descent)
        ms_words_visit(visit->table->copy,
                       (struct ms_range){items + count * sizeof(uint64_t), block_end(visit, 0)},
                       &(struct ms_step){.kind = MS_STEP_GUESSED}, visit->ref_visitor);
}

static void visit_shared_keys(const struct visit *visit)
{
    const struct ms_heap_type *type = ms_heap_type_known(&visit->table->types, visit->address);
    struct ms_keys keys = type ? type->keys : (struct ms_keys){0};
    for (uint64_t i = 0; i < keys.count; i++)
        visit_table(visit, keys.first_key + i * keys.stride, 1, &unnamed);
}

/* Tries every byte offset, since numpy packs a record's fields. */
static void visit_records(const struct visit *visit, struct ms_ndarray array)
{
    const struct ms_step step = {.kind = MS_STEP_GUESSED, .is_unseen = true, .text = any_item.text};
    const struct ms_copy *copy = visit->table->copy;
    for (uint64_t at = array.data; at + sizeof(uint64_t) <= array.data + array.size; at++) {
        uint64_t rest = at % sizeof(uint64_t);
        uint64_t word = ms_copy_word(copy, at);
        if (rest)
            word |= ms_copy_word(copy, at - rest + sizeof(uint64_t)) << (64 - 8 * rest);
        if (!ms_may_be_address(word) || ms_object_at(visit->table, word) == MS_NO_OBJECT)
            continue;
        meet(visit, word, &step);
        at += sizeof(uint64_t) - 1;
    }
}

static void visit_ndarray(const struct visit *visit)
{
    struct ms_ndarray array = ms_ndarray_at(visit->table, visit->address);
    if (array.has_object_fields)
        visit_records(visit, array);
    if (array.holds_objects)
        visit_table(
            visit, array.data, array.size / sizeof(uint64_t),
            &(struct ms_step){.kind = MS_STEP_TEXT, .is_unseen = true, .text = any_item.text});
}

/* Visits the tzinfo of a time or datetime. The byte after the hash says whether it has one. */
static void visit_zone(const struct visit *visit)
{
    if ((uint8_t)field(visit, visit->layout->object_size + 8))
        meet(visit, field(visit, visit->type->shape_size - 8),
             &(struct ms_step){.kind = MS_STEP_TEXT, .text = ".tzinfo"});
}

static void visit_unknown_items(const struct visit *visit)
{
    const struct ms_heap_type *type = visit->type;
    uint64_t start = visit->address + type->basic_size;
    uint64_t end = start + ms_item_count(visit->table, type, visit->address) * sizeof(uint64_t);
    ms_words_visit(visit->table->copy, (struct ms_range){start, MS_MIN(end, block_end(visit, end))},
                   &(struct ms_step){.kind = MS_STEP_GUESSED, .is_unseen = type->opaque_base},
                   visit->ref_visitor);
}

/* A node of a context's table has pairs: a variable and its value, or NULL and another node. */
static void visit_context_node(const struct visit *visit)
{
    uint64_t pair = visit->address + visit->type->basic_size;
    uint64_t end =
        pair + ms_item_count(visit->table, visit->type, visit->address) * sizeof(uint64_t);
    for (end = MS_MIN(end, block_end(visit, end)); pair + 16 <= end; pair += 16) {
        const struct ms_copy *copy = visit->table->copy;
        uint64_t variable = ms_copy_word(copy, pair);
        struct ms_step step = {.kind = variable ? MS_STEP_CONTEXT_VALUE : MS_STEP_UNNAMED,
                               .key = ms_copy_word(copy, variable + visit->layout->object_size)};
        meet(visit, variable, &unnamed);
        meet(visit, ms_copy_word(copy, pair + sizeof(uint64_t)), &step);
    }
}

static void visit_contents(const struct visit *visit, uint32_t object)
{
    const struct ms_layout *layout = visit->layout;
    switch (visit->type->shape) {
    case MS_SHAPE_TUPLE:
        return visit_tuple(visit);
    case MS_SHAPE_LIST:
        return visit_table(visit, field(visit, layout->list_items),
                           field(visit, layout->object_size), &any_item);
    case MS_SHAPE_DICT:
    case MS_SHAPE_ORDERED_DICT:
        return visit_dict(visit);
    case MS_SHAPE_SET:
        return visit_set(visit);
    case MS_SHAPE_DEQUE:
        return visit_deque(visit);
    case MS_SHAPE_NDARRAY:
        return visit_ndarray(visit);
    case MS_SHAPE_WEAKREF:
        return meet(visit, field(visit, layout->weakref_callback),
                    &(struct ms_step){.kind = MS_STEP_TEXT, .text = ".__callback__"});
    case MS_SHAPE_TIME:
        return visit_zone(visit);
    case MS_SHAPE_TYPE:
        return visit_shared_keys(visit);
    case MS_SHAPE_FRAME:
    case MS_SHAPE_GENERATOR:
        return ms_frame_visit_own(visit->table, object, visit->ref_visitor);
    case MS_SHAPE_PLAIN:
        if (visit->type->item_size == sizeof(uint64_t))
            (visit->type->role == MS_ROLE_CONTEXT_NODE ? visit_context_node
                                                       : visit_unknown_items)(visit);
        return;
    default:
        return;
    }
}

static void visit_fields(const struct visit *visit)
{
    const struct ms_heap_type *type = visit->type;
    const struct ms_layout *layout = visit->layout;
    bool is_static_type =
        type->shape == MS_SHAPE_TYPE && !(field(visit, layout->type_flags) & MS_TYPE_ON_HEAP);
    int64_t end = is_static_type ? layout->type_static_size : type->fields_end;
    int64_t borrowed = type->shape == MS_SHAPE_FRAME ? layout->frame_generator : 0;
    int64_t unseen_end = type->opaque_base ? type->opaque_base->basic_size : 0;
    for (int64_t offset = type->fields_start; offset + 8 <= end; offset += 8) {
        uint64_t word = field(visit, offset);
        if (word < MS_PAGE_SIZE || offset == type->weak_offset || offset == type->dict_offset ||
            offset == borrowed ||
            (offset / 8 < MS_JUDGED_WORDS && type->noisy_words >> offset / 8 & 1))
            continue;
        const char *text =
            type->field_steps && offset < type->fields_end ? type->field_steps[offset / 8] : NULL;
        meet(visit, word,
             &(struct ms_step){.kind = text ? MS_STEP_TEXT : MS_STEP_GUESSED,
                               .is_unseen = offset < unseen_end,
                               .text = text,
                               .number = (uint64_t)offset});
    }
}

static void visit_annexes(const struct visit *visit, uint32_t object)
{
    const struct ms_object_table *table = visit->table;
    struct ms_step step = {.kind = MS_STEP_IN_BLOCK, .is_unseen = visit->type->opaque_base};
    for (size_t i = ms_vec_count_up_to(&table->annexes, object);
         i-- > 0 && table->annexes.items[i].owner == object;)
        ms_words_visit(table->copy, table->annexes.items[i].range, &step, visit->ref_visitor);
}

__attribute__((flatten)) void ms_referents_visit(struct ms_object_table *table, uint32_t object,
                                                 struct ms_ref_visitor *ref_visitor)
{
    const struct ms_heap_type *type = ms_type_of(table, object);
    struct visit visit = {.table = table,
                          .layout = table->layout,
                          .ref_visitor = ref_visitor,
                          .type = type,
                          .address = table->addresses[object],
                          .page = ms_copy_page_at(table->copy, table->addresses[object])};
    uint16_t marks = table->marks[object];
    if (marks & MS_MARK_VOID)
        return;
    if (marks & MS_MARK_ANNEXES)
        visit_annexes(&visit, object);
    meet(&visit, ms_instance_dict(table, type, visit.address),
         &(struct ms_step){.kind = MS_STEP_INNER_PART,
                           .is_unseen = !(type->flags & MS_TYPE_HAS_GC),
                           .text = ".__dict__"});
    if (!(marks & MS_MARK_BROKEN)) {
        uint64_t values = ms_instance_values(table, type, visit.address);
        if (values)
            visit_entries(&visit, type->keys, values, (struct ms_step){.kind = MS_STEP_ATTRIBUTE});
        visit_contents(&visit, object);
        visit_fields(&visit);
    }
    if (type->flags & MS_TYPE_ON_HEAP)
        meet(&visit, type->address, &(struct ms_step){.kind = MS_STEP_TEXT, .text = ".__class__"});
}
