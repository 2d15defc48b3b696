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
/* Imported functions and classes can use up that many, so paths through data get more. */
#define DATA_LINKS_MAX 600000
/* Names and dict keys in a step are cut at these lengths, in bytes. */
#define NAME_SIZE_MAX 120
#define KEY_SIZE_MAX 48
/* A dict with more entries is taken for a collection, not a record, and its keys are not shown. */
#define RECORD_SIZE_MAX 64

static const char skipped_steps[] = " → …";

static uint32_t add_link(struct ms_chains *chains, struct ms_chain_link link)
{
    if (!chains->links.count)
        ms_vec_push(&chains->links, (struct ms_chain_link){{.step = "", .type = "root"}});
    uint32_t number = (uint32_t)chains->links.count;
    const struct ms_chain_link *parent = &chains->links.items[link.chain.parent];
    link.root = parent->root ?: number;
    link.depth = parent->depth + 1;
    ms_vec_push(&chains->links, link);
    return number;
}

static uint64_t key_of(const struct ms_chain *chain)
{
    return ms_hash_pair(
        ms_hash_pair((uint64_t)chain->parent << 1 | chain->is_guessed, (uintptr_t)chain->step),
        (uintptr_t)chain->type);
}

uint32_t ms_chains_root(struct ms_chains *chains, const char *name, const char *type)
{
    struct ms_chain_link link = {
        .chain = {.step = name, .type = ms_heap_snapshot_text(chains->table->types.snapshot, type)},
        .meaning = {.owner_step = name}};
    struct ms_map_entry *entry = ms_map_put(&chains->by_key, key_of(&link.chain));
    entry->number = entry->number ?: add_link(chains, link);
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
    if (step->kind == MS_STEP_CONTEXT_VALUE)
        return ms_format(" → context variable \"%s\"", name);
    return is_key ? ms_format("['%s']", name) : ms_format(".%s", name);
}

static bool is_str(const struct ms_object_table *table, uint64_t address)
{
    uint32_t object = ms_live_object_at(table, address);
    return object != MS_NO_OBJECT && ms_type_of(table, object)->shape == MS_SHAPE_STR;
}

static bool is_unnamed(const struct ms_step *step)
{
    return step->kind <= MS_STEP_UNNAMED && !step->text;
}

/* Returns the text of @step. Keys of ordinary dicts may be secrets, and are hidden by default. */
static const char *text_of(struct ms_chains *chains, bool in_namespace, struct ms_step step,
                           const char *type)
{
    if (step.text)
        return step.text;
    if (step.kind == MS_STEP_VALUE) {
        bool is_shown = in_namespace || (chains->shows_keys && step.number <= RECORD_SIZE_MAX);
        if (!is_shown || !is_str(chains->table, step.key))
            return "[*]";
        step = (struct ms_step){.kind = in_namespace ? MS_STEP_ATTRIBUTE : MS_STEP_VALUE,
                                .key = step.key};
    }
    if (is_unnamed(&step))
        step = (struct ms_step){.kind = MS_STEP_UNNAMED, .text = type, .key = (uintptr_t)type};
    uint64_t key = ms_hash_pair(step.key, step.number << 3 | step.kind);
    const char *text = ms_map_get(&chains->texts, key);
    if (text || chains->texts.count >= DATA_LINKS_MAX)
        return text ?: skipped_steps;
    text = ms_heap_snapshot_keep(chains->table->types.snapshot, make_text(chains->table, &step));
    ms_map_put(&chains->texts, key)->pointer = (void *)text;
    return text;
}

/* Returns @step followed by the label of the task that it leads to. */
static const char *with_task(struct ms_chains *chains, const char *step, const char *task)
{
    struct ms_map_entry *entry =
        ms_map_put(&chains->texts, ms_hash_pair((uintptr_t)task, (uintptr_t)step));
    entry->pointer = entry->pointer
                         ?: (void *)ms_heap_snapshot_keep(chains->table->types.snapshot,
                                                          ms_format("%s → %s", step, task));
    return entry->pointer;
}

/*
 * Returns the nearest ancestor with @chain's step and type if it has REPEATS_MAX such, or 0. An
 * inner part is not shown, so it is folded at once, but only within its owner.
 */
static uint32_t find_repeat(const struct ms_chains *chains, const struct ms_chain *chain)
{
    uint32_t nearest = 0;
    unsigned repeats_seen = 0;
    for (uint32_t at = chain->parent; at; at = chains->links.items[at].chain.parent) {
        const struct ms_chain *link = &chains->links.items[at].chain;
        if (chain->is_inner_part && !link->is_inner_part)
            break;
        if (link->step != chain->step || link->type != chain->type ||
            link->is_guessed != chain->is_guessed)
            continue;
        nearest = nearest ?: at;
        repeats_seen++;
    }
    return repeats_seen >= REPEATS_MAX || chain->is_inner_part ? nearest : 0;
}

/* Replaces the step of @chain with skipped_steps if it is past a limit. */
static struct ms_chain within_limits(const struct ms_chains *chains, struct ms_chain chain)
{
    const struct ms_chain_link *parent = &chains->links.items[chain.parent];
    bool is_skipping = parent->chain.step == skipped_steps;
    if (!is_skipping && parent->depth < DEPTH_MAX &&
        (chains->links.count < (parent->meaning.is_in_code ? LINKS_MAX : DATA_LINKS_MAX) ||
         ms_map_find(&chains->by_key, key_of(&chain))))
        return chain;
    return (struct ms_chain){.parent = is_skipping ? parent->chain.parent : chain.parent,
                             .step = skipped_steps,
                             .type = chain.type,
                             .is_guessed = chain.is_guessed};
}

static uint32_t find_or_add(struct ms_chains *chains, struct ms_chain chain,
                            const struct ms_heap_type *type, bool is_step_unnamed)
{
    struct ms_map_entry *entry = ms_map_put(&chains->by_key, key_of(&chain));
    if (entry->number)
        return (uint32_t)entry->number;
    const struct ms_chain_link *parent = &chains->links.items[chain.parent];
    struct ms_link_naming naming = {.before = parent->meaning,
                                    .source = parent->type,
                                    .target = type,
                                    .is_unnamed = is_step_unnamed};
    struct ms_chain_link link = {.chain = chain, .type = type};
    if (chain.step == skipped_steps)
        link.meaning.is_in_loop = parent->meaning.is_in_loop;
    else
        link.meaning = ms_link_name(&naming, &link.chain);
    uint32_t repeat = find_repeat(chains, &link.chain);
    chains->links.items[repeat].chain.repeats = repeat != 0;
    entry->number = repeat ?: add_link(chains, link);
    return (uint32_t)entry->number;
}

uint32_t ms_chains_extend(struct ms_chains *chains, uint32_t parent, const struct ms_step *step,
                          uint32_t object, const char *task)
{
    const struct ms_heap_type *type = ms_type_of(chains->table, object);
    const struct ms_chain_link *before = &chains->links.items[parent];
    struct ms_chain chain = {.parent = parent,
                             .step =
                                 text_of(chains, before->meaning.is_namespace, *step, type->name),
                             .type = type->name,
                             .is_inner_part = step->kind == MS_STEP_INNER_PART,
                             .is_guessed = step->is_guess || before->chain.is_guessed};
    /* The step from a callback to its task says nothing. */
    bool is_from_callback = before->chain.is_inner_part && !before->meaning.is_namespace;
    if (task)
        chain.step =
            with_task(chains, is_unnamed(step) || is_from_callback ? "" : chain.step, task);
    uint32_t number = find_or_add(chains, within_limits(chains, chain), type, is_unnamed(step));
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
