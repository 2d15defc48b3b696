#include "memspy/dump/deadlock.h"

#include "memspy/base/alloc.h"

/* Adds the cycle of @member, from its lowest id. False if one of its threads has moved since. */
static bool add_cycle(struct ms_explanation *explanation, struct ms_wait_check check,
                      const struct ms_explained_thread *member)
{
    const struct ms_explained_thread *first = member;
    const struct ms_explained_thread *thread = member;
    do {
        if (!check.has_lasted(check.context, thread))
            return false;
        first = MS_MIN(first, thread);
    } while ((thread = ms_blocker_of(explanation, thread)) != member);

    ms_pid_list cycle = {0};
    thread = first;
    do
        ms_vec_push(&cycle, thread->sample.thread->tid);
    while ((thread = ms_blocker_of(explanation, thread)) != first);
    ms_vec_push(&explanation->deadlocks, cycle);
    return true;
}

/* Each thread waits on at most one other, so a walk that meets itself has found a cycle. */
bool ms_find_deadlocks(struct ms_explanation *explanation, struct ms_wait_check check)
{
    const struct ms_explained_thread *threads = explanation->threads.items;
    ms_autofree size_t *walks = ms_alloc(explanation->threads.count * sizeof(*walks));
    bool is_certain = true;
    ms_vec_each(cycle, &explanation->deadlocks)
        ms_vec_free(cycle);
    explanation->deadlocks.count = 0;
    for (size_t walk = 1; walk <= explanation->threads.count; walk++) {
        const struct ms_explained_thread *thread = &threads[walk - 1];
        for (; thread && !walks[thread - threads]; thread = ms_blocker_of(explanation, thread))
            walks[thread - threads] = walk;
        if (thread && walks[thread - threads] == walk)
            is_certain &= add_cycle(explanation, check, thread);
    }
    return is_certain;
}

/* An owner that has only just started also seems to be gone, so it has to seem so twice. */
bool ms_find_stranded(struct ms_explanation *explanation, struct ms_wait_check check,
                      struct ms_map *suspects)
{
    bool is_certain = true;
    explanation->stranded.count = 0;
    ms_vec_each(thread, &explanation->threads) {
        if (!thread->wait.has_owner_ended)
            continue;
        struct ms_map_entry *seen = ms_map_put(suspects, (uint64_t)thread->sample.thread->tid);
        thread->wait.has_owner_ended = seen->number++ && check.has_lasted(check.context, thread);
        is_certain &= thread->wait.has_owner_ended;
        if (thread->wait.has_owner_ended && !thread->wait.has_timeout)
            ms_vec_push(&explanation->stranded, thread->sample.thread->tid);
    }
    return is_certain;
}

bool ms_is_deadlocked(const struct ms_explanation *explanation, pid_t tid)
{
    ms_vec_each(cycle, &explanation->deadlocks) {
        ms_vec_each(member, cycle) {
            if (*member == tid)
                return true;
        }
    }
    return false;
}
