/* Lists an object's outgoing references, like tp_traverse. For counts.c, reach.c and cycles.c. */
#pragma once

#include "memspy/heap/object_table.h"
#include "memspy/heap/ref_visitor.h"

void ms_referents_visit(struct ms_object_table *table, uint32_t object,
                        struct ms_ref_visitor *ref_visitor);
/* Visits each copied word of @range that may be a pointer. */
void ms_words_visit(const struct ms_copy *copy, struct ms_range range, const struct ms_step *step,
                    struct ms_ref_visitor *ref_visitor);

/* C code may keep flags in the low bits of a pointer, as torch does for a tensor's object. */
static inline uint64_t ms_without_tag(uint64_t word)
{
    return word & -sizeof(uint64_t);
}

/*
 * Returns the object at @address, or MS_NO_OBJECT if @step is not a real reference to one. Valid
 * only after ms_counts_explain.
 */
static inline uint32_t ms_referent_at(const struct ms_object_table *table, uint64_t address,
                                      const struct ms_step *step)
{
    bool is_in_block = step->kind == MS_STEP_IN_BLOCK;
    uint32_t object = ms_object_at(table, is_in_block ? ms_without_tag(address) : address);
    uint16_t flaws = MS_MARK_VOID | (step->kind == MS_STEP_GUESSED ? MS_MARK_SETTLED : 0);
    return object == MS_NO_OBJECT || table->marks[object] & flaws ||
                   (is_in_block && !(table->marks[object] & MS_MARK_IN_BLOCK))
               ? MS_NO_OBJECT
               : object;
}
