/*
 * A gate is a breakpoint on the program's Python code, behind which a post takes the next
 * allocation. Gates at random places find lines that run too rarely to be met by chance; a gate
 * on such a line then counts what it allocates.
 */
#pragma once

#include "memspy/memory/hunt.h"

/* From the stack that was just taken. Returns the address of its innermost instruction, or 0. */
uint64_t ms_gates_note_stack(struct ms_hunt *hunt, struct ms_rig *rig);
/* False if no stack has been taken in that thread. */
bool ms_gates_aim_scout(struct ms_hunt *hunt, const struct ms_rig *rig, struct ms_alarm *alarm);

/* For a site whose block has survived for a while, and for one whose blocks get freed. */
void ms_gates_pin(struct ms_hunt *hunt, struct ms_lead lead);
void ms_gates_unpin(struct ms_hunt *hunt, uint64_t site);
