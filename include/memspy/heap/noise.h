/* Tells the fields of C types that hold numbers, or are never set, from those that may refer. */
#pragma once

#include "memspy/heap/referents.h"

/* Sets the noisy words of each type, going by some of its instances. */
void ms_noise_find(struct ms_object_table *table);
/* A union may still hold a reference there. */
void ms_noise_visit(const struct ms_object_table *table, struct ms_ref_visitor *ref_visitor);
