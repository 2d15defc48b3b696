#include "memspy/python/frame.h"

#define SLOTS_MAX (1 << 16)
#define HANDLERS_SIZE_MAX (1 << 20)
#define BLOCKS_MAX 20
#define CODE_UNIT 2
/* The bits CO_FAST_CELL and CO_FAST_FREE of a variable's kind. */
#define KEPT_IN_CELL 0xc0

uint64_t ms_frame_code(struct ms_objects objects, uint64_t frame)
{
    return ms_untagged(ms_object_field(objects, frame, objects.layout->frame_code));
}

uint64_t ms_frame_slot(struct ms_objects objects, uint64_t frame, uint64_t number)
{
    return ms_untagged(ms_object_word(objects, frame + objects.layout->frame_locals + number * 8));
}

static uint64_t name_count(struct ms_objects objects, uint64_t code, int64_t list)
{
    uint64_t count =
        ms_object_field(objects, ms_object_field(objects, code, list), objects.layout->object_size);
    return count <= SLOTS_MAX ? count : 0;
}

/* Up to 3.10 the names are in three tuples. */
uint64_t ms_local_name(struct ms_objects objects, uint64_t code, uint64_t number)
{
    const struct ms_layout *layout = objects.layout;
    const int64_t lists[] = {layout->code_local_names, layout->code_cell_names,
                             layout->code_free_names};
    for (size_t i = 0; i < MS_COUNT(lists); i++) {
        uint64_t count = name_count(objects, code, lists[i]);
        if (number < count)
            return ms_tuple_item(objects, ms_object_field(objects, code, lists[i]), number);
        number -= count;
    }
    return 0;
}

static uint64_t local_count(struct ms_objects objects, uint64_t code)
{
    return name_count(objects, code, objects.layout->code_local_names) +
           name_count(objects, code, objects.layout->code_cell_names) +
           name_count(objects, code, objects.layout->code_free_names);
}

uint64_t ms_frame_local_count(struct ms_objects objects, uint64_t frame)
{
    return local_count(objects, ms_frame_code(objects, frame));
}

static uint64_t stack_size(struct ms_objects objects, uint64_t code)
{
    uint32_t size = (uint32_t)ms_object_field(objects, code, objects.layout->code_stack_size);
    return size <= SLOTS_MAX ? size : 0;
}

uint64_t ms_code_slot_count(struct ms_objects objects, uint64_t code)
{
    return local_count(objects, code) + stack_size(objects, code);
}

uint64_t ms_frame_slot_count(struct ms_objects objects, uint64_t frame)
{
    return ms_code_slot_count(objects, ms_frame_code(objects, frame));
}

uint64_t ms_frame_recorded_slots(struct ms_objects objects, uint64_t frame)
{
    const struct ms_layout *layout = objects.layout;
    uint64_t code = ms_frame_code(objects, frame);
    uint64_t locals = local_count(objects, code);
    uint64_t count;
    if (ms_has(layout->frame_stack_pointer))
        count = (ms_object_field(objects, frame, layout->frame_stack_pointer) - frame -
                 layout->frame_locals) /
                sizeof(uint64_t);
    else if (ms_has(layout->frame_stack_top))
        count = (uint32_t)ms_object_field(objects, frame, layout->frame_stack_top);
    else
        count = locals + (uint32_t)ms_object_field(objects, frame, layout->frame_stack_depth);
    return count <= locals + stack_size(objects, code) ? count : locals;
}

static uint64_t depth_by_blocks(struct ms_objects objects, uint64_t frame)
{
    struct {
        int32_t type, handler, depth;
    } innermost;
    uint32_t count = (uint32_t)ms_object_field(objects, frame, objects.layout->frame_block_count);
    return count - 1 < BLOCKS_MAX &&
                   ms_peek(objects.reader,
                           frame + objects.layout->frame_blocks + (count - 1) * sizeof(innermost),
                           &innermost, sizeof(innermost))
               ? (uint32_t)innermost.depth
               : 0;
}

/*
 * Returns the stack depth that the exception table gives for @offset. Each entry is a start, a
 * length, a target and a depth, as varints of six bits a byte, the highest first.
 */
static uint64_t depth_by_table(struct ms_objects objects, uint64_t code, int64_t offset)
{
    uint64_t table = ms_object_field(objects, code, objects.layout->code_handlers);
    uint64_t size =
        MS_MIN(ms_object_field(objects, table, objects.layout->object_size), HANDLERS_SIZE_MAX);
    ms_autofree uint8_t *bytes = ms_alloc(size);
    if (!ms_peek(objects.reader, table + objects.layout->bytes_data, bytes, size))
        return 0;
    for (size_t at = 0; at < size;) {
        uint64_t numbers[4] = {0};
        for (size_t i = 0; i < MS_COUNT(numbers) && at < size; i += !(bytes[at++] & 64))
            numbers[i] = numbers[i] << 6 | (bytes[at] & 63);
        if ((uint64_t)offset / CODE_UNIT - numbers[0] < numbers[1])
            return numbers[3] >> 1;
    }
    return 0;
}

uint64_t ms_frame_guarded_slots(struct ms_objects objects, uint64_t frame, int64_t offset)
{
    uint64_t code = ms_frame_code(objects, frame);
    uint64_t depth = ms_has(objects.layout->frame_blocks) ? depth_by_blocks(objects, frame)
                                                          : depth_by_table(objects, code, offset);
    return local_count(objects, code) + (depth <= stack_size(objects, code) ? depth : 0);
}

static bool is_in_cell(struct ms_objects objects, uint64_t code, uint64_t number)
{
    const struct ms_layout *layout = objects.layout;
    uint8_t kind = 0;
    if (!ms_has(layout->code_local_kinds))
        return number >= name_count(objects, code, layout->code_local_names);
    ms_peek(objects.reader,
            ms_object_field(objects, code, layout->code_local_kinds) + layout->bytes_data + number,
            &kind, 1);
    return kind & KEPT_IN_CELL;
}

void ms_frame_variables(struct ms_object_reader *object_reader, uint64_t frame, ms_dict_items *ret)
{
    struct ms_objects objects = object_reader->objects;
    uint64_t code = ms_frame_code(objects, frame);
    ret->count = 0;
    for (uint64_t number = 0, count = local_count(objects, code); number < count; number++) {
        uint64_t value = ms_frame_slot(objects, frame, number);
        if (value && is_in_cell(objects, code, number) &&
            ms_kind_of(object_reader, value) == MS_KIND_CELL)
            value = ms_object_slot(objects, value, 0);
        if (value)
            ms_vec_push(ret, (struct ms_dict_item){ms_local_name(objects, code, number), value});
    }
}

uint64_t ms_frame_variable(struct ms_object_reader *object_reader, uint64_t frame, const char *name)
{
    ms_dict_items variables = {0};
    ms_frame_variables(object_reader, frame, &variables);
    return ms_items_take(object_reader->objects, &variables, name);
}

/* A code's free variables are its last, in the order of the closure. */
uint64_t ms_closure_variable(struct ms_object_reader *object_reader, uint64_t function,
                             const char *name)
{
    struct ms_objects objects = object_reader->objects;
    uint64_t code = ms_object_field(objects, function, objects.layout->function_code);
    uint64_t closure = ms_object_field(objects, function, objects.layout->function_closure);
    uint64_t count = name_count(objects, function, objects.layout->function_closure);
    uint64_t first = local_count(objects, code) - count;
    for (uint64_t i = 0; i < count; i++) {
        if (ms_str_equals(objects, ms_local_name(objects, code, first + i), name))
            return ms_object_slot(objects, ms_tuple_item(objects, closure, i), 0);
    }
    return 0;
}

bool ms_frame_uses_name(struct ms_objects objects, uint64_t frame, const char *name)
{
    uint64_t code = ms_frame_code(objects, frame);
    uint64_t names = ms_object_field(objects, code, objects.layout->code_names);
    for (uint64_t i = name_count(objects, code, objects.layout->code_names); i-- > 0;) {
        if (ms_str_equals(objects, ms_tuple_item(objects, names, i), name))
            return true;
    }
    return false;
}

/* Names are interned, so the same name is the same object. */
void ms_frame_used_globals(struct ms_objects objects, uint64_t frame, ms_object_list *ret)
{
    uint64_t code = ms_frame_code(objects, frame);
    uint64_t names = ms_object_field(objects, code, objects.layout->code_names);
    struct ms_map used = {0};
    ms_dict_items globals = {0};
    for (uint64_t i = name_count(objects, code, objects.layout->code_names); i-- > 0;)
        ms_map_put(&used, ms_tuple_item(objects, names, i));
    ms_dict_read(objects, ms_object_field(objects, frame, objects.layout->frame_globals), SLOTS_MAX,
                 &globals);
    ms_vec_each(global, &globals) {
        if (ms_map_find(&used, global->key))
            ms_vec_push(ret, global->value);
    }
    ms_vec_free(&globals);
    ms_map_free(&used);
}
