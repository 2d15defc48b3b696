/* The stack of an allocation: copied during the stop, and decoded once the thread is left alone. */
#pragma once
#include "memspy/memory/rigs.h"

/* NULL if the stack is torn. Sets *@python_place to a hash of its Python frames. */
struct ms_birth *ms_birth_take(struct ms_hunt *hunt, const struct ms_rig *rig,
                               const struct ms_stop *stop, uint64_t *python_place);
/* The same hash without a birth. False if the stack is torn. */
bool ms_birth_place(struct ms_hunt *hunt, const struct ms_rig *rig, uint64_t *ret);
/* Completes the latest. Nothing else may read a stack of this process before it. */
void ms_birth_decode(struct ms_hunt *hunt, const struct ms_rig *rig);
