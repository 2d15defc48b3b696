#include "memspy/python/states.h"

#include "memspy/target/musl_threads.h"

#define INTERPRETERS_MAX 4096
#define STATES_MAX (1 << 17)
/* Attempts at a thorough walk, which fails if threads come or go while it runs. */
#define WALK_ATTEMPTS 4
/* Larger than a struct pthread, and smaller than the stack that lies between two of them. */
#define PTHREAD_SIZE_MAX 4096

typedef MS_VEC(struct ms_state) state_list;
typedef MS_VEC(uint64_t) index_list;

static bool read_record(struct ms_objects objects, uint64_t address, struct ms_record *ret)
{
    const struct ms_layout *layout = objects.layout;
    struct ms_error ignored;
    int64_t last = MS_LAST_FIELD(
        layout->state_next, layout->state_interpreter, layout->state_id, layout->state_pthread,
        layout->state_tid, layout->state_entries, layout->state_frame, layout->state_cframe,
        layout->state_base_frame, layout->state_wants_gil, layout->state_attachment);
    return ms_record_read(objects.reader, address, last, ret, &ignored) == 0;
}

bool ms_state_read(struct ms_objects objects, const struct ms_state *state, struct ms_record *ret)
{
    return read_record(objects, state->address, ret) &&
           ms_record_u64(ret, objects.layout->state_interpreter) == state->interpreter &&
           ms_record_u64(ret, objects.layout->state_id) == state->id;
}

/*
 * Decodes a thread state. Until its thread starts, it has no ids or those of its creator, so
 * @pthread is left 0.
 */
static struct ms_state describe(const struct ms_layout *layout, uint64_t address,
                                const struct ms_record *record)
{
    struct ms_state state = {
        .address = address,
        .id = ms_record_u64(record, layout->state_id),
        .interpreter = ms_record_u64(record, layout->state_interpreter),
        .pthread = ms_record_u64(record, layout->state_pthread),
        .tid = ms_record_u64(record, layout->state_tid),
    };
    if ((ms_has(layout->state_entries) && !ms_record_i32(record, layout->state_entries)) ||
        (ms_has(layout->state_tid) && !state.tid))
        state.pthread = 0;
    return state;
}

const struct ms_state *ms_states_find(const struct ms_states *states, uint64_t address)
{
    struct ms_map_entry *entry = ms_map_find(&states->by_address, address);
    return entry ? &states->known.items[entry->number] : NULL;
}

static uint64_t tid_key(uint64_t tid)
{
    return tid * 2 + 1;
}

static uint64_t pthread_key(uint64_t address)
{
    return address / PTHREAD_SIZE_MAX * 2;
}

static void link_state(struct ms_states *states, uint64_t key, size_t index)
{
    struct ms_map_entry *first = ms_map_put(&states->by_owner, key);
    ms_vec_push(&states->links, (struct ms_state_link){.state = index, .next = first->number});
    first->number = states->links.count;
}

static void remember(struct ms_states *states, const struct ms_state *state)
{
    struct ms_map_entry *entry = ms_map_find(&states->by_address, state->address);
    size_t index = entry ? entry->number : states->known.count;
    struct ms_state before = entry ? states->known.items[index] : (struct ms_state){0};
    if (entry) {
        states->known.items[index] = *state;
    } else {
        ms_map_put(&states->by_address, state->address)->number = index;
        ms_vec_push(&states->known, *state);
    }
    if (state->tid != before.tid)
        link_state(states, tid_key(state->tid), index);
    if (state->pthread != before.pthread)
        link_state(states, pthread_key(state->pthread), index);
    if (!state->pthread)
        ms_vec_push(&states->unclaimed, state->address);
    states->generation++;
}

/* Appends the states of @interpreter to @found, as far as the first that is already known. */
static bool walk_states(const struct ms_states *states, struct ms_objects objects,
                        struct ms_interpreter *interpreter, bool thorough, state_list *found)
{
    const struct ms_layout *layout = objects.layout;
    uint64_t head = ms_object_word(objects, interpreter->address + layout->interpreter_states);
    for (uint64_t address = head; address;) {
        struct ms_record record;
        if (found->count >= STATES_MAX || !read_record(objects, address, &record))
            return false;
        struct ms_state state = describe(layout, address, &record);
        if (state.interpreter != interpreter->address)
            return false;
        address = ms_record_u64(&record, layout->state_next);
        interpreter->has_one_state = state.address == head && !address;

        const struct ms_state *known = thorough ? NULL : ms_states_find(states, state.address);
        if (known && known->id == state.id && known->interpreter == state.interpreter)
            break;
        ms_vec_push(found, state);
    }
    return true;
}

static bool walk_interpreters(struct ms_states *states, const struct ms_runtime *runtime,
                              struct ms_objects objects, bool thorough, state_list *found)
{
    const struct ms_layout *layout = objects.layout;
    uint64_t address;
    found->count = 0;
    states->interpreters.count = 0;
    if (!ms_peek(objects.reader, runtime->address + layout->runtime_interpreters, &address, 8))
        return false;

    while (address) {
        struct ms_interpreter interpreter = {
            .address = address,
            .id = ms_object_word(objects, address + layout->interpreter_id),
            .gil = ms_has(layout->runtime_gil)
                       ? runtime->address + layout->runtime_gil
                       : ms_object_word(objects, address + layout->interpreter_gil),
            .gc = ms_has(layout->runtime_gc) ? runtime->address + layout->runtime_gc
                                             : address + layout->interpreter_gc,
        };
        if (states->interpreters.count >= INTERPRETERS_MAX ||
            !walk_states(states, objects, &interpreter, thorough, found) ||
            !ms_peek(objects.reader, address + layout->interpreter_next, &address, 8))
            return false;
        ms_vec_push(&states->interpreters, interpreter);
    }
    return true;
}

static void revisit_unclaimed(struct ms_states *states, struct ms_objects objects)
{
    for (size_t i = states->unclaimed.count; i-- > 0;) {
        const struct ms_state *known = ms_states_find(states, states->unclaimed.items[i]);
        struct ms_record record;
        if (known && !known->pthread && ms_state_read(objects, known, &record)) {
            struct ms_state state = describe(objects.layout, known->address, &record);
            if (!state.pthread)
                continue;
            remember(states, &state);
        }
        ms_vec_remove(&states->unclaimed, i);
    }
}

int ms_states_update(struct ms_states *states, const struct ms_runtime *runtime,
                     struct ms_reader *reader, bool thorough, struct ms_error *err)
{
    struct ms_objects objects = {.reader = reader, .layout = &runtime->layout};
    state_list found = {0};
    bool whole = false;
    for (int attempt = 0; attempt < (thorough ? WALK_ATTEMPTS : 1) && !whole; attempt++)
        whole = walk_interpreters(states, runtime, objects, thorough, &found);

    /* Keeping part of a walk would hide the rest of the list from the next one. */
    if (whole && thorough) {
        states->known.count = states->unclaimed.count = states->links.count = 0;
        ms_map_clear(&states->by_owner);
        ms_map_clear(&states->by_address);
        states->generation++;
    }
    revisit_unclaimed(states, objects);
    for (size_t i = 0; whole && i < found.count; i++)
        remember(states, &found.items[i]);
    ms_vec_free(&found);
    return whole ? 0 : ms_fail(err, MS_ERR_TORN, "the list of thread states is being changed");
}

void ms_states_free(struct ms_states *states)
{
    ms_vec_free(&states->interpreters);
    ms_vec_free(&states->known);
    ms_vec_free(&states->unclaimed);
    ms_map_free(&states->by_address);
    ms_map_free(&states->by_owner);
    ms_vec_free(&states->links);
}

bool ms_hint_fits_pthread(uint64_t hint, uint64_t pthread)
{
    return hint - pthread < PTHREAD_SIZE_MAX;
}

static bool owns(const struct ms_state_owner *owner, const struct ms_state *state)
{
    if (!state->pthread)
        return false;
    bool same_pthread = ms_hint_fits_pthread(owner->pthread_hint, state->pthread);
    /* After a fork that Python was not told of, the surviving thread's state has a stale id. */
    return state->tid && !owner->goes_by_pthread
               ? state->tid == owner->tid || (owner->is_leader && same_pthread)
               : same_pthread;
}

void ms_state_owner_set_pthread(struct ms_state_owner *owner, uint64_t hint)
{
    if (hint && hint != owner->pthread_hint) {
        owner->pthread_hint = hint;
        owner->generation = 0;
    }
}

/* Lists the indices of the states that may be the owner's, in order. Some may come twice. */
static void list_candidates(const struct ms_state_owner *owner, const struct ms_states *states,
                            index_list *ret)
{
    uint64_t keys[] = {tid_key(owner->tid), pthread_key(owner->pthread_hint),
                       pthread_key(owner->pthread_hint - PTHREAD_SIZE_MAX)};
    for (size_t i = 0; i < MS_COUNT(keys); i++) {
        const struct ms_map_entry *first = ms_map_find(&states->by_owner, keys[i]);
        for (size_t at = first ? first->number : 0; at; at = states->links.items[at - 1].next)
            ms_vec_push(ret, states->links.items[at - 1].state);
    }
    ms_vec_sort(ret, ms_compare_keys);
}

void ms_state_owner_update(struct ms_state_owner *owner, const struct ms_states *states)
{
    if (owner->generation == states->generation)
        return;
    owner->generation = states->generation;
    owner->states.count = 0;
    index_list candidates = {0};
    list_candidates(owner, states, &candidates);
    for (size_t i = 0; i < candidates.count; i++) {
        const struct ms_state *state = &states->known.items[candidates.items[i]];
        if ((!i || candidates.items[i] != candidates.items[i - 1]) && owns(owner, state))
            ms_vec_push(&owner->states, *state);
    }
    ms_vec_free(&candidates);
}

uint64_t ms_gil_switches(struct ms_objects objects, uint64_t gil)
{
    return ms_object_field(objects, gil, objects.layout->gil_switches);
}

bool ms_gil_is_awaited(struct ms_objects objects, uint64_t gil, const struct ms_syscall *call)
{
    struct ms_range range = {gil, gil + (uint64_t)objects.layout->gil_size};
    /* glibc's condition variables hold the futex that their waiters sleep on. */
    return ms_syscall_is(call, MS_SYSCALL_ON_FUTEX) &&
           (ms_range_holds(range, call->arguments[0]) ||
            (objects.reader && ms_musl_awaits_condition(objects.reader, call, range)));
}

struct ms_gil ms_gil_read(struct ms_objects objects, const struct ms_interpreter *interpreter)
{
    const struct ms_layout *layout = objects.layout;
    struct ms_gil gil = {.exists = !ms_has(layout->gil_enabled)};
    struct ms_record record;
    struct ms_error ignored;
    if (ms_record_read(objects.reader, interpreter->gil,
                       MS_LAST_FIELD(layout->gil_holder, layout->gil_locked), &record,
                       &ignored) < 0)
        return gil;

    gil.exists |= ms_record_i32(&record, layout->gil_enabled) != 0;
    /* last_holder stays set after the GIL is released. */
    if (gil.exists && ms_record_i32(&record, layout->gil_locked) == 1)
        gil.holder = ms_record_u64(&record, layout->gil_holder);
    return gil;
}
