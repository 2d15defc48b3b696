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
/* The most branches in the list of one chain. Walking a longer one is slower than hashing. */
#define LISTED_BRANCHES_MAX 8

static const char skipped_steps[] = " → …";

static uint32_t add_link(struct ms_chains *chains, struct ms_chain_link link)
{
    if (!chains->links.count) {
        ms_vec_push(&chains->links, (struct ms_chain_link){{.step = "", .type = "root"}});
        ms_vec_push(&chains->roots, 0);
    }
    uint32_t number = (uint32_t)chains->links.count;
    uint32_t root = chains->roots.items[link.chain.parent] ?: number;
    link.depth = chains->links.items[link.chain.parent].depth + 1;
    ms_vec_push(&chains->links, link);
    ms_vec_push(&chains->roots, root);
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

static const char *find_text(struct ms_chains *chains, const struct ms_step *step)
{
    uint64_t key = ms_hash_pair(step->key, step->number << 3 | step->kind);
    const char *text = ms_map_get(&chains->texts, key);
    if (text || chains->texts.count >= DATA_LINKS_MAX)
        return text ?: skipped_steps;
    text = ms_heap_snapshot_keep(chains->table->types.snapshot, make_text(chains->table, step));
    ms_map_put(&chains->texts, key)->pointer = (void *)text;
    return text;
}

/* Returns the text of @step. Keys of ordinary dicts may be secrets, and are hidden by default. */
static const char *text_of(struct ms_chains *chains, bool in_namespace, const struct ms_step *step,
                           const char *type)
{
    if (step->text)
        return step->text;
    enum ms_step_kind kind = step->kind;
    uint64_t key = step->key;
    uint64_t number = step->number;
    if (kind == MS_STEP_VALUE) {
        bool is_shown = in_namespace || (chains->shows_keys && number <= RECORD_SIZE_MAX);
        if (!is_shown || !is_str(chains->table, key))
            return "[*]";
        kind = in_namespace ? MS_STEP_ATTRIBUTE : MS_STEP_VALUE;
        number = 0;
    } else if (is_unnamed(step)) {
        kind = MS_STEP_UNNAMED;
        key = (uintptr_t)type;
        number = 0;
    }
    uint64_t number_and_kind = number << 3 | kind;
    __auto_type recent = &chains->recent_texts[(key / 16 + number) % MS_RECENT_TEXTS];
    if (!recent->text || recent->key != key || recent->number_and_kind != number_and_kind) {
        struct ms_step plain = {.kind = kind, .text = type, .key = key, .number = number};
        *recent = (__typeof__(*recent)){key, number_and_kind, find_text(chains, &plain)};
    }
    return recent->text;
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

static uint32_t branch_bit(const struct ms_chain *chain)
{
    uint32_t mixed = (uint32_t)((uintptr_t)chain->step + 3 * (uintptr_t)chain->type);
    return UINT32_C(1) << (mixed * UINT32_C(0x9e3779b1) >> 27);
}

/* Returns the chain that the step of @chain has led to before, or 0. */
static inline uint32_t find_branch(const struct ms_chains *chains, const struct ms_chain *chain)
{
    const struct ms_chain_link *parent = &chains->links.items[chain->parent];
    if (!(parent->branch_bits & branch_bit(chain)))
        return 0;
    for (uint32_t at = parent->last_branch; at;) {
        const struct ms_chain_branch *branch = &chains->branches.items[at - 1];
        if (branch->step == chain->step && branch->type == chain->type &&
            branch->is_guessed == chain->is_guessed)
            return branch->chain;
        at = branch->previous;
    }
    const struct ms_map_entry *entry = parent->branch_count > LISTED_BRANCHES_MAX
                                           ? ms_map_find(&chains->by_key, key_of(chain))
                                           : NULL;
    return entry ? (uint32_t)entry->number : 0;
}

static void add_branch(struct ms_chains *chains, const struct ms_chain *chain, uint32_t number)
{
    struct ms_chain_link *parent = &chains->links.items[chain->parent];
    parent->branch_bits |= branch_bit(chain);
    if (++parent->branch_count > LISTED_BRANCHES_MAX) {
        while (parent->last_branch) {
            const struct ms_chain_branch *branch = &chains->branches.items[parent->last_branch - 1];
            struct ms_chain listed = {.parent = chain->parent,
                                      .step = branch->step,
                                      .type = branch->type,
                                      .is_guessed = branch->is_guessed};
            ms_map_put(&chains->by_key, key_of(&listed))->number = branch->chain;
            parent->last_branch = branch->previous;
        }
        ms_map_put(&chains->by_key, key_of(chain))->number = number;
        return;
    }
    ms_vec_push(&chains->branches, (struct ms_chain_branch){.step = chain->step,
                                                            .type = chain->type,
                                                            .chain = number,
                                                            .previous = parent->last_branch,
                                                            .is_guessed = chain->is_guessed});
    parent->last_branch = (uint32_t)chains->branches.count;
}

/* Replaces the step of @chain, which is new, with skipped_steps if it is past a limit. */
static bool skip_if_past_limits(const struct ms_chains *chains, struct ms_chain *chain)
{
    const struct ms_chain_link *parent = &chains->links.items[chain->parent];
    bool is_skipping = parent->chain.step == skipped_steps;
    if (!is_skipping && parent->depth < DEPTH_MAX &&
        chains->links.count < (parent->meaning.is_in_code ? LINKS_MAX : DATA_LINKS_MAX))
        return false;
    *chain = (struct ms_chain){.parent = is_skipping ? parent->chain.parent : chain->parent,
                               .step = skipped_steps,
                               .type = chain->type,
                               .is_guessed = chain->is_guessed};
    return true;
}

/* Returns the chain for a step that find_branch does not know. */
static uint32_t add_chain(struct ms_chains *chains, struct ms_chain chain,
                          const struct ms_heap_type *type, bool is_step_unnamed)
{
    uint32_t known = skip_if_past_limits(chains, &chain) ? find_branch(chains, &chain) : 0;
    if (known)
        return known;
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
    uint32_t number = repeat ?: add_link(chains, link);
    add_branch(chains, &chain, number);
    return number;
}

uint32_t ms_chains_extend(struct ms_chains *chains, uint32_t parent, const struct ms_step *step,
                          uint32_t object, const char *task)
{
    const struct ms_heap_type *type = ms_type_of(chains->table, object);
    const struct ms_chain_link *before = &chains->links.items[parent];
    struct ms_chain chain = {.parent = parent,
                             .step =
                                 text_of(chains, before->meaning.is_namespace, step, type->name),
                             .type = type->name,
                             .is_inner_part = step->kind == MS_STEP_INNER_PART,
                             .is_guessed = step->is_guess || before->chain.is_guessed};
    /* The step from a callback to its task says nothing. */
    bool is_from_callback = before->chain.is_inner_part && !before->meaning.is_namespace;
    if (task)
        chain.step =
            with_task(chains, is_unnamed(step) || is_from_callback ? "" : chain.step, task);
    uint32_t number =
        find_branch(chains, &chain) ?: add_chain(chains, chain, type, is_unnamed(step));
    chains->links.items[number].chain.count++;
    chains->links.items[number].chain.bytes += ms_size_of(chains->table, object);
    return number;
}

void ms_chains_free(struct ms_chains *chains)
{
    ms_vec_free(&chains->links);
    ms_vec_free(&chains->roots);
    ms_vec_free(&chains->branches);
    ms_map_free(&chains->by_key);
    ms_map_free(&chains->texts);
}
