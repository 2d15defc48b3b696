/*
 * Visits the variables of running frames, of generators and of frame objects. For the heap's root
 * searches, and for referents.c.
 */
#pragma once
#include "memspy/heap/object_table.h"
#include "memspy/heap/ref_visitor.h"

/* Returns the frame of a generator or a frame object. It need not be inside that object. */
uint64_t ms_frame_of(const struct ms_object_table *table, uint32_t object);

/* Visits all that @object's frame holds, unless that frame is elsewhere or has been cleared. */
void ms_frame_visit_own(const struct ms_object_table *table, uint32_t object,
                        struct ms_ref_visitor *ref_visitor);
/* Visits the references that a running frame is certain to hold. */
void ms_frame_visit_running(const struct ms_object_table *table, uint64_t frame,
                            struct ms_ref_visitor *ref_visitor);
/* Visits a running frame's whole value stack, since its depth is not stored while it runs. */
void ms_frame_visit_temporaries(const struct ms_object_table *table, uint64_t frame,
                                struct ms_ref_visitor *ref_visitor);
