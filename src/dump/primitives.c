#include "memspy/dump/primitives.h"

#include <string.h>

#define CONDITION "threading.Condition"

/* The methods that wait on a condition, directly or through each other. */
static const struct method {
    const char *type;
    const char *name;
    enum ms_wait_kind kind;
} methods[] = {
    {.type = CONDITION, .name = "wait", .kind = MS_WAIT_CONDITION},
    {.type = CONDITION, .name = "wait_for", .kind = MS_WAIT_CONDITION},
    {.type = "threading.Event", .name = "wait", .kind = MS_WAIT_EVENT},
    {.type = "threading.Semaphore", .name = "acquire", .kind = MS_WAIT_SEMAPHORE},
    {.type = "threading.Barrier", .name = "_wait", .kind = MS_WAIT_BARRIER},
    {.type = "threading.Barrier", .name = "_enter", .kind = MS_WAIT_BARRIER},
    {.type = "queue.Queue", .name = "get", .kind = MS_WAIT_QUEUE_ITEM},
    {.type = "queue.Queue", .name = "put", .kind = MS_WAIT_QUEUE_ROOM},
    {.type = "queue.Queue", .name = "join", .kind = MS_WAIT_QUEUE_DONE},
    {.type = "concurrent.futures._base.Future", .name = "result", .kind = MS_WAIT_FUTURE},
    {.type = "concurrent.futures._base.Future", .name = "exception", .kind = MS_WAIT_FUTURE},
};

static bool is_in_threading(const struct ms_place *place, const char *name)
{
    return ms_place_is(place, name, "/threading.py");
}

static uint64_t self_of(struct ms_object_reader *object_reader, const struct ms_place *place)
{
    return ms_frame_variable(object_reader, place->frame, "self");
}

/* Describes a Condition's wait by the outermost of the known methods that led straight to it. */
static void describe_condition(struct ms_object_reader *object_reader, const ms_places *places,
                               struct ms_wait *wait)
{
    for (size_t i = places->count; i-- > 0;) {
        const struct ms_place *place = &places->items[i];
        uint64_t self = self_of(object_reader, place);
        const struct method *method = methods;
        while (method < methods + MS_COUNT(methods) &&
               !(ms_place_is(place, method->name, "") &&
                 ms_is_instance(object_reader, self, method->type)))
            method++;
        if (method == methods + MS_COUNT(methods))
            return;
        wait->kind = method->kind;
        wait->address = self;
    }
}

static uint64_t ident_in(struct ms_object_reader *object_reader, uint64_t object,
                         const char *attribute)
{
    uint64_t ident;
    return ms_int_read(object_reader->objects, ms_attribute(object_reader, object, attribute),
                       &ident)
               ? ident
               : 0;
}

static enum ms_wait_kind kind_of_lock(struct ms_object_reader *object_reader, struct ms_lock lock)
{
    if (lock.kind != MS_LOCK_OBJECT)
        return lock.kind == MS_LOCK_IMPORT ? MS_WAIT_IMPORT : MS_WAIT_INNER_LOCK;
    switch (ms_kind_of(object_reader, lock.address)) {
    case MS_KIND_RLOCK:
        return MS_WAIT_RLOCK;
    case MS_KIND_BUFFERED_FILE:
        return MS_WAIT_BUFFERED_FILE;
    case MS_KIND_SIMPLE_QUEUE:
        return MS_WAIT_QUEUE_ITEM;
    case MS_KIND_PROCESS_LOCK:
        return MS_WAIT_PROCESS_LOCK;
    default:
        return MS_WAIT_LOCK;
    }
}

uint64_t ms_primitive_describe(struct ms_object_reader *object_reader, struct ms_lock lock,
                               const ms_places *places, struct ms_wait *wait)
{
    if (lock.kind == MS_LOCK_UNKNOWN)
        return 0;
    wait->kind = kind_of_lock(object_reader, lock);
    wait->address = lock.address;
    if (!places->count || (wait->kind != MS_WAIT_LOCK && wait->kind != MS_WAIT_INNER_LOCK))
        return lock.owner;

    const struct ms_place *innermost = ms_vec_last(places);
    uint64_t self = self_of(object_reader, innermost);
    const struct ms_type *type = ms_object_reader_type_of(object_reader, self);
    if (is_in_threading(innermost, "wait") &&
        ms_frame_variable(object_reader, innermost->frame, "waiter") == lock.address) {
        describe_condition(object_reader, places, wait);
    } else if (is_in_threading(innermost, "_shutdown")) {
        *wait = (struct ms_wait){.kind = MS_WAIT_SHUTDOWN};
    } else if (is_in_threading(innermost, "_wait_for_tstate_lock") ||
               is_in_threading(innermost, "join")) {
        *wait = (struct ms_wait){.kind = MS_WAIT_JOIN, .address = self};
        return ident_in(object_reader, self, "_ident");
    } else if (type && strcmp(type->short_name, "_ModuleLock") == 0 &&
               ms_attribute(object_reader, self, "wakeup") == lock.address) {
        *wait = (struct ms_wait){.kind = MS_WAIT_IMPORT,
                                 .address = self,
                                 .module = ms_str_text(object_reader->objects,
                                                       ms_attribute(object_reader, self, "name"))};
        return ident_in(object_reader, self, "owner");
    }
    return 0;
}

void ms_primitives_entered(struct ms_frame_reader *reader, const ms_places *places,
                           ms_object_list *ret)
{
    struct ms_object_reader *object_reader = reader->object_reader;
    ms_object_list managers = {0};
    uint64_t released = 0;
    ms_vec_each(place, places) {
        ms_managers_read(reader, place, &managers);
        /* A condition releases its lock while it waits. */
        if (is_in_threading(place, "wait") &&
            ms_is_instance(object_reader, self_of(object_reader, place), CONDITION))
            released = ms_attribute(object_reader, self_of(object_reader, place), "_lock");
    }
    ms_vec_each(manager, &managers) {
        uint64_t lock = ms_is_instance(object_reader, *manager, CONDITION)
                            ? ms_attribute(object_reader, *manager, "_lock")
                            : *manager;
        if (lock != released && ms_kind_of(object_reader, lock) == MS_KIND_LOCK)
            ms_vec_push(ret, lock);
    }
    ms_vec_free(&managers);
}

bool ms_may_call_acquire(struct ms_object_reader *object_reader, const ms_places *places)
{
    return places->count && ms_frame_may_call(object_reader, ms_vec_last(places)->frame, "acquire");
}
