/* Which threads have alarms, and which of those it is safe to keep traced. */
#pragma once

#include "memspy/memory/hunt.h"

struct ms_rig *ms_rig_find(const struct ms_hunt *hunt, pid_t tid);
/* NULL once it has ended. */
struct ms_watched_thread *ms_rig_thread(const struct ms_hunt *hunt, const struct ms_rig *rig);
bool ms_rig_owns_alarm(const struct ms_rig *rig, int fd);

/* A thread that has run since the time that this returns counts as active. */
uint64_t ms_rigs_lately(const struct ms_hunt *hunt, uint64_t now);
/* Rigs threads that have stirred, and lets go of those that ended or must be left alone. */
void ms_rigs_update(struct ms_hunt *hunt, uint64_t now);
/* After a change of shift. */
void ms_rigs_hold_again(struct ms_hunt *hunt);
void ms_rigs_release(struct ms_hunt *hunt);
void ms_rigs_remove(struct ms_hunt *hunt);
