/*
 * Searches the waits of a dump for threads that can never go on, for verdict.c. It reads nothing
 * from the target. The explanation's threads must be sorted.
 */
#pragma once

#include "memspy/base/map.h"
#include "memspy/dump/findings.h"

/* Confirms that a thread is still in its wait, since the waits were not all read at one moment. */
struct ms_wait_check {
    bool (*has_lasted)(void *context, const struct ms_explained_thread *thread);
    void *context;
};

/*
 * Replaces the explanation's @deadlocks. Returns false if a cycle was left out because @check did
 * not confirm it; the waits should then be read again.
 */
bool ms_find_deadlocks(struct ms_explanation *explanation, struct ms_wait_check check);
/*
 * Replaces the explanation's @stranded. An ended owner counts only if an earlier call with the same
 * @suspects saw it too, and @check confirms the wait. Otherwise this clears @has_owner_ended and
 * returns false, and the waits should be read again.
 */
bool ms_find_stranded(struct ms_explanation *explanation, struct ms_wait_check check,
                      struct ms_map *suspects);
bool ms_is_deadlocked(const struct ms_explanation *explanation, pid_t tid);
