/* The stack of an allocation: copied during the stop, and decoded once the thread is left alone. */
#pragma once
#include "memspy/memory/traced_threads.h"

/* NULL if the stack is torn. Sets *@python_place to a hash of its Python frames. */
struct ms_alloc_record *ms_alloc_record_take(struct ms_tracked_process *tracked,
                                             const struct ms_traced_thread *traced,
                                             const struct ms_stop *stop, uint64_t *python_place);
/* The same hash without a birth. False if the stack is torn. */
bool ms_alloc_record_place(struct ms_tracked_process *tracked,
                           const struct ms_traced_thread *traced, uint64_t *ret);
/* Completes the latest. Nothing else may read a stack of this process before it. */
void ms_alloc_record_decode(struct ms_tracked_process *tracked,
                            const struct ms_traced_thread *traced);
