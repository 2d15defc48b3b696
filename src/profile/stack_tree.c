#include "memspy/profile/stack_tree.h"

#include "memspy/base/alloc.h"

/* Returns the slot that has the stack, or the free one where it belongs. */
static uint32_t *find_slot(const struct ms_stack_tree *tree, uint32_t caller, uint32_t frame)
{
    for (uint64_t at = ms_hash_pair(caller, frame);; at++) {
        uint32_t *slot = &tree->slots[at & (tree->slot_count - 1)];
        const struct ms_stack_node *node = &tree->nodes.items[*slot];
        if (*slot == MS_EMPTY_STACK || (node->caller == caller && node->frame == frame))
            return slot;
    }
}

static void grow_slots(struct ms_stack_tree *tree)
{
    free(tree->slots);
    tree->slot_count = MS_MAX(tree->slot_count * 2, 16);
    tree->slots = ms_alloc(tree->slot_count * sizeof(*tree->slots));
    for (uint32_t i = 1; i < tree->nodes.count; i++)
        *find_slot(tree, tree->nodes.items[i].caller, tree->nodes.items[i].frame) = i;
}

uint32_t ms_stack_push(struct ms_stack_tree *tree, uint32_t caller, uint32_t frame)
{
    if (!tree->nodes.count)
        ms_vec_push(&tree->nodes, (struct ms_stack_node){MS_EMPTY_STACK, 0});
    if (tree->nodes.count * 2 > tree->slot_count)
        grow_slots(tree);
    uint32_t *slot = find_slot(tree, caller, frame);
    if (*slot == MS_EMPTY_STACK) {
        *slot = (uint32_t)tree->nodes.count;
        ms_vec_push(&tree->nodes, (struct ms_stack_node){caller, frame});
    }
    return *slot;
}

bool ms_stack_exists(const struct ms_stack_tree *tree, uint32_t caller, uint32_t frame)
{
    return tree->slots && *find_slot(tree, caller, frame) != MS_EMPTY_STACK;
}

void ms_stack_frames(const struct ms_stack_tree *tree, uint32_t stack, ms_ids *ret)
{
    size_t depth = 0;
    for (uint32_t at = stack; at != MS_EMPTY_STACK; at = tree->nodes.items[at].caller)
        depth++;
    ms_vec_reserve(ret, depth);
    ret->count = depth;
    for (uint32_t at = stack; depth; at = tree->nodes.items[at].caller)
        ret->items[--depth] = tree->nodes.items[at].frame;
}

void ms_stack_tree_free(struct ms_stack_tree *tree)
{
    ms_vec_free(&tree->nodes);
    free(tree->slots);
    *tree = (struct ms_stack_tree){0};
}

uint32_t ms_stack_map(struct ms_stack_mapping *mapping, uint32_t stack)
{
    const struct ms_stack_node *nodes = mapping->from->nodes.items;
    ms_vec_lengthen(&mapping->copies, stack + 1);
    uint32_t *copies = mapping->copies.items;
    copies[MS_EMPTY_STACK] = MS_EMPTY_STACK + 1;
    for (; !copies[stack]; stack = nodes[stack].caller)
        ms_vec_push(&mapping->trail, stack);

    uint32_t copy = copies[stack] - 1;
    while (mapping->trail.count) {
        uint32_t node = mapping->trail.items[--mapping->trail.count];
        uint32_t frame = mapping->map_frame(mapping->context, nodes[node].frame);
        copy = frame == MS_NO_FRAME ? copy : ms_stack_push(mapping->into, copy, frame);
        copies[node] = copy + 1;
    }
    return copy;
}

void ms_stack_mapping_free(struct ms_stack_mapping *mapping)
{
    ms_vec_free(&mapping->copies);
    ms_vec_free(&mapping->trail);
}

uint32_t ms_frame_by_table(void *table, uint32_t frame)
{
    return ((const uint32_t *)table)[frame];
}
