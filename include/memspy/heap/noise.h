/*
 * Finds the "noisy" fields of C types: those that hold numbers or are never initialized, and so are
 * not followed as references. For analysis.c and outside_roots.c.
 */
#pragma once

#include "memspy/heap/referents.h"

/* Sets each type's @noisy_words from a sample of its instances. */
void ms_noise_find(struct ms_object_table *table);
/* Visits the noisy words of every object, since a union may still hold a reference there. */
void ms_noise_visit(const struct ms_object_table *table, struct ms_ref_visitor *ref_visitor);
