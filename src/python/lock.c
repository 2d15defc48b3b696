#include "memspy/python/lock.h"

#include "memspy/python/frame.h"
#include "memspy/target/arch.h"

#define SEMAPHORE_SIZE 32
#define FIELDS_SEARCHED 32
#define STACK_WORDS_SEARCHED 256
#define IMPORT_LOCKER_CODE_SIZE 256

struct search {
    struct ms_object_reader *object_reader;
    uint64_t word;  /* a semaphore, or the byte that a thread is parked on */
    bool is_parked; /* @word is such a byte */
};

/*
 * Returns the address of the PyMutex byte that @sleeper is parked on, or 0. From 3.13 a thread
 * waits on a semaphore on its own stack, which lies between that address and the links of a list.
 */
static uint64_t parked_on(struct ms_objects objects, struct ms_blocked_thread sleeper)
{
    uint64_t node = sleeper.futex + SEMAPHORE_SIZE;
    bool is_listed = ms_range_holds(sleeper.native_stack, sleeper.futex) &&
                     ms_object_field(objects, ms_object_word(objects, node), 8) == node;
    return is_listed ? ms_object_word(objects, sleeper.futex - sizeof(uint64_t)) : 0;
}

/*
 * Whether @object is the lock being waited for. The lock is inside its object, or the object points
 * at it. The owner, if recorded, is the next field.
 */
static bool find_in(struct search search, uint64_t object, struct ms_lock *ret)
{
    struct ms_objects objects = search.object_reader->objects;
    if (ms_kind_of(search.object_reader, object) == MS_KIND_BUILT_IN)
        object = ms_object_slot(objects, object, 1);
    const struct ms_type *type = ms_object_reader_type_of(search.object_reader, object);
    if (!type || type->kind < MS_KIND_LOCK || type->kind > MS_KIND_PROCESS_LOCK ||
        !ms_object_is_alive(objects, object))
        return false;
    uint64_t end = object + MS_MIN(type->kind_base->size, FIELDS_SEARCHED * sizeof(uint64_t));
    for (uint64_t field = object + objects.layout->object_size; field < end;
         field += sizeof(uint64_t)) {
        if (ms_object_word(objects, field) != search.word &&
            !(search.is_parked && search.word - field < sizeof(uint64_t)))
            continue;
        bool has_owner = type->kind == MS_KIND_RLOCK || type->kind == MS_KIND_BUFFERED_FILE;
        *ret = (struct ms_lock){
            .kind = MS_LOCK_OBJECT,
            .address = object,
            .owner = has_owner ? ms_object_word(objects, field + sizeof(uint64_t)) : 0};
        return true;
    }
    return false;
}

/*
 * Searches for the lock object. It is on the innermost frame's value stack if Python made the call,
 * and on the C stack if C did.
 */
static bool find_object(struct search search, struct ms_blocked_thread sleeper, struct ms_lock *ret)
{
    struct ms_objects objects = search.object_reader->objects;
    uint64_t frame = sleeper.places->count ? ms_vec_last(sleeper.places)->frame : 0;
    if (search.is_parked && find_in(search, search.word - objects.layout->object_size, ret))
        return true;
    for (uint64_t slot = frame ? ms_frame_slot_count(objects, frame) : 0; slot-- > 0;) {
        if (find_in(search, ms_frame_slot(objects, frame, slot), ret))
            return true;
    }
    for (uint64_t i = 0; i < STACK_WORDS_SEARCHED; i++) {
        uint64_t address = sleeper.native_stack.start + i * sizeof(uint64_t);
        if (address < sleeper.native_stack.end &&
            find_in(search, ms_object_word(objects, address), ret))
            return true;
    }
    return false;
}

static bool is_pthread(const struct ms_states *states, uint64_t word)
{
    ms_vec_each(state, &states->known) {
        if (word && state->pthread == word)
            return true;
    }
    return false;
}

/*
 * Up to 3.11 the import lock and its owner are static variables without symbols. They are found by
 * decoding the loads in _PyImport_AcquireLock.
 */
static bool find_static_import_lock(struct search search, const struct ms_runtime *runtime,
                                    const struct ms_states *states, struct ms_lock *ret)
{
    struct ms_objects objects = search.object_reader->objects;
    uint8_t code[IMPORT_LOCKER_CODE_SIZE];
    if (!runtime->import_locker ||
        !ms_peek(objects.reader, runtime->import_locker, code, sizeof(code)))
        return false;
    uint64_t loaded[IMPORT_LOCKER_CODE_SIZE];
    size_t count = ms_arch_loaded_variables(code, sizeof(code), runtime->import_locker, loaded);
    bool is_found = false;
    for (size_t i = 0; i < count; i++) {
        loaded[i] = ms_object_word(objects, loaded[i]);
        is_found |= loaded[i] == search.word;
    }
    if (!is_found)
        return false;
    /* Finding the owner scans every thread, so it is done only once the lock has matched. */
    *ret = (struct ms_lock){.kind = MS_LOCK_IMPORT, .address = search.word};
    for (size_t i = 0; i < count && !ret->owner; i++)
        ret->owner = is_pthread(states, loaded[i]) ? loaded[i] : 0;
    return true;
}

static bool find_import_lock(struct search search, const struct ms_runtime *runtime,
                             const struct ms_states *states, struct ms_lock *ret)
{
    struct ms_objects objects = search.object_reader->objects;
    if (!ms_has(objects.layout->interpreter_import_lock))
        return find_static_import_lock(search, runtime, states, ret);
    ms_vec_each(interpreter, &states->interpreters) {
        uint64_t lock = interpreter->address + objects.layout->interpreter_import_lock;
        if (search.word == (search.is_parked ? lock : ms_object_word(objects, lock))) {
            *ret = (struct ms_lock){.kind = MS_LOCK_IMPORT,
                                    .address = search.word,
                                    .owner = ms_object_word(objects, lock + sizeof(uint64_t))};
            return true;
        }
    }
    return false;
}

struct ms_lock ms_lock_find(struct ms_object_reader *object_reader,
                            const struct ms_runtime *runtime, const struct ms_states *states,
                            struct ms_blocked_thread sleeper)
{
    uint64_t byte = parked_on(object_reader->objects, sleeper);
    struct search search = {
        .object_reader = object_reader, .word = byte ?: sleeper.futex, .is_parked = byte != 0};
    struct ms_lock lock = {.kind = byte ? MS_LOCK_INNER : MS_LOCK_UNKNOWN, .address = byte};
    if (search.word && !find_import_lock(search, runtime, states, &lock))
        find_object(search, sleeper, &lock);
    return lock;
}
