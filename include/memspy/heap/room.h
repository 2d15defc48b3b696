/* Decides where the copy and its tables go, so that a census never costs the target its life. */
#pragma once
#include "memspy/heap/specimen.h"

/* For the planned copy of @specimen. Sets its space, or fails with MS_ERR_NO_ROOM. */
int ms_room_choose(struct ms_specimen *specimen, struct ms_process *process,
                   const struct ms_take_options *options, struct ms_error *err);
