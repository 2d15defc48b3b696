#include "memspy/heap/native_owners.h"

enum source {
    FROM_OBJECT,
    FROM_UNUSUAL, /* an object, through a field that similar blocks do not use for pointers */
    FROM_CODE,    /* a class, a module or a C function */
    FROM_LIBRARY, /* static data */
    FROM_RUNTIME, /* the state of the interpreter or of a thread, which has free lists and bytecode
                   */
    FROM_LIST,    /* static data that is the head of a circular list, as of a registry */
    FROM_WEAK,    /* a stack, or unknown memory */
    FROM_DOUBT,   /* any path, after a block that seems to have data */
};

/*
 * The rank of a path's first block, what each pointer to a start adds, and the highest rank. The
 * highest lets an object keep a long chain, such as an autograd graph, from a stale pointer into
 * its middle. A library wins only the few blocks that are near its static data.
 */
static const struct {
    uint8_t first;
    uint8_t step;
    uint8_t last;
} ranks[] = {
    [FROM_OBJECT] = {.first = 0, .step = 1, .last = 12},
    [FROM_UNUSUAL] = {.first = 13, .step = 1, .last = 19},
    [FROM_CODE] = {.first = 1, .step = 4, .last = 26},
    [FROM_LIBRARY] = {.first = 2, .step = 4, .last = 26},
    [FROM_RUNTIME] = {.first = 3, .step = 4, .last = 26},
    [FROM_LIST] = {.first = 0, .step = 4, .last = 26},
    [FROM_WEAK] = {.first = 27, .step = 1, .last = 30},
    [FROM_DOUBT] = {.first = 31, .step = 1, .last = MS_RANKS - 1},
};
/* A pointer into a block, and one in an unusual field, count as this many ordinary ones. */
#define INSIDE_STEPS 4
#define UNUSUAL_STEPS 4

/* Queues @claim, which follows from one of @rank. */
static void claim(struct ms_native_owners *owners, struct ms_native_claim claim, unsigned rank)
{
    rank += claim.steps * ranks[claim.source].step;
    if (claim.source > FROM_UNUSUAL && rank > ranks[FROM_OBJECT].last)
        rank = MS_MAX(rank, ranks[FROM_UNUSUAL].last + 1U);
    rank = MS_MIN(MS_MAX(rank, ranks[claim.source].first), ranks[claim.source].last);
    uint8_t *best = &owners->best_ranks[claim.block];
    if (owners->nodes[claim.block] || (*best && *best <= rank + 1))
        return;
    *best = (uint8_t)(rank + 1);
    ms_vec_push(&owners->claims[rank], claim);
}

/* Adds to @found the claim that follows from @from by @pointer. */
static void propose(struct ms_native_owners *owners, struct ms_native_claim from,
                    struct ms_native_pointer pointer)
{
    from.block = pointer.block;
    from.field = pointer.field;
    from.is_at_node = pointer.kind == MS_POINTER_TO_NODE;
    from.steps += pointer.kind < MS_POINTER_INSIDE ? 0 : INSIDE_STEPS;
    if (pointer.kind == MS_POINTER_STRAY && from.source == FROM_OBJECT)
        from.source = FROM_UNUSUAL;
    ms_vec_push(&owners->found, from);
}

/* Queues the claims in @found, which follow from some of @rank. */
static void claim_found(struct ms_native_owners *owners, unsigned rank)
{
    ms_vec_each(found, &owners->found) {
        if (ms_native_field_is_unusual(&owners->pointers, found->field)) {
            found->steps += found->source == FROM_OBJECT ? 0 : UNUSUAL_STEPS;
            found->source = found->source == FROM_OBJECT ? FROM_UNUSUAL : found->source;
        }
        claim(owners, *found,
              MS_MAX(rank, found->source > FROM_UNUSUAL ? ranks[found->source].first : 0));
    }
    owners->found.count = 0;
}

static void propose_address(struct ms_native_owners *owners, struct ms_native_claim from,
                            uint64_t address)
{
    struct ms_native_pointer pointer;
    if (!ms_native_field_read(&owners->pointers, from.field, address, &pointer))
        return;
    /* The interpreter's state has bytecode, many of whose words are addresses in a low heap. */
    struct ms_range range = owners->blocks.ranges[pointer.block];
    if (from.source == FROM_RUNTIME && address <= UINT32_MAX && pointer.kind >= MS_POINTER_INSIDE &&
        range.end - range.start > MS_PAGE_SIZE)
        return;
    if ((from.source == FROM_LIBRARY || from.source == FROM_RUNTIME) &&
        ms_is_linked_to_static_data(&owners->blocks, pointer.block))
        from.source = FROM_LIST;
    propose(owners, from, pointer);
}

void ms_native_owners_suggest(struct ms_native_owners *owners, uint32_t node, uint32_t block)
{
    claim(owners, (struct ms_native_claim){.block = block, .node = node, .source = FROM_DOUBT}, 0);
}

static enum source source_of_root(const struct ms_block_root *root)
{
    if (root->is_weak)
        return FROM_WEAK;
    return root->has_stale_words ? FROM_RUNTIME : FROM_LIBRARY;
}

void ms_native_owners_init(struct ms_native_owners *owners, struct ms_reach *reach,
                           const struct ms_roots *roots)
{
    const struct ms_space *space = &reach->table->input->space;
    *owners = (struct ms_native_owners){
        .reach = reach, .pointers = {.blocks = &owners->blocks}, .next_node = 1};
    ms_native_blocks_list(&owners->blocks, reach->table);
    owners->nodes = ms_space_new(space, uint32_t, owners->blocks.count);
    owners->best_ranks = ms_space_new(space, uint8_t, owners->blocks.count);
    ms_vec_each(root, &roots->blocks)
        propose_address(
            owners,
            (struct ms_native_claim){.node = ms_reach_root(reach, root->name, root->type),
                                     .source = source_of_root(root)},
            root->address);
    claim_found(owners, 0);
}

void ms_native_owners_free(struct ms_native_owners *owners)
{
    ms_native_pointers_free(&owners->pointers);
    ms_native_blocks_free(&owners->blocks);
    ms_space_free(owners->nodes);
    ms_space_free(owners->best_ranks);
    for (size_t rank = 0; rank < MS_RANKS; rank++)
        ms_vec_free(&owners->claims[rank]);
    ms_vec_free(&owners->unread);
    ms_vec_free(&owners->found);
}

struct field_search {
    struct ms_ref_visitor ref_visitor;
    struct ms_native_owners *owners;
    struct ms_native_claim from;
    uint32_t first_field;
};

static void propose_field(struct ms_ref_visitor *ref_visitor, uint64_t address,
                          const struct ms_step *step)
{
    struct field_search *search = (struct field_search *)ref_visitor;
    if (step->kind != MS_STEP_GUESSED)
        return;
    search->from.field = step->number ? ms_native_field_at(search->first_field, step->number) : 0;
    propose_address(search->owners, search->from, address);
}

static enum source source_of(enum ms_role role)
{
    if (role == MS_ROLE_CODE || role == MS_ROLE_BUILT_IN)
        return FROM_CODE;
    return role == MS_ROLE_FILE ? FROM_UNUSUAL : FROM_OBJECT;
}

static void search_new_objects(struct ms_native_owners *owners)
{
    struct ms_reach *reach = owners->reach;
    struct ms_object_table *table = reach->table;
    struct field_search search = {.ref_visitor = {.meet = propose_field}, .owners = owners};
    for (; owners->next_node < reach->graph.count; owners->next_node++) {
        uint32_t object = reach->objects[owners->next_node];
        if (object == MS_NO_OBJECT || !(table->marks[object] & MS_MARK_POINTS_AT_BLOCK))
            continue;
        const struct ms_heap_type *type = ms_type_of(table, object);
        search.from =
            (struct ms_native_claim){.node = owners->next_node, .source = source_of(type->role)};
        search.first_field =
            type->shape == MS_SHAPE_TYPE
                ? 0
                : ms_native_layout_count(&owners->pointers, (uint64_t)type->fields_end,
                                         ~table->type_numbers[object]);
        ms_referents_visit(table, object, &search.ref_visitor);
    }
    claim_found(owners, 0);
}

static void charge(struct ms_native_owners *owners, struct ms_native_claim claim)
{
    uint64_t bytes = ms_native_block_resident(&owners->blocks, claim.block);
    owners->nodes[claim.block] = claim.node;
    ms_reach_charge(owners->reach, claim.node, bytes,
                    claim.source == FROM_DOUBT ||
                        owners->blocks.kinds[claim.block] == MS_BLOCK_REGION);
    if (owners->reach->objects[claim.node] != MS_NO_OBJECT) {
        owners->of_objects.count++;
        owners->of_objects.bytes += bytes;
    }
}

static void follow_to_objects(struct ms_native_owners *owners, struct ms_native_claim from)
{
    struct ms_reach *reach = owners->reach;
    ms_vec_each(object, &owners->pointers.to_objects) {
        bool is_guess = from.source == FROM_DOUBT || owners->pointers.is_data ||
                        reach->table->marks[*object] & MS_MARK_CONTESTED_BLOCKS;
        ms_late_references *references = is_guess ? &reach->guesses : &reach->confirmed;
        if (!reach->nodes[*object])
            ms_vec_push(references, (struct ms_late_reference){from.node, *object});
    }
}

/* Follows the pointers in the block of @first. The nodes of one list or tree are charged at once.
 */
static void follow(struct ms_native_owners *owners, struct ms_native_claim first)
{
    struct ms_native_pointers *pointers = &owners->pointers;
    ms_vec_push(&owners->unread, first);
    while (owners->unread.count) {
        struct ms_native_claim from = owners->unread.items[--owners->unread.count];
        ms_native_pointers_read(pointers, from.block, from.field);
        ms_vec_each(pointer, &pointers->to_blocks) {
            struct ms_native_claim next = from;
            next.block = pointer->block;
            if (owners->nodes[next.block])
                continue;
            if (pointer->kind == MS_POINTER_INNER_LINK && !from.is_at_node)
                pointer->kind = MS_POINTER_STRAY;
            if (pointer->kind <= MS_POINTER_INNER_LINK) {
                charge(owners, next);
                ms_vec_push(&owners->unread, next);
                continue;
            }
            next.source = pointers->is_data ? FROM_DOUBT : from.source;
            next.steps = 1 + (pointers->has_dangling ? UNUSUAL_STEPS : 0);
            propose(owners, next, *pointer);
        }
        follow_to_objects(owners, from);
    }
}

/* Grants the claims of @rank. All get their first blocks before any goes on to further ones. */
static void grant(struct ms_native_owners *owners, unsigned rank)
{
    __auto_type claims = owners->claims[rank];
    size_t granted = 0;
    owners->claims[rank] = (__typeof__(claims)){0};
    ms_vec_each(each, &claims) {
        if (owners->nodes[each->block])
            continue;
        charge(owners, *each);
        claims.items[granted++] = *each;
    }
    for (size_t i = 0; i < granted; i++)
        follow(owners, claims.items[i]);
    claim_found(owners, rank);
    ms_vec_free(&claims);
}

void ms_native_owners_spread(struct ms_native_owners *owners)
{
    struct ms_reach *reach = owners->reach;
    for (;;) {
        ms_reach_follow_confirmed(reach);
        search_new_objects(owners);
        unsigned rank = 0;
        while (rank < MS_RANKS && !owners->claims[rank].count)
            rank++;
        /* Guessed references come before the libraries' last blocks, so that objects keep theirs.
         */
        if (rank > ranks[FROM_UNUSUAL].last && reach->guesses.count)
            ms_reach_follow_guesses(reach);
        else if (rank < MS_RANKS)
            grant(owners, rank);
        else
            return;
    }
}
