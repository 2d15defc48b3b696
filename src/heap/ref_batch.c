#include "memspy/heap/ref_batch.h"

#include "memspy/heap/tables.h"

/* Objects, and references, that are loaded at once: enough to overlap, and few enough to stay
 * cached. */
#define GROUP_OBJECTS 32
#define GROUP_REFERENCES 512
/* A helper begins no further object once it has listed this many references. */
#define LISTED_MAX 8192

/* Turns the addresses of the new targets into objects, and hands the list on if it can. */
static void resolve(struct ms_ref_batch *batch)
{
    const struct ms_object_table *table = batch->table;
    struct ms_listed_reference *references = batch->references.items;
    size_t count = batch->references.count;
    for (size_t i = batch->resolved; i < count; i++) {
        struct ms_listed_reference *reference = &references[i];
        reference->target =
            ms_object_at(table, ms_step_address(reference->target, &reference->step));
    }
    batch->resolved = count;
    if (batch->follow)
        batch->follow(batch);
}

static void list_reference(struct ms_ref_visitor *ref_visitor, uint64_t address,
                           const struct ms_step *step)
{
    struct ms_ref_batch *batch = (struct ms_ref_batch *)ref_visitor;
    const struct ms_object_table *table = batch->table;
    ms_prefetch(&table->groups[ms_copy_slot(table->copy, address) / MS_GROUP_SLOTS]);
    ms_vec_reserve(&batch->references, batch->references.count + 1);
    struct ms_listed_reference *reference = &batch->references.items[batch->references.count++];
    reference->target = address;
    reference->node = batch->next;
    reference->step = *step;
    if (batch->references.count - batch->resolved >= GROUP_REFERENCES)
        resolve(batch);
}

/* Lists the next few nodes. Returns false if a helper can go no further. */
static bool list_group(struct ms_ref_batch *batch)
{
    uint32_t nodes[GROUP_OBJECTS];
    size_t count = 0;
    uint32_t end = batch->next;
    for (; end < batch->end && count < GROUP_OBJECTS; end++) {
        if (ms_bit(batch->has_referents, end))
            nodes[count++] = end;
    }
    for (size_t i = 1; i < count; i++)
        ms_prefetch_object(batch->table, batch->objects[nodes[i]]);
    for (size_t i = 1; i < count; i++)
        ms_prefetch_table(batch->table, batch->objects[nodes[i]]);
    for (size_t i = 0; i < count; i++) {
        uint32_t object = batch->objects[nodes[i]];
        batch->next = nodes[i];
        if (!batch->follow &&
            (batch->references.count >= LISTED_MAX || !ms_helper_may_visit(batch->table, object)))
            return false;
        ms_referents_visit(batch->table, object, &batch->ref_visitor);
    }
    batch->next = end;
    return true;
}

void ms_ref_batch_list(struct ms_ref_batch *batch)
{
    batch->ref_visitor.meet = list_reference;
    while (batch->next < batch->end && list_group(batch))
        continue;
    resolve(batch);
}
