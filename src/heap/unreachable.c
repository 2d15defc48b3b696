#include "memspy/heap/unreachable.h"

#include "memspy/heap/annexes.h"
#include "memspy/heap/cycles.h"
#include "memspy/heap/frames.h"
#include "memspy/heap/hidden_pointers.h"
#include "memspy/python/frame.h"

#define FUNCTIONS_MAX 20
#define NAME_SIZE_MAX 400
/* The numbers of objects that give medium confidence. High takes HIGH_FACTOR times as many. */
#define FRAMES_TO_SUSPECT 5
#define INSTANCES_TO_SUSPECT 20
/* Healthy extensions never free the constants that they make as they are imported. */
#define BUILT_INS_TO_SUSPECT 1000
#define CYCLES_TO_SUSPECT 2
#define POINTED_AT_CYCLES_TO_SUSPECT 10
#define HIGH_FACTOR 10
/* With this many bytes unreached, a suspect may be reported for its size. */
#define BYTES_TO_SEARCH ((uint64_t)512 << 10)

struct finding {
    struct ms_suspect suspect;
    uint64_t threshold;
    uint64_t pointed_at;
    struct ms_map functions; /* from a code object to 1 + its index in the suspect's functions */
    struct ms_map chains;    /* the set of chains that end in its objects */
};

struct unreachable {
    struct ms_native_owners *owners;
    struct ms_reach *reach;
    struct ms_object_table *table;
    struct ms_heap_snapshot *snapshot;
    MS_VEC(struct finding) findings;
    struct ms_map by_type;
};

static struct finding *finding_for(struct unreachable *unreachable, enum ms_suspect_kind kind,
                                   const char *type)
{
    struct ms_map_entry *entry =
        ms_map_put(&unreachable->by_type, ms_hash_pair((uintptr_t)type, kind));
    if (!entry->number) {
        ms_vec_push(&unreachable->findings, (struct finding){{kind, .type = type}});
        entry->number = unreachable->findings.count;
    }
    return &unreachable->findings.items[entry->number - 1];
}

static struct finding *finding_of(struct unreachable *unreachable, enum ms_suspect_kind kind,
                                  uint32_t object)
{
    const struct ms_heap_type *type = ms_type_of(unreachable->table, object);
    return finding_for(unreachable, kind,
                       kind == MS_SUSPECT_CYCLE ? type->opaque_base->name : type->name);
}

static const char *root_name(const struct unreachable *unreachable, const char *name)
{
    return ms_heap_snapshot_text(unreachable->snapshot, name);
}

/* Traverses from @tier, and frees it. */
static void spread(struct unreachable *unreachable, struct ms_tier *tier)
{
    ms_reach_spread(unreachable->reach, tier);
    ms_native_owners_spread(unreachable->owners);
    ms_tier_free(tier);
}

/* Traverses from @tier, records each object's chain in its finding, and frees @tier. */
static void spread_suspects(struct unreachable *unreachable, struct ms_tier *tier,
                            enum ms_suspect_kind kind)
{
    struct ms_reach *reach = unreachable->reach;
    ms_reach_spread(reach, tier);
    ms_native_owners_spread(unreachable->owners);
    ms_vec_each(root, &tier->roots) {
        ms_vec_each(entry, &root->entries)
            ms_map_put(&finding_of(unreachable, kind, entry->object)->chains,
                       reach->node_chains[reach->nodes[entry->object]]);
    }
    ms_tier_free(tier);
}

static void count_function(struct unreachable *unreachable, struct finding *finding, uint32_t frame)
{
    const struct ms_object_table *table = unreachable->table;
    struct ms_objects objects = table->types.objects;
    uint64_t code = ms_frame_code(table->types.objects, ms_frame_of(table, frame));
    struct ms_map_entry *entry = ms_map_put(&finding->functions, code);
    if (!entry->number) {
        uint64_t name = ms_copy_word(table->copy, code + objects.layout->code_name);
        uint64_t file = ms_copy_word(table->copy, code + objects.layout->code_file);
        ms_vec_push(&finding->suspect.functions,
                    (struct ms_suspect_function){
                        ms_heap_snapshot_keep(unreachable->snapshot,
                                              ms_heap_str(objects, name, NAME_SIZE_MAX)),
                        ms_heap_snapshot_keep(unreachable->snapshot,
                                              ms_heap_str(objects, file, NAME_SIZE_MAX))});
        entry->number = finding->suspect.functions.count;
    }
    finding->suspect.functions.items[entry->number - 1].count++;
}

static void reach_immortals(struct unreachable *unreachable)
{
    const char *name = root_name(unreachable, "(the interpreter)");
    struct ms_tier tier = {0};
    ms_unreached_each(object, unreachable->reach) {
        if (unreachable->table->marks[object] & MS_MARK_IMMORTAL)
            ms_tier_add(&tier, name, "root", object, NULL);
    }
    spread(unreachable, &tier);
}

struct self_count {
    struct ms_ref_visitor ref_visitor;
    uint64_t address;
    int32_t count;
};

static void count_self(struct ms_ref_visitor *ref_visitor, uint64_t address,
                       const struct ms_step *step)
{
    struct self_count *self = (struct self_count *)ref_visitor;
    self->count += address == self->address && step->kind == MS_STEP_GUESSED;
}

/*
 * Whether @object is unreached and has a reference that nothing explains. Its pointers to itself
 * were not counted, but can be references, as in a ctypes function or a tensor's C struct.
 */
static bool is_unowned(const struct unreachable *unreachable, uint32_t object)
{
    struct ms_object_table *table = unreachable->table;
    struct self_count self = {.ref_visitor = {.meet = count_self},
                              .address = table->addresses[object]};
    if (!ms_is_unreached(unreachable->reach, object) || table->unexplained[object] <= 0 ||
        table->marks[object] & MS_MARK_DEFERRED)
        return false;
    if (ms_type_of(table, object)->flags & MS_TYPE_HAS_GC) {
        self.count = (table->marks[object] & MS_MARK_POINTED_BACK_AT) != 0;
        ms_referents_visit(table, object, &self.ref_visitor);
    }
    return table->unexplained[object] > self.count;
}

static uint64_t threshold_for(const struct ms_heap_type *type)
{
    return type->shape == MS_SHAPE_FRAME ? FRAMES_TO_SUSPECT
           : type->is_class              ? INSTANCES_TO_SUSPECT
                                         : BUILT_INS_TO_SUSPECT;
}

/* Whether there are enough unowned objects, or unreached bytes, for a suspect to be reported. */
static bool may_accuse(const struct unreachable *unreachable)
{
    const struct ms_object_table *table = unreachable->table;
    ms_autofree uint64_t *counts = ms_alloc(table->types.all.count * sizeof(*counts));
    uint64_t unowned = 0;
    uint64_t bytes = 0;
    ms_unreached_each(object, unreachable->reach) {
        bytes += ms_size_of(table, object);
        if (!is_unowned(unreachable, object))
            continue;
        unowned++;
        if (++counts[table->type_numbers[object]] >= threshold_for(ms_type_of(table, object)))
            return true;
    }
    const struct ms_native_owners *owners = unreachable->owners;
    for (uint32_t block = 0; unowned && block < owners->blocks.count; block++)
        bytes += owners->nodes[block] ? 0 : ms_native_block_resident(&owners->blocks, block);
    return unowned && bytes >= BYTES_TO_SEARCH;
}

static void reach_unowned(struct unreachable *unreachable)
{
    const struct ms_object_table *table = unreachable->table;
    const char *name = root_name(unreachable, "(no owner found)");
    struct ms_tier tier = {0};
    ms_unreached_each(object, unreachable->reach) {
        if (!is_unowned(unreachable, object))
            continue;
        const struct ms_heap_type *type = ms_type_of(table, object);
        struct finding *finding = finding_of(unreachable, MS_SUSPECT_REFERENCE, object);
        finding->suspect.count++;
        finding->threshold = threshold_for(type);
        if (type->shape == MS_SHAPE_FRAME)
            count_function(unreachable, finding, object);
        ms_tier_add(&tier, name, "root", object, NULL);
    }
    spread_suspects(unreachable, &tier, MS_SUSPECT_REFERENCE);
}

/*
 * Finds the cycles that the GC cannot see. C memory may hold a cycle whose counts only seem
 * explained, because one of its own pointers is borrowed. So a cycle that C memory points at is
 * skipped, unless it passes through GC-aware objects.
 */
static void reach_unseen_cycles(struct unreachable *unreachable, const struct ms_cycles *cycles)
{
    const struct ms_object_table *table = unreachable->table;
    const char *name = root_name(unreachable, "(uncollectable cycles)");
    uint64_t *is_pointed_at = ms_bits_new(&table->input->space, table->count);
    uint64_t *has_ordinary = ms_bits_new(&table->input->space, table->count);
    ms_unreached_each(object, unreachable->reach) {
        if (cycles->numbers[object] && table->marks[object] & MS_MARK_POINTED_AT)
            ms_bit_set(is_pointed_at, ms_cycle_leader(cycles, object));
        if (cycles->numbers[object] && ms_type_of(table, object)->flags & MS_TYPE_HAS_GC)
            ms_bit_set(has_ordinary, ms_cycle_leader(cycles, object));
    }
    struct ms_tier tier = {0};
    ms_unreached_each(object, unreachable->reach) {
        uint32_t leader = ms_cycle_leader(cycles, object);
        if (!cycles->numbers[object] || !ms_type_of(table, object)->opaque_base ||
            (ms_bit(is_pointed_at, leader) && !ms_bit(has_ordinary, leader)) ||
            !ms_cycle_has_link_at(cycles, object, MS_UNSEEN_LINK))
            continue;
        struct finding *finding = finding_of(unreachable, MS_SUSPECT_CYCLE, object);
        if (!finding->suspect.count++)
            finding->suspect.cycle =
                ms_heap_snapshot_keep(unreachable->snapshot, ms_cycle_text(cycles, object));
        finding->pointed_at += ms_bit(is_pointed_at, leader);
        finding->threshold = CYCLES_TO_SUSPECT;
        ms_tier_add(&tier, name, "root", object, NULL);
    }
    ms_space_release(is_pointed_at);
    ms_space_release(has_ordinary);
    spread_suspects(unreachable, &tier, MS_SUSPECT_CYCLE);
}

/* Garbage is only what the collector is sure to free, so all other cycles are reached before it. */
static void reach_other_cycles(struct unreachable *unreachable, const struct ms_cycles *cycles)
{
    const struct ms_object_table *table = unreachable->table;
    const char *name = root_name(unreachable, "(cycles through native memory)");
    struct ms_tier tier = {0};
    ms_unreached_each(object, unreachable->reach) {
        if ((table->marks[object] & MS_MARK_ANNEXES || ms_type_of(table, object)->opaque_base) &&
            ms_cycle_has_link_at(cycles, object, MS_UNSURE_LINK))
            ms_tier_add(&tier, name, "root", object, NULL);
    }
    spread(unreachable, &tier);
    name = root_name(unreachable, "(garbage that gc.freeze() keeps)");
    ms_cycles_add_entries(cycles, &tier, name, MS_MARK_FROZEN);
    spread(unreachable, &tier);
    /* New garbage can refer to frozen cycles, which will outlive it. */
    ms_unreached_each(object, unreachable->reach) {
        if (table->marks[object] & MS_MARK_FROZEN)
            ms_tier_add(&tier, name, "root", object, NULL);
    }
    spread(unreachable, &tier);
    ms_cycles_add_entries(cycles, &tier, root_name(unreachable, "(cycles that await collection)"),
                          0);
    spread(unreachable, &tier);
}

static int most_frequent_first(const void *left, const void *right)
{
    return MS_COMPARE(((const struct ms_suspect_function *)right)->count,
                      ((const struct ms_suspect_function *)left)->count);
}

static enum ms_confidence confidence_in(const struct finding *finding)
{
    uint64_t count = finding->suspect.count;
    if (finding->pointed_at > count / 2)
        return count >= POINTED_AT_CYCLES_TO_SUSPECT ? MS_CONFIDENCE_MEDIUM : MS_CONFIDENCE_LOW;
    return count >= HIGH_FACTOR * finding->threshold ? MS_CONFIDENCE_HIGH
           : count >= finding->threshold             ? MS_CONFIDENCE_MEDIUM
                                                     : MS_CONFIDENCE_LOW;
}

static void list_suspects(struct unreachable *unreachable)
{
    const struct ms_chains *chains = &unreachable->reach->chains;
    ms_autofree uint64_t *totals = ms_alloc(chains->links.count * sizeof(*totals));
    for (size_t i = chains->links.count; i-- > 1;) {
        totals[i] += chains->links.items[i].chain.bytes;
        totals[chains->links.items[i].chain.parent] += totals[i];
    }
    ms_vec_each(finding, &unreachable->findings) {
        struct ms_suspect suspect = finding->suspect;
        finding->suspect.functions = (__typeof__(suspect.functions)){0};
        ms_map_each(entry, &finding->chains)
            suspect.bytes += totals[entry->key];
        suspect.confidence = confidence_in(finding);
        if (finding->pointed_at <= suspect.count / 2)
            suspect.confidence =
                MS_MAX(suspect.confidence, ms_confidence_by_bytes(suspect.count, suspect.bytes));
        ms_vec_sort(&suspect.functions, most_frequent_first);
        suspect.functions.count = MS_MIN(suspect.functions.count, FUNCTIONS_MAX);
        ms_vec_push(&unreachable->snapshot->suspects, suspect);
    }
}

void ms_unreachable_find(struct ms_native_owners *owners, bool is_exact)
{
    struct ms_reach *reach = owners->reach;
    struct unreachable unreachable = {.owners = owners,
                                      .reach = reach,
                                      .table = reach->table,
                                      .snapshot = reach->table->types.snapshot};
    struct ms_cycles cycles;
    struct ms_tier held = {0};
    reach_immortals(&unreachable);
    if (is_exact && may_accuse(&unreachable))
        ms_hidden_pointers_to_objects(owners);
    reach_unowned(&unreachable);
    ms_annexes_find(owners, &held, root_name(&unreachable, MS_HELD_BY_NATIVE_MEMORY));
    spread(&unreachable, &held);
    ms_cycles_find(&cycles, reach);
    reach_unseen_cycles(&unreachable, &cycles);
    reach_other_cycles(&unreachable, &cycles);
    ms_cycles_free(&cycles);

    if (is_exact)
        list_suspects(&unreachable);
    ms_vec_each(finding, &unreachable.findings) {
        ms_vec_free(&finding->suspect.functions);
        ms_map_free(&finding->functions);
        ms_map_free(&finding->chains);
    }
    ms_vec_free(&unreachable.findings);
    ms_map_free(&unreachable.by_type);
}
