#include "memspy/python/managers.h"

#include <string.h>

#include "memspy/base/text.h"

#define MANAGERS_MAX 256
#define DESCRIPTOR_NAME 1

static bool is_exit_function(struct ms_lens *lens, uint64_t function)
{
    struct ms_objects objects = lens->objects;
    ms_autofree char *name =
        ms_kind_of(lens, function) == MS_KIND_FUNCTION
            ? ms_str_text(objects,
                          ms_object_field(objects, function, objects.layout->function_name))
            : NULL;
    return name && ms_ends_with(name, "__exit__");
}

/* A block keeps __exit__ on the stack: bound, or from 3.14 with its manager in the next slot. */
static uint64_t manager_at(struct ms_lens *lens, uint64_t frame, uint64_t slot)
{
    struct ms_objects objects = lens->objects;
    uint64_t value = ms_frame_slot(objects, frame, slot);
    uint64_t next = ms_frame_slot(objects, frame, slot + 1);
    char name[sizeof("__exit__")];
    switch (ms_kind_of(lens, value)) {
    case MS_KIND_BUILT_IN:
        return ms_peek(objects.reader, ms_object_word(objects, ms_object_slot(objects, value, 0)),
                       name, sizeof(name)) &&
                       memcmp(name, "__exit__", sizeof(name)) == 0
                   ? ms_object_slot(objects, value, 1)
                   : 0;
    case MS_KIND_METHOD:
        return is_exit_function(lens, ms_object_slot(objects, value, 0))
                   ? ms_object_slot(objects, value, 1)
                   : 0;
    case MS_KIND_METHOD_DESCRIPTOR:
        return ms_str_equals(objects, ms_object_slot(objects, value, DESCRIPTOR_NAME), "__exit__")
                   ? next
                   : 0;
    default:
        return is_exit_function(lens, value) ? next : 0;
    }
}

static void add_own(struct ms_lens *lens, const struct ms_place *place, ms_object_list *ret)
{
    uint64_t end = ms_frame_guarded_slots(lens->objects, place->frame, place->offset);
    for (uint64_t slot = ms_frame_local_count(lens->objects, place->frame); slot < end; slot++) {
        uint64_t manager = manager_at(lens, place->frame, slot);
        if (manager)
            ms_vec_push(ret, manager);
    }
}

void ms_managers_read(struct ms_frame_reader *reader, const struct ms_place *place,
                      ms_object_list *ret)
{
    size_t first = ret->count;
    add_own(reader->lens, place, ret);
    for (size_t i = first; i < ret->count && i - first < MANAGERS_MAX; i++) {
        if (!ms_is_instance(reader->lens, ret->items[i], "contextlib._GeneratorContextManager"))
            continue;
        ms_places inner = {0};
        enum ms_coroutine_state state;
        struct ms_error ignored;
        ms_coroutine_read(reader, ms_attribute(reader->lens, ret->items[i], "gen"), &inner, &state,
                          &ignored);
        ms_vec_each(each, &inner) {
            if (each->frame && state == MS_COROUTINE_SUSPENDED)
                add_own(reader->lens, each, ret);
        }
        ms_places_free(&inner);
    }
}
