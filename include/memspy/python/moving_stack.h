/*
 * Checks both ends of the stack of a thread that ran while it was copied, for thread.c.
 *
 * The pointer to the innermost frame is copied microseconds apart from the frames, and a call takes
 * far less. From 3.11 frames lie in an array, where those that have returned stay behind. So the
 * pointer can lead to what is left of one call on top of the frames of the next. Up to
 * 3.10 it can lead to a freed frame object, which links to one that has been reused since.
 *
 * A frame is believed if its caller is in the middle of calling it, or was lately seen to be. Only
 * the pointer says how deep the stack is. Copying the frames holds up the thread's writes to them,
 * so the depth that they show is biased, and so is that of the copies that happen to be consistent.
 */
#pragma once

#include "memspy/python/stack.h"

/* Kept from one copy to the next within a sample. A zeroed one starts a sample. */
struct ms_moving_stack {
    uint64_t top;  /* the innermost frame, by the first copy's pointer */
    bool may_trim; /* drop the frames that are not believed, rather than fail */
};

/*
 * Makes the walked @stack end at the top of @moving. Fails with MS_ERR_TORN if this copy has no
 * believable stack that ends there. Call it before ms_python_stack_identify.
 */
int ms_moving_stack_check(struct ms_moving_stack *moving, struct ms_root_history *root,
                          struct ms_python_stack *stack, struct ms_code_cache *cache,
                          struct ms_objects objects, struct ms_error *err);
