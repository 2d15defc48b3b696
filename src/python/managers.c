#include "memspy/python/managers.h"

#include <string.h>

#include "memspy/base/text.h"

#define MANAGERS_MAX 256
#define DESCRIPTOR_NAME 1

static bool is_exit_function(struct ms_object_reader *object_reader, uint64_t function)
{
    struct ms_objects objects = object_reader->objects;
    ms_autofree char *name =
        ms_kind_of(object_reader, function) == MS_KIND_FUNCTION
            ? ms_str_text(objects,
                          ms_object_field(objects, function, objects.layout->function_name))
            : NULL;
    return name && ms_ends_with(name, "__exit__");
}

static bool is_c_method(struct ms_object_reader *object_reader, uint64_t value, const char *name)
{
    struct ms_objects objects = object_reader->objects;
    enum ms_kind kind = ms_kind_of(object_reader, value);
    if (kind == MS_KIND_METHOD_DESCRIPTOR)
        return ms_str_equals(objects, ms_object_slot(objects, value, DESCRIPTOR_NAME), name);
    ms_autofree char *own = kind == MS_KIND_BUILT_IN ? ms_built_in_name(objects, value) : NULL;
    return own && strcmp(own, name) == 0;
}

bool ms_frame_may_call(struct ms_object_reader *object_reader, uint64_t frame, const char *name)
{
    uint64_t end = ms_frame_slot_count(object_reader->objects, frame);
    for (uint64_t slot = ms_frame_local_count(object_reader->objects, frame); slot < end; slot++) {
        if (is_c_method(object_reader, ms_frame_slot(object_reader->objects, frame, slot), name))
            return true;
    }
    return false;
}

/*
 * Appends the manager if @value is an __exit__. A `with` block keeps that on the stack: bound, or
 * from 3.14 unbound with its manager in the @next slot.
 */
static void add_manager(struct ms_object_reader *object_reader, uint64_t value, uint64_t next,
                        ms_object_list *ret)
{
    enum ms_kind kind = ms_kind_of(object_reader, value);
    uint64_t function =
        kind == MS_KIND_METHOD ? ms_object_slot(object_reader->objects, value, 0) : value;
    uint64_t manager = kind == MS_KIND_METHOD || kind == MS_KIND_BUILT_IN
                           ? ms_object_slot(object_reader->objects, value, 1)
                           : next;
    if (manager && (is_c_method(object_reader, function, "__exit__") ||
                    is_exit_function(object_reader, function)))
        ms_vec_push(ret, manager);
}

static void add_own(struct ms_object_reader *object_reader, const struct ms_place *place,
                    ms_object_list *ret)
{
    uint64_t end = ms_frame_guarded_slots(object_reader->objects, place->frame, place->offset);
    for (uint64_t slot = ms_frame_local_count(object_reader->objects, place->frame); slot < end;
         slot++)
        add_manager(object_reader, ms_frame_slot(object_reader->objects, place->frame, slot),
                    ms_frame_slot(object_reader->objects, place->frame, slot + 1), ret);
}

static void add_stacked(struct ms_object_reader *object_reader, uint64_t stack, ms_object_list *ret)
{
    ms_object_list pairs = {0};
    ms_container_read(object_reader, ms_attribute(object_reader, stack, "_exit_callbacks"),
                      MANAGERS_MAX, &pairs);
    ms_vec_each(pair, &pairs)
        add_manager(object_reader, ms_tuple_item(object_reader->objects, *pair, 1), 0, ret);
    ms_vec_free(&pairs);
}

static void add_generated(struct ms_frame_reader *reader, uint64_t manager, ms_object_list *ret)
{
    ms_places inner = {0};
    enum ms_coroutine_state state;
    struct ms_error ignored;
    ms_coroutine_read(reader, ms_attribute(reader->object_reader, manager, "gen"), &inner, &state,
                      &ignored);
    ms_vec_each(each, &inner) {
        if (each->frame && state == MS_COROUTINE_SUSPENDED)
            add_own(reader->object_reader, each, ret);
    }
    ms_places_free(&inner);
}

void ms_managers_read(struct ms_frame_reader *reader, const struct ms_place *place,
                      ms_object_list *ret)
{
    size_t first = ret->count;
    add_own(reader->object_reader, place, ret);
    for (size_t i = first; i < ret->count && i - first < MANAGERS_MAX; i++) {
        if (ms_is_instance(reader->object_reader, ret->items[i],
                           "contextlib._GeneratorContextManager"))
            add_generated(reader, ret->items[i], ret);
        else if (ms_is_instance(reader->object_reader, ret->items[i], "contextlib.ExitStack"))
            add_stacked(reader->object_reader, ret->items[i], ret);
    }
}
