/*
 * Takes the stack of a sampled allocation. The stack is copied during the stop, and decoded after
 * the thread has resumed. pending_alloc.c takes records, and breakpoint_engine.c has them decoded.
 */
#pragma once
#include "memspy/memory/traced_threads.h"

/*
 * Copies the stopped thread's stack and returns a new record, which the caller releases, or NULL if
 * the stack cannot be read. Sets *@python_place to a hash of its Python frames.
 */
struct ms_alloc_record *ms_alloc_record_take(struct ms_tracked_process *tracked,
                                             const struct ms_traced_thread *traced,
                                             const struct ms_stop *stop, uint64_t *python_place);
/* Whether a stopped thread has the Python stack and instructions that @python_place was made of. */
bool ms_is_at_python_place(struct ms_tracked_process *tracked,
                           const struct ms_traced_thread *traced, uint64_t python_place);
/*
 * Decodes the stack of the latest record, if that is still to do. Call it before anything else
 * reads a stack of this process.
 */
void ms_alloc_record_decode(struct ms_tracked_process *tracked,
                            const struct ms_traced_thread *traced);
