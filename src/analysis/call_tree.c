#include "memspy/analysis/call_tree.h"

#include "memspy/base/alloc.h"

uint32_t *ms_group_frames(const struct ms_profile *profile, enum ms_grouping grouping)
{
    uint32_t *leaders = ms_alloc(profile->frames.count * sizeof(*leaders));
    struct ms_map by_key = {0};
    for (uint32_t i = 0; i < profile->frames.count; i++) {
        /* The lines of one native function can come from several files. */
        const struct ms_frame *frame = &profile->frames.items[i];
        uint64_t key =
            ms_hash_pair((uintptr_t)frame->function, (uintptr_t)(frame->module ?: frame->file));
        if (grouping == MS_BY_LINE)
            key = ms_hash_pair(ms_hash_pair(key, (uintptr_t)frame->file), (uint64_t)frame->line);
        struct ms_map_entry *entry = ms_map_put(&by_key, key);
        entry->number = entry->number ?: i + 1;
        leaders[i] = (uint32_t)entry->number - 1;
    }
    ms_map_free(&by_key);
    return leaders;
}

uint32_t *ms_number_functions(const struct ms_profile *profile, ms_ids *leaders)
{
    uint32_t *numbers = ms_group_frames(profile, MS_BY_FUNCTION);
    for (uint32_t i = 0; i < profile->frames.count; i++) {
        if (numbers[i] == i) {
            numbers[i] = (uint32_t)leaders->count;
            ms_vec_push(leaders, i);
        } else {
            numbers[i] = numbers[numbers[i]];
        }
    }
    return numbers;
}

struct builder {
    struct ms_call_query query;
    struct ms_call_tree tree;
    struct ms_stack_mapping mapping;
    ms_ids frames;
};

static uint32_t call_of(struct builder *builder, const struct ms_tally *tally)
{
    const struct ms_call_query *query = &builder->query;
    struct ms_stack_tree *stacks = &builder->tree.stacks;
    uint32_t call = MS_EMPTY_STACK;
    if (query->process_groups)
        call = ms_stack_push(stacks, call, query->process_groups[tally->thread]);
    if (query->thread_groups)
        call = ms_stack_push(stacks, call, query->thread_groups[tally->thread]);
    if (call == MS_EMPTY_STACK)
        return ms_stack_map(&builder->mapping, tally->stack);

    ms_stack_frames(&query->profile->stacks, tally->stack, &builder->frames);
    ms_vec_each(frame, &builder->frames)
        call = ms_stack_push(stacks, call, query->groups[*frame]);
    return call;
}

static void add_tallies(struct builder *builder, const struct ms_tallies *tallies, bool is_base)
{
    ms_vec_each(tally, tallies) {
        uint32_t index = call_of(builder, tally);
        ms_vec_lengthen(&builder->tree.calls, builder->tree.stacks.nodes.count);
        struct ms_call *call = &builder->tree.calls.items[index];
        (is_base ? &call->base : &call->weights)->own += tally->weight;
    }
}

static void sum_up(struct ms_call_tree *tree)
{
    for (uint32_t i = (uint32_t)tree->calls.count; i-- > 1;) {
        struct ms_call *call = &tree->calls.items[i];
        struct ms_call *caller = &tree->calls.items[tree->stacks.nodes.items[i].caller];
        call->weights.total += call->weights.own;
        call->base.total += call->base.own;
        caller->weights.total += call->weights.total;
        caller->base.total += call->base.total;
        call->next_sibling = caller->first_callee;
        caller->first_callee = i;
    }
}

struct ms_call_tree ms_call_tree_build(struct ms_call_query query)
{
    struct builder builder = {.query = query};
    builder.mapping = (struct ms_stack_mapping){.from = &query.profile->stacks,
                                                .into = &builder.tree.stacks,
                                                .map_frame = ms_frame_by_table,
                                                .context = (void *)query.groups};
    ms_vec_lengthen(&builder.tree.calls, 1);
    add_tallies(&builder, query.tallies, false);
    if (query.base)
        add_tallies(&builder, query.base, true);
    sum_up(&builder.tree);
    ms_stack_mapping_free(&builder.mapping);
    ms_vec_free(&builder.frames);
    return builder.tree;
}

struct owned_stack {
    uint64_t owner; /* first, for sorting */
    uint32_t stack;
};

size_t ms_count_calls_apart(const struct ms_profile *profile, const struct ms_tallies *tallies,
                            enum ms_grouping grouping, size_t limit)
{
    MS_VEC(struct owned_stack) stacks = {0};
    ms_vec_each(tally, tallies) {
        uint32_t owner = grouping == MS_BY_THREAD ? tally->thread
                                                  : profile->threads.items[tally->thread].process;
        ms_vec_push(&stacks, (struct owned_stack){.owner = owner + 1, .stack = tally->stack});
    }
    ms_vec_sort(&stacks, ms_compare_keys);
    ms_autofree uint32_t *last_owners = ms_alloc(profile->stacks.nodes.count * sizeof(uint32_t));
    size_t count = 0;
    ms_vec_each(each, &stacks) {
        for (uint32_t at = each->stack;
             at != MS_EMPTY_STACK && last_owners[at] != each->owner && count <= limit;
             at = profile->stacks.nodes.items[at].caller) {
            last_owners[at] = (uint32_t)each->owner;
            count++;
        }
    }
    ms_vec_free(&stacks);
    return count;
}

void ms_call_tree_sort(struct ms_call_tree *tree)
{
    struct sibling {
        uint64_t weight;
        uint32_t call;
    };
    MS_VEC(struct sibling) callees = {0};
    ms_vec_each(caller, &tree->calls) {
        callees.count = 0;
        for (uint32_t at = caller->first_callee; at; at = tree->calls.items[at].next_sibling)
            ms_vec_push(&callees, (struct sibling){tree->calls.items[at].weights.total, at});
        ms_vec_sort(&callees, ms_compare_keys);
        caller->first_callee = 0;
        ms_vec_each(callee, &callees) {
            tree->calls.items[callee->call].next_sibling = caller->first_callee;
            caller->first_callee = callee->call;
        }
    }
    ms_vec_free(&callees);
}

void ms_call_tree_free(struct ms_call_tree *tree)
{
    ms_stack_tree_free(&tree->stacks);
    ms_vec_free(&tree->calls);
}

bool ms_call_walk_next(const struct ms_call_tree *tree, struct ms_call_walk *walk)
{
    const struct ms_call *call = &tree->calls.items[walk->call];
    uint32_t next = walk->leaving ? call->next_sibling : call->first_callee;
    if (next)
        *walk = (struct ms_call_walk){.call = next, .leaving = false};
    else if (walk->leaving)
        walk->call = tree->stacks.nodes.items[walk->call].caller;
    else
        walk->leaving = true;
    return walk->call != MS_EMPTY_STACK;
}
