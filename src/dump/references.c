#include "memspy/dump/references.h"

#include "memspy/python/frame.h"

/* Enough steps for self.process.stdout.buffer.raw, from a method's closure. */
#define STEPS_MAX 7
/* The most objects to visit for one thread, and the most items of one container. */
#define OBJECTS_MAX 20000
#define ITEMS_MAX 256

struct search {
    struct ms_object_reader *object_reader;
    ms_object_list found;
    struct ms_map seen;
};

static void add(struct search *search, uint64_t object)
{
    if (object && search->found.count < OBJECTS_MAX && !ms_map_put(&search->seen, object)->number++)
        ms_vec_push(&search->found, object);
}

static void add_all(struct search *search, ms_object_list *objects)
{
    ms_vec_each(object, objects)
        add(search, *object);
    ms_vec_free(objects);
}

static bool is_iterator(struct ms_object_reader *object_reader, uint64_t object)
{
    const struct ms_type *type = ms_object_reader_type_of(object_reader, object);
    return type && ms_object_is_alive(object_reader->objects, object) &&
           (strcmp(type->name, "callable_iterator") == 0 ||
            ms_class_attribute(object_reader, type, "__next__"));
}

/*
 * A running frame does not record the depth of its value stack, and a stale slot may point at
 * memory that any newer object has taken. So from the slots in doubt only an iterator counts, which
 * a `for` keeps there. A number on the stack is an argument, as of sleep(3), and no descriptor.
 */
static void add_frame(struct search *search, const struct ms_place *place)
{
    struct ms_object_reader *object_reader = search->object_reader;
    struct ms_objects objects = object_reader->objects;
    uint64_t frame = place->frame;
    uint64_t variables = ms_frame_local_count(objects, frame);
    uint64_t in_use = MS_MAX(ms_frame_recorded_slots(objects, frame),
                             ms_frame_guarded_slots(objects, frame, place->offset));
    ms_object_list values = {0};
    for (uint64_t slot = ms_frame_slot_count(objects, frame); slot-- > 0;) {
        uint64_t value = ms_frame_slot(objects, frame, slot);
        if (slot < variables || (slot < in_use ? ms_kind_of(object_reader, value) != MS_KIND_INT
                                               : is_iterator(object_reader, value)))
            ms_vec_push(&values, value);
    }
    ms_frame_used_globals(objects, frame, &values);
    add_all(search, &values);
}

static void add_attributes(struct search *search, uint64_t object, const struct ms_type *type)
{
    struct ms_objects objects = search->object_reader->objects;
    ms_dict_items attributes = {0};
    for (const struct ms_type *base = type; base; base = base->base) {
        ms_vec_each(member, &base->members)
            add(search, ms_object_field(objects, object, member->offset));
    }
    ms_instance_read(objects, object, ITEMS_MAX, &attributes);
    ms_vec_each(attribute, &attributes)
        add(search, attribute->value);
    ms_vec_free(&attributes);
}

/* Modules, classes and the globals of functions lead to the whole program, and are not followed. */
static void add_referents(struct search *search, uint64_t object)
{
    struct ms_object_reader *object_reader = search->object_reader;
    struct ms_objects objects = object_reader->objects;
    const struct ms_type *type = ms_object_reader_type_of(object_reader, object);
    ms_object_list items = {0};
    ms_dict_items pairs = {0};
    switch (type ? type->kind : MS_KIND_NO_OBJECT) {
    case MS_KIND_TUPLE ... MS_KIND_FROZENSET:
        ms_container_read(object_reader, object, ITEMS_MAX, &items);
        add_all(search, &items);
        break;
    case MS_KIND_DICT ... MS_KIND_DEFAULT_DICT:
        ms_mapping_read(object_reader, object, ITEMS_MAX, &pairs);
        ms_vec_each(pair, &pairs)
            add(search, pair->value);
        ms_vec_free(&pairs);
        break;
    case MS_KIND_CELL:
        add(search, ms_object_slot(objects, object, 0));
        break;
    case MS_KIND_METHOD:
    case MS_KIND_BUILT_IN:
        add(search, ms_object_slot(objects, object, 1));
        break;
    case MS_KIND_FUNCTION:
        add(search, ms_object_field(objects, object, objects.layout->function_closure));
        break;
    case MS_KIND_OTHER:
        /* iter(file.readline, b"") */
        if (strcmp(type->name, "callable_iterator") == 0)
            add(search, ms_object_slot(objects, object, 0));
        add_attributes(search, object, type);
        break;
    case MS_KIND_PARTIAL:
    case MS_KIND_BUFFERED_FILE:
        add_attributes(search, object, type);
        break;
    default:
        break;
    }
}

uint64_t ms_references_find(struct ms_object_reader *object_reader, const ms_places *places,
                            struct ms_reference_test test)
{
    struct search search = {.object_reader = object_reader};
    uint64_t match = 0;
    for (size_t i = places->count; i-- > 0;)
        add_frame(&search, &places->items[i]);
    size_t next = 0;
    for (int steps = 0; steps <= STEPS_MAX && !match; steps++) {
        for (size_t end = search.found.count; next < end && !match; next++) {
            uint64_t object = search.found.items[next];
            if (test.matches(object_reader, object, test.wanted))
                match = object;
            else if (steps < STEPS_MAX)
                add_referents(&search, object);
        }
    }
    ms_vec_free(&search.found);
    ms_map_free(&search.seen);
    return match;
}

static bool is_object(struct ms_object_reader *object_reader, uint64_t object, uint64_t wanted)
{
    (void)object_reader;
    return object == wanted;
}

bool ms_refers_to_object(struct ms_object_reader *object_reader, const ms_places *places,
                         uint64_t object)
{
    return ms_references_find(object_reader, places, (struct ms_reference_test){is_object, object});
}

static bool is_plain(struct ms_object_reader *object_reader, uint64_t object)
{
    struct ms_objects objects = object_reader->objects;
    enum ms_kind kind = ms_kind_of(object_reader, object);
    /* A function of a module, unlike a method, has that module as its self. */
    if (kind == MS_KIND_BUILT_IN)
        return ms_kind_of(object_reader, ms_object_slot(objects, object, 1)) == MS_KIND_MODULE;
    if (kind == MS_KIND_MODULE) {
        uint64_t globals = ms_object_slot(objects, object, 0);
        return ms_dict_get(objects, globals, "__name__") &&
               !ms_dict_get(objects, globals, "__file__") &&
               !ms_dict_get(objects, globals, "__path__");
    }
    return (kind >= MS_KIND_NONE && kind <= MS_KIND_BYTEARRAY) ||
           ms_is_instance(object_reader, object, "threading.Event");
}

/* Timer.run is not among these, since it has yet to call its function. */
static bool only_starts_or_waits(struct ms_objects objects, const struct ms_place *place,
                                 bool is_innermost)
{
    static const char file[] = "/threading.py";
    return ms_place_is(place, "_bootstrap", file) || ms_place_is(place, "_bootstrap_inner", file) ||
           ms_place_is(place, "wait", file) ||
           (ms_place_is(place, "run", file) && !is_innermost &&
            ms_frame_uses_name(objects, place->frame, "_target"));
}

bool ms_is_self_contained(struct ms_object_reader *object_reader, const ms_places *places)
{
    ms_object_list values = {0};
    ms_dict_items variables = {0};
    bool is_contained = true;
    for (size_t i = 0; i < places->count && is_contained; i++) {
        const struct ms_place *place = &places->items[i];
        if (only_starts_or_waits(object_reader->objects, place, i + 1 == places->count))
            continue;
        values.count = 0;
        ms_frame_used_globals(object_reader->objects, place->frame, &values);
        ms_frame_variables(object_reader, place->frame, &variables);
        ms_vec_each(variable, &variables)
            ms_vec_push(&values, variable->value);
        is_contained = place->frame;
        ms_vec_each(value, &values)
            is_contained = is_contained && is_plain(object_reader, *value);
    }
    ms_vec_free(&variables);
    ms_vec_free(&values);
    return is_contained;
}

/* A FileIO and a socket both start with their descriptor. */
static bool is_descriptor(struct ms_object_reader *object_reader, uint64_t object, uint64_t fd)
{
    uint64_t number;
    if (ms_kind_of(object_reader, object) == MS_KIND_INT)
        return ms_int_read(object_reader->objects, object, &number) && number == fd;
    return (uint32_t)ms_object_slot(object_reader->objects, object, 0) == fd &&
           (ms_is_instance(object_reader, object, "_io.FileIO") ||
            ms_is_instance(object_reader, object, "_socket.socket"));
}

bool ms_refers_to_descriptor(struct ms_object_reader *object_reader, const ms_places *places,
                             int fd)
{
    return ms_references_find(object_reader, places,
                              (struct ms_reference_test){is_descriptor, (uint64_t)fd});
}
