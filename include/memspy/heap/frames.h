/* The variables of frames: of those that run, of generators, and of those kept as objects. */
#pragma once
#include "memspy/heap/object_table.h"
#include "memspy/heap/ref_visitor.h"

/* The frame of a generator or a frame object. It need not be inside that object. */
uint64_t ms_frame_of(const struct ms_object_table *table, uint32_t object);

/* All that @object's frame holds, unless that frame is elsewhere or has been cleared. */
void ms_frame_visit_own(const struct ms_object_table *table, uint32_t object,
                        struct ms_ref_visitor *ref_visitor);
/* All that a running frame is sure to hold. */
void ms_frame_visit_running(const struct ms_object_table *table, uint64_t frame,
                            struct ms_ref_visitor *ref_visitor);
/* Its whole stack, whose depth is not on record while it runs. */
void ms_frame_visit_temporaries(const struct ms_object_table *table, uint64_t frame,
                                struct ms_ref_visitor *ref_visitor);
