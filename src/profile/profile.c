#include "memspy/profile/profile.h"

#include "memspy/base/alloc.h"

void ms_profile_free(struct ms_profile *profile)
{
    ms_strings_free(&profile->strings);
    ms_vec_free(&profile->frames);
    ms_stack_tree_free(&profile->stacks);
    ms_vec_free(&profile->threads);
    ms_vec_free(&profile->tallies);
    ms_map_free(&profile->frames_by_hash);
    ms_map_free(&profile->threads_by_serial);
    ms_map_free(&profile->tallies_by_key);
}

static bool same_frame(const struct ms_frame *a, const struct ms_frame *b)
{
    return a->kind == b->kind && a->inlined == b->inlined && a->line == b->line &&
           a->function == b->function && a->file == b->file && a->module == b->module;
}

uint32_t ms_profile_frame(struct ms_profile *profile, struct ms_frame frame)
{
    frame.function = ms_intern(&profile->strings, frame.function);
    frame.file = ms_intern(&profile->strings, frame.file);
    frame.module = ms_intern(&profile->strings, frame.module);

    /* Frames that share a hash take the following keys. */
    uint64_t key = ms_hash_pair(ms_hash_pair((uintptr_t)frame.function, (uintptr_t)frame.file),
                                (uint64_t)frame.line);
    for (const struct ms_map_entry *entry; (entry = ms_map_find(&profile->frames_by_hash, key));
         key++) {
        if (same_frame(&profile->frames.items[entry->number], &frame))
            return (uint32_t)entry->number;
    }
    ms_map_put(&profile->frames_by_hash, key)->number = profile->frames.count;
    ms_vec_push(&profile->frames, frame);
    return (uint32_t)profile->frames.count - 1;
}

uint32_t ms_profile_thread(struct ms_profile *profile, uint64_t serial, struct ms_thread thread)
{
    thread.name = ms_intern(&profile->strings, thread.name);
    thread.kernel_name = ms_intern(&profile->strings, thread.kernel_name);
    struct ms_map_entry *entry = ms_map_put(&profile->threads_by_serial, serial);
    if (!entry->number) {
        ms_vec_push(&profile->threads, thread);
        entry->number = profile->threads.count;
    }
    profile->threads.items[entry->number - 1] = thread;
    return (uint32_t)entry->number - 1;
}

void ms_profile_add(struct ms_profile *profile, struct ms_tally tally)
{
    struct ms_map_entry *entry =
        ms_map_put(&profile->tallies_by_key, (uint64_t)tally.thread << 32 | tally.stack);
    if (entry->number) {
        profile->tallies.items[entry->number - 1].weight += tally.weight;
    } else {
        ms_vec_push(&profile->tallies, tally);
        entry->number = profile->tallies.count;
    }
    profile->weight += tally.weight;
}

void ms_profile_clear_tallies(struct ms_profile *profile)
{
    profile->tallies.count = profile->weight = 0;
    ms_map_clear(&profile->tallies_by_key);
}

uint64_t ms_profile_samples(const struct ms_profile *profile, uint64_t weight)
{
    return MS_MAX((weight + profile->period / 2) / profile->period, weight > 0);
}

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

void ms_stack_frames(const struct ms_stack_tree *tree, uint32_t stack, ms_frame_ids *ret)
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

const char *ms_mode_name(enum ms_mode mode)
{
    static const char *const names[] = {
        [MS_MODE_CPU] = "cpu", [MS_MODE_WALL] = "wall", [MS_MODE_GIL] = "gil"};
    return names[mode];
}
