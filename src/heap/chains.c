#include "memspy/heap/chains.h"

#include "memspy/heap/frames.h"
#include "memspy/python/frame.h"

/*
 * A linked list or a tree would make a chain for each object, so a chain is folded once the same
 * step has occurred this many times.
 */
#define REPEATS_MAX 3
/* Limits on a chain's steps and on the number of chains. Further steps become skipped_steps. */
#define DEPTH_MAX 48
#define LINKS_MAX 400000
/* Names and dict keys in a step are cut at these lengths, in bytes. */
#define NAME_SIZE_MAX 120
#define KEY_SIZE_MAX 48
/* A dict with more entries is taken for a collection, not a record, and its keys are not shown. */
#define RECORD_SIZE_MAX 64

static const char skipped_steps[] = " → …";

static uint32_t add_link(struct ms_chains *chains, struct ms_chain chain)
{
    if (!chains->links.count)
        ms_vec_push(&chains->links, (struct ms_chain_link){{.step = "", .type = "root"}});
    uint32_t number = (uint32_t)chains->links.count;
    struct ms_chain_link parent = chains->links.items[chain.parent];
    ms_vec_push(&chains->links,
                (struct ms_chain_link){chain, parent.root ?: number, parent.depth + 1});
    return number;
}

static uint64_t key_of(const struct ms_chain *chain)
{
    return ms_hash_pair(ms_hash_pair(chain->parent, (uintptr_t)chain->step),
                        (uintptr_t)chain->type);
}

uint32_t ms_chains_root(struct ms_chains *chains, const char *name, const char *type)
{
    struct ms_chain chain = {.step = name,
                             .type = ms_heap_snapshot_text(chains->table->types.snapshot, type)};
    struct ms_map_entry *entry = ms_map_put(&chains->by_key, key_of(&chain));
    entry->number = entry->number ?: add_link(chains, chain);
    return (uint32_t)entry->number;
}

static char *local_text(const struct ms_object_table *table, const struct ms_step *step)
{
    struct ms_objects objects = table->types.objects;
    uint64_t name = ms_local_name(table->types.objects, step->key, step->number);
    ms_autofree char *variable =
        name ? ms_heap_str(objects, name, NAME_SIZE_MAX) : ms_strdup("(temporary)");
    ms_autofree char *function = ms_heap_str(
        objects, ms_copy_word(table->copy, step->key + objects.layout->code_name), NAME_SIZE_MAX);
    return ms_format(" → %s() → %s", function, variable);
}

static char *make_text(const struct ms_object_table *table, const struct ms_step *step)
{
    if (step->kind == MS_STEP_UNNAMED)
        return ms_format(" → %s", step->text);
    if (step->kind == MS_STEP_LOCAL)
        return local_text(table, step);
    bool is_key = step->kind == MS_STEP_VALUE;
    ms_autofree char *name =
        ms_heap_str(table->types.objects, step->key, is_key ? KEY_SIZE_MAX : NAME_SIZE_MAX);
    return is_key ? ms_format("['%s']", name) : ms_format(".%s", name);
}

static bool is_str(const struct ms_object_table *table, uint64_t address)
{
    uint32_t object = ms_live_object_at(table, address);
    return object != MS_NO_OBJECT && ms_type_of(table, object)->shape == MS_SHAPE_STR;
}

/* Returns the text of @step. Keys of ordinary dicts may be secrets, and are hidden by default. */
static const char *text_of(struct ms_chains *chains, bool in_namespace, struct ms_step step,
                           const char *type)
{
    if (step.kind == MS_STEP_TEXT || step.kind == MS_STEP_INNER_PART)
        return step.text;
    if (step.kind == MS_STEP_VALUE) {
        bool is_shown = in_namespace || (chains->shows_keys && step.number <= RECORD_SIZE_MAX);
        if (!is_shown || !is_str(chains->table, step.key))
            return "[*]";
        step = (struct ms_step){.kind = in_namespace ? MS_STEP_ATTRIBUTE : MS_STEP_VALUE,
                                .key = step.key};
    }
    if (step.kind == MS_STEP_GUESSED || step.kind == MS_STEP_UNNAMED)
        step = (struct ms_step){.kind = MS_STEP_UNNAMED, .text = type, .key = (uintptr_t)type};
    uint64_t key = ms_hash_pair(step.key, step.number << 3 | step.kind);
    const char *text = ms_map_get(&chains->texts, key);
    if (text || chains->texts.count >= LINKS_MAX)
        return text ?: skipped_steps;
    text = ms_heap_snapshot_keep(chains->table->types.snapshot, make_text(chains->table, &step));
    ms_map_put(&chains->texts, key)->pointer = (void *)text;
    return text;
}

/* Returns the nearest ancestor with @chain's step and type if it has REPEATS_MAX such, or 0. */
static uint32_t find_repeat(const struct ms_chains *chains, const struct ms_chain *chain)
{
    uint32_t nearest = 0;
    unsigned repeats_seen = 0;
    for (uint32_t at = chain->parent; at; at = chains->links.items[at].chain.parent) {
        const struct ms_chain *link = &chains->links.items[at].chain;
        if (link->step != chain->step || link->type != chain->type)
            continue;
        nearest = nearest ?: at;
        repeats_seen++;
    }
    return repeats_seen >= REPEATS_MAX && !chain->is_inner_part ? nearest : 0;
}

static uint32_t find_or_add(struct ms_chains *chains, struct ms_chain chain)
{
    const struct ms_chain_link *parent = &chains->links.items[chain.parent];
    if (parent->chain.step == skipped_steps) {
        chain = (struct ms_chain){
            .parent = parent->chain.parent, .step = skipped_steps, .type = chain.type};
    } else if (parent->depth >= DEPTH_MAX) {
        chain =
            (struct ms_chain){.parent = chain.parent, .step = skipped_steps, .type = chain.type};
    } else if (chains->links.count >= LINKS_MAX) {
        const struct ms_map_entry *known = ms_map_find(&chains->by_key, key_of(&chain));
        if (known)
            return (uint32_t)known->number;
        chain =
            (struct ms_chain){.parent = chain.parent, .step = skipped_steps, .type = chain.type};
    }
    struct ms_map_entry *entry = ms_map_put(&chains->by_key, key_of(&chain));
    if (!entry->number) {
        uint32_t repeat = find_repeat(chains, &chain);
        chains->links.items[repeat].chain.repeats = repeat != 0;
        entry->number = repeat ?: add_link(chains, chain);
    }
    return (uint32_t)entry->number;
}

uint32_t ms_chains_extend(struct ms_chains *chains, uint32_t parent, const struct ms_step *step,
                          uint32_t object)
{
    const char *type = ms_type_of(chains->table, object)->name;
    bool in_namespace = chains->links.items[parent].chain.is_inner_part;
    uint32_t number =
        find_or_add(chains, (struct ms_chain){.parent = parent,
                                              .step = text_of(chains, in_namespace, *step, type),
                                              .type = type,
                                              .is_inner_part = step->kind == MS_STEP_INNER_PART});
    chains->links.items[number].chain.count++;
    chains->links.items[number].chain.bytes += ms_size_of(chains->table, object);
    return number;
}

void ms_chains_free(struct ms_chains *chains)
{
    ms_vec_free(&chains->links);
    ms_map_free(&chains->by_key);
    ms_map_free(&chains->texts);
}
