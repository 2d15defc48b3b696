#include "memspy/python/coroutine.h"

#include <inttypes.h>

#define CHAIN_LENGTH_MAX 10000
#define WRAPPER_ATTRIBUTES_MAX 64
#define CODE_UNIT 2
/* This opcode exists up to 3.10. */
#define OPCODE_YIELD_FROM 72
/* In 3.11 and 3.12, the least argument of a RESUME that follows `yield from` or `await`. */
#define RESUMES_DELEGATION 2

static enum ms_coroutine_state find_frame(struct ms_objects objects, uint64_t coroutine,
                                          uint64_t *frame)
{
    const struct ms_layout *layout = objects.layout;
    if (ms_has(layout->generator_state)) {
        int8_t state = (int8_t)ms_object_field(objects, coroutine, layout->generator_state);
        *frame = coroutine + layout->generator_frame;
        return state == layout->generator_created     ? MS_COROUTINE_NEW
               : state == layout->generator_executing ? MS_COROUTINE_RUNNING
               : state < layout->generator_executing  ? MS_COROUTINE_SUSPENDED
                                                      : MS_COROUTINE_OVER;
    }
    *frame = ms_object_field(objects, coroutine, layout->generator_frame_object);
    if (!*frame)
        return MS_COROUTINE_OVER;
    if (ms_has(layout->frame_stack_pointer)
            ? !ms_object_field(objects, *frame, layout->frame_stack_pointer)
            : (int32_t)ms_object_field(objects, *frame, layout->frame_stack_depth) < 0)
        return MS_COROUTINE_RUNNING;
    return (int32_t)ms_object_field(objects, *frame, layout->frame_position) < 0
               ? MS_COROUTINE_NEW
               : MS_COROUTINE_SUSPENDED;
}

/*
 * Whether @generator is at `yield from` or `await`. At a plain `yield`, anything may be on its
 * stack.
 */
static bool delegates(struct ms_objects objects, uint64_t generator, const struct ms_place *place)
{
    const struct ms_layout *layout = objects.layout;
    uint8_t next[CODE_UNIT] = {0};
    if (ms_has(layout->generator_delegating))
        return (int8_t)ms_object_field(objects, generator, layout->generator_state) >=
               layout->generator_delegating;
    if (ms_has(layout->frame_instruction))
        return ms_peek(objects.reader, (uint64_t)place->position + CODE_UNIT, next, sizeof(next)) &&
               next[1] >= RESUMES_DELEGATION;
    uint64_t bytecode = ms_object_field(objects, ms_frame_code(objects, place->frame),
                                        layout->code_bytecode_object);
    return ms_peek(objects.reader, bytecode + layout->bytes_data + place->offset + CODE_UNIT, next,
                   sizeof(next)) &&
           next[0] == OPCODE_YIELD_FROM;
}

/* Returns the awaited object at the top of the value stack. From 3.15 an empty slot is above it. */
static uint64_t awaited_by_frame(struct ms_objects objects, uint64_t frame)
{
    uint64_t count = ms_frame_recorded_slots(objects, frame);
    uint64_t locals = ms_frame_local_count(objects, frame);
    uint64_t top = count > locals ? ms_frame_slot(objects, frame, count - 1) : 0;
    return top || count < locals + 2 ? top : ms_frame_slot(objects, frame, count - 2);
}

static int add_frame(struct ms_frame_reader *reader, uint64_t frame, ms_places *places,
                     struct ms_error *err)
{
    struct ms_objects objects = reader->object_reader->objects;
    ms_python_stack_clear(&reader->stack);
    if (ms_python_stack_add_frame(&reader->stack, objects, frame, err) < 0 ||
        ms_python_stack_identify(&reader->stack, reader->codes, objects, err) < 0 ||
        ms_python_stack_finish(&reader->stack, reader->codes, objects, err) < 0)
        return -1;
    if (!reader->stack.frames.count)
        return ms_fail(err, MS_ERR_TORN, "no coroutine's frame at 0x%" PRIx64, frame);
    ms_places_add_stack(places, &reader->stack);
    return 0;
}

/*
 * Appends a Cython coroutine, which has no line, and returns what it awaits. Its qualified name and
 * its module's name are the two fields before its code.
 */
static uint64_t add_compiled(struct ms_object_reader *object_reader, uint64_t coroutine,
                             ms_places *places)
{
    struct ms_objects objects = object_reader->objects;
    const struct ms_type *type = ms_object_reader_type_of(object_reader, coroutine);
    int64_t code_offset = ms_member_offset(type, "cr_code") ?: ms_member_offset(type, "gi_code");
    uint64_t code = code_offset ? ms_object_field(objects, coroutine, code_offset) : 0;
    char *name = ms_str_text(objects, ms_object_field(objects, coroutine, code_offset - 16));
    char *file = ms_str_text(objects, ms_object_field(objects, code, objects.layout->code_file))
                     ?: ms_str_text(objects, ms_object_field(objects, coroutine, code_offset - 8));
    ms_vec_push(places, (struct ms_place){ms_function_create(name ?: ms_strdup("?"),
                                                             file ?: ms_strdup("<cython>"))});
    return ms_object_field(objects, coroutine,
                           ms_member_offset(type, "cr_await")
                               ?: ms_member_offset(type, "gi_yieldfrom"));
}

static bool is_coroutine(struct ms_object_reader *object_reader, uint64_t object)
{
    enum ms_kind kind = ms_kind_of(object_reader, object);
    return kind >= MS_KIND_GENERATOR && kind <= MS_KIND_AWAIT_WRAPPER;
}

uint64_t ms_coroutine_unwrap(struct ms_object_reader *object_reader, uint64_t object)
{
    if (is_coroutine(object_reader, object))
        return object;
    ms_dict_items attributes = {0};
    ms_instance_read(object_reader->objects, object, WRAPPER_ATTRIBUTES_MAX, &attributes);
    for (const struct ms_type *type = ms_object_reader_type_of(object_reader, object); type;
         type = type->base) {
        ms_vec_each(member, &type->members)
            ms_vec_push(&attributes,
                        (struct ms_dict_item){
                            0, ms_object_field(object_reader->objects, object, member->offset)});
    }
    uint64_t found = 0;
    size_t count = 0;
    ms_vec_each(attribute, &attributes) {
        if (attribute->value != found && is_coroutine(object_reader, attribute->value)) {
            found = attribute->value;
            count++;
        }
    }
    ms_vec_free(&attributes);
    return count == 1 ? found : 0;
}

int ms_coroutine_read(struct ms_frame_reader *reader, uint64_t coroutine, ms_places *places,
                      enum ms_coroutine_state *ret, struct ms_error *err)
{
    struct ms_objects objects = reader->object_reader->objects;
    size_t first = places->count;
    *ret = MS_COROUTINE_OVER;
    for (size_t steps = 0; coroutine; steps++) {
        if (steps == CHAIN_LENGTH_MAX)
            return ms_fail(err, MS_ERR_TORN, "its chain of awaits does not end");
        enum ms_kind kind = ms_kind_of(reader->object_reader, coroutine);
        if (kind == MS_KIND_AWAIT_WRAPPER) {
            coroutine = ms_object_slot(objects, coroutine, 0);
            continue;
        }
        if (kind == MS_KIND_COMPILED_COROUTINE) {
            *ret = MS_COROUTINE_SUSPENDED;
            coroutine = add_compiled(reader->object_reader, coroutine, places);
            continue;
        }
        if (kind != MS_KIND_COROUTINE && kind != MS_KIND_GENERATOR &&
            kind != MS_KIND_ASYNC_GENERATOR)
            break;
        uint64_t frame;
        enum ms_coroutine_state state = find_frame(objects, coroutine, &frame);
        if (places->count == first || state == MS_COROUTINE_RUNNING)
            *ret = state;
        if (state == MS_COROUTINE_OVER)
            break;
        if (add_frame(reader, frame, places, err) < 0)
            return -1;
        coroutine =
            state == MS_COROUTINE_SUSPENDED && delegates(objects, coroutine, ms_vec_last(places))
                ? awaited_by_frame(objects, frame)
                : 0;
    }
    return 0;
}
