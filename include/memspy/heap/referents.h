/* Lists an object's outgoing references, like tp_traverse. For counts.c, reach.c and cycles.c. */
#pragma once

#include "memspy/heap/object_table.h"
#include "memspy/heap/ref_visitor.h"

/* In bytes: the references of a larger object are handled as they are found, and not listed first.
 */
#define MS_LISTED_SIZE_MAX (32 << 10)

void ms_referents_visit(struct ms_object_table *table, uint32_t object,
                        struct ms_ref_visitor *ref_visitor);

/* False if a visit to @object would surely find nothing. */
static inline bool ms_may_have_referents(const struct ms_object_table *table, uint32_t object)
{
    return !ms_type_of(table, object)->is_leaf || table->marks[object] & MS_MARK_ANNEXES;
}

/*
 * Whether a helper may visit @object. That visit must not depend on which objects are known, and
 * must find few enough references to list.
 */
static inline bool ms_helper_may_visit(const struct ms_object_table *table, uint32_t object)
{
    return ms_type_of(table, object)->shape != MS_SHAPE_NDARRAY &&
           table->sizes[object] <= MS_LISTED_SIZE_MAX && !(table->marks[object] & MS_MARK_ANNEXES);
}

/* Visits each copied word of @range that may be a pointer. */
void ms_words_visit(const struct ms_copy *copy, struct ms_range range, const struct ms_step *step,
                    struct ms_ref_visitor *ref_visitor);

/* C code may keep flags in the low bits of a pointer, as torch does for a tensor's object. */
static inline uint64_t ms_without_tag(uint64_t word)
{
    return word & -sizeof(uint64_t);
}

/* Returns the address that @word, found by @step, stands for. */
static inline uint64_t ms_step_address(uint64_t word, const struct ms_step *step)
{
    return step->kind == MS_STEP_IN_BLOCK ? ms_without_tag(word) : word;
}

/*
 * Whether @step is a real reference to @object, which may be MS_NO_OBJECT. Valid only after
 * ms_counts_explain.
 */
static inline bool ms_is_referent(const struct ms_object_table *table, uint32_t object,
                                  const struct ms_step *step)
{
    uint16_t flaws = MS_MARK_VOID | (step->kind == MS_STEP_GUESSED ? MS_MARK_SETTLED : 0);
    return object != MS_NO_OBJECT && !(table->marks[object] & flaws) &&
           (step->kind != MS_STEP_IN_BLOCK || table->marks[object] & MS_MARK_IN_BLOCK);
}

/* Returns the object at @address, or MS_NO_OBJECT unless it passes ms_is_referent. */
static inline uint32_t ms_referent_at(const struct ms_object_table *table, uint64_t address,
                                      const struct ms_step *step)
{
    uint32_t object = ms_object_at(table, ms_step_address(address, step));
    return ms_is_referent(table, object, step) ? object : MS_NO_OBJECT;
}
