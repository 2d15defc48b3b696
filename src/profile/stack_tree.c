#include "memspy/profile/stack_tree.h"

uint32_t ms_stack_push(struct ms_stack_tree *tree, uint32_t caller, uint32_t frame)
{
    if (!tree->nodes.count)
        ms_vec_push(&tree->nodes, (struct ms_stack_node){MS_EMPTY_STACK, 0});
    struct ms_map_entry *entry = ms_map_put(&tree->by_key, (uint64_t)caller << 32 | frame);
    if (!entry->number) {
        entry->number = tree->nodes.count;
        ms_vec_push(&tree->nodes, (struct ms_stack_node){caller, frame});
    }
    return (uint32_t)entry->number;
}

bool ms_stack_exists(const struct ms_stack_tree *tree, uint32_t caller, uint32_t frame)
{
    return ms_map_find(&tree->by_key, (uint64_t)caller << 32 | frame);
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
    ms_map_free(&tree->by_key);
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
