#include "memspy/dump/inference.h"

#include "memspy/dump/primitives.h"
#include "memspy/dump/references.h"

/* A holder is a thread id, FIRST_TASK plus the index of a task, or SEVERAL. */
#define FIRST_TASK (UINT64_C(1) << 32)
#define SEVERAL UINT64_MAX
/* The most threads to search for a reference to a lock. */
#define SEARCHED_MAX 256

static void note_holder(struct ms_frame_reader *reader, const ms_places *places, uint64_t holder,
                        struct ms_map *holders)
{
    ms_object_list locks = {0};
    ms_primitives_entered(reader, places, &locks);
    ms_vec_each(lock, &locks) {
        struct ms_map_entry *entry = ms_map_put(holders, *lock);
        entry->number = entry->number && entry->number != holder ? SEVERAL : holder;
    }
    ms_vec_free(&locks);
}

/*
 * Makes @task the owner. It cannot go on until the running task of its loop yields, so the wait
 * depends on that task's thread.
 */
static void set_task_as_owner(struct ms_object_reader *object_reader,
                              const struct ms_explanation *explanation,
                              const struct ms_explained_task *task, struct ms_wait *wait)
{
    if (!ms_places_are_unchanged(&task->places, object_reader->objects))
        return;
    wait->owner_task = task->name;
    wait->is_owner_inferred = true;
    ms_vec_each(other, &explanation->tasks) {
        if (other->tid && task->loop && other->loop == task->loop)
            wait->owner = other->tid;
    }
}

/* Those modules release only what the same thread has acquired. */
bool ms_own_code_uses(struct ms_objects objects, const ms_places *places, const char *name)
{
    for (size_t i = ms_first_own_place(places); i < places->count; i++) {
        const struct ms_place *place = &places->items[i];
        if (!ms_is_in_concurrency_module(place) && ms_frame_uses_name(objects, place->frame, name))
            return true;
    }
    return false;
}

bool ms_is_in_reach_of_another(struct ms_object_reader *object_reader,
                               const struct ms_explanation *explanation, pid_t holder,
                               uint64_t lock)
{
    for (size_t i = 0; i < MS_MIN(explanation->threads.count, SEARCHED_MAX); i++) {
        const struct ms_explained_thread *other = &explanation->threads.items[i];
        if (other->sample.thread->tid != holder && other->wait.address != lock &&
            ms_refers_to_object(object_reader, ms_places_of(other), lock))
            return true;
    }
    return false;
}

/*
 * Whether the thread in the `with` block may have released @lock there, and another may have
 * acquired it since.
 */
static bool may_have_changed_hands(struct ms_object_reader *object_reader,
                                   const struct ms_explanation *explanation, pid_t holder,
                                   uint64_t lock)
{
    return ms_own_code_uses(object_reader->objects,
                            ms_places_of(ms_explained_thread(explanation, holder)), "release") &&
           ms_is_in_reach_of_another(object_reader, explanation, holder, lock);
}

void ms_owners_infer(struct ms_frame_reader *reader, struct ms_explanation *explanation)
{
    struct ms_map holders = {0};
    struct ms_map doubts = {0}; /* by lock */
    ms_vec_each(thread, &explanation->threads)
        note_holder(reader, ms_places_of(thread), (uint64_t)thread->sample.thread->tid, &holders);
    for (size_t i = 0; i < explanation->tasks.count; i++) {
        if (explanation->tasks.items[i].state != MS_ASYNC_RUNNING)
            note_holder(reader, &explanation->tasks.items[i].places, FIRST_TASK + i, &holders);
    }
    ms_vec_each(thread, &explanation->threads) {
        struct ms_wait *wait = &thread->wait;
        const struct ms_map_entry *entry =
            wait->kind == MS_WAIT_LOCK ? ms_map_find(&holders, wait->address) : NULL;
        wait->has_no_holder = wait->kind == MS_WAIT_LOCK && !entry;
        if (!entry || entry->number == SEVERAL)
            continue;
        if (entry->number >= FIRST_TASK) {
            set_task_as_owner(reader->object_reader, explanation,
                              &explanation->tasks.items[entry->number - FIRST_TASK], wait);
            continue;
        }
        wait->owner = (pid_t)entry->number;
        wait->is_owner_inferred = true;
        if (!ms_map_find(&doubts, wait->address))
            ms_map_put(&doubts, wait->address)->number = may_have_changed_hands(
                reader->object_reader, explanation, wait->owner, wait->address);
        wait->may_be_handoff = ms_map_find(&doubts, wait->address)->number ||
                               (wait->owner == thread->sample.thread->tid &&
                                ms_may_call_acquire(reader->object_reader, ms_places_of(thread)));
    }
    ms_map_free(&doubts);
    ms_map_free(&holders);
}
