#include "memspy/analysis/heap_findings.h"

#include <string.h>

#include "memspy/base/text.h"

/* A holder with this share of its bytes in one child is left out in favour of that child. */
#define PASSING_SHARE 0.8
/* The most rows in a list of holders, which bounds the size of a report. */
#define HOLDERS_MAX 200
/* In objects: this much growth between two snapshots raises any suspect's confidence. */
#define GROWTH_TO_SUSPECT 20
/* So does this much in bytes, with any in objects. */
#define BYTES_GROWTH_TO_SUSPECT ((int64_t)256 << 10)

static uint64_t hash_of(const char *text)
{
    return ms_hash_bytes(text, strlen(text));
}

static int by_change(const void *left, const void *right)
{
    const struct ms_type_row *a = left;
    const struct ms_type_row *b = right;
    return MS_COMPARE(b->bytes_change, a->bytes_change) ?: strcmp(a->total.name, b->total.name);
}

static void list_types(struct ms_findings *findings)
{
    struct ms_map by_name = {0};
    ms_vec_each(type, &findings->snapshot->types) {
        ms_vec_push(&findings->types,
                    (struct ms_type_row){*type, (int64_t)type->count, (int64_t)type->bytes});
        ms_map_put(&by_name, hash_of(type->name))->number = findings->types.count;
    }
    for (size_t i = 0; findings->earlier && i < findings->earlier->types.count; i++) {
        const struct ms_type_total *type = &findings->earlier->types.items[i];
        struct ms_map_entry *entry = ms_map_put(&by_name, hash_of(type->name));
        if (!entry->number) {
            ms_vec_push(&findings->types, (struct ms_type_row){{type->name}});
            entry->number = findings->types.count;
        }
        findings->types.items[entry->number - 1].count_change -= (int64_t)type->count;
        findings->types.items[entry->number - 1].bytes_change -= (int64_t)type->bytes;
    }
    ms_map_free(&by_name);
    ms_vec_sort(&findings->types, by_change);
}

/*
 * Returns a hash for each chain, which is the same in any snapshot for the same steps and types.
 * The caller frees the result.
 */
static uint64_t *name_chains(const struct ms_heap_snapshot *snapshot)
{
    uint64_t *names = ms_alloc(snapshot->chains.count * sizeof(*names));
    for (uint32_t i = 1; i < snapshot->chains.count; i++) {
        const struct ms_chain *chain = &snapshot->chains.items[i];
        names[i] =
            ms_hash_pair(ms_hash_pair(names[ms_chain_owner(snapshot, i)], hash_of(chain->step)),
                         hash_of(chain->type));
    }
    return names;
}

/* Returns each retainer's bytes that are in none of its children. The caller frees the result. */
static int64_t *own_bytes(const struct ms_heap_snapshot *snapshot)
{
    int64_t *bytes = ms_alloc(snapshot->retainers.count * sizeof(*bytes));
    for (size_t i = 0; i < snapshot->retainers.count; i++) {
        const struct ms_retainer *retainer = &snapshot->retainers.items[i];
        bytes[i] += (int64_t)retainer->bytes;
        bytes[retainer->parent] -= i ? (int64_t)retainer->bytes : 0;
    }
    return bytes;
}

/*
 * Subtracts the earlier snapshot from @changes. Objects can change their dominator and stay the
 * same, so each chain's own bytes are compared and then summed. Those of a chain that has gone
 * count against the nearest holder that has not.
 */
static void subtract_earlier(const struct ms_findings *findings, int64_t *changes)
{
    const struct ms_heap_snapshot *snapshot = findings->snapshot;
    const struct ms_heap_snapshot *earlier = findings->earlier;
    ms_autofree uint64_t *names = name_chains(snapshot);
    ms_autofree uint64_t *earlier_names = name_chains(earlier);
    ms_autofree int64_t *earlier_bytes = own_bytes(earlier);
    ms_autofree uint32_t *counterparts = ms_alloc(earlier->retainers.count * sizeof(*counterparts));
    struct ms_map by_place = {0};
    struct ms_map by_chain = {0};
    for (size_t i = 1; i < snapshot->retainers.count; i++) {
        const struct ms_retainer *retainer = &snapshot->retainers.items[i];
        struct ms_map_entry *entry = ms_map_put(&by_chain, names[retainer->chain]);
        if (!entry->number || retainer->bytes > snapshot->retainers.items[entry->number].bytes)
            entry->number = i;
        ms_map_put(&by_place, ms_hash_pair(retainer->parent, names[retainer->chain]))->number = i;
    }
    for (size_t i = 0; i < earlier->retainers.count; i++) {
        const struct ms_retainer *retainer = &earlier->retainers.items[i];
        uint64_t name = earlier_names[retainer->chain];
        const struct ms_map_entry *entry =
            ms_map_find(&by_place, ms_hash_pair(counterparts[retainer->parent], name))
                ?: ms_map_find(&by_chain, name);
        counterparts[i] = i && entry ? (uint32_t)entry->number : counterparts[retainer->parent];
        changes[counterparts[i]] -= earlier_bytes[i];
        if (entry || !i)
            findings->count_changes[counterparts[i]] -= (int64_t)retainer->count;
    }
    ms_map_free(&by_place);
    ms_map_free(&by_chain);
}

static int64_t *sum_changes(const struct ms_findings *findings, bool compares)
{
    const struct ms_heap_snapshot *snapshot = findings->snapshot;
    int64_t *changes = own_bytes(snapshot);
    if (compares)
        subtract_earlier(findings, changes);
    for (size_t i = snapshot->retainers.count; i-- > 1;)
        changes[snapshot->retainers.items[i].parent] += changes[i];
    return changes;
}

/*
 * Whether a retainer may have a row. A container's row covers its items, unless they are also held
 * from elsewhere.
 */
static bool deserves_row(const struct ms_heap_snapshot *snapshot, uint32_t number)
{
    const struct ms_retainer *retainer = &snapshot->retainers.items[number];
    const struct ms_retainer *parent = &snapshot->retainers.items[retainer->parent];
    if (retainer->count <= 1 || !retainer->parent || !snapshot->chains.items[parent->chain].parent)
        return true;
    return ms_chain_owner(snapshot, retainer->chain) != parent->chain;
}

struct listing {
    bool may_be_listed;
    bool passes_through;
    bool is_link; /* in a linked list or a tree, which is listed by its first object */
    uint32_t bulk;
};

static void find_links(const struct ms_heap_snapshot *snapshot, struct listing *listings)
{
    const struct ms_chain *chains = snapshot->chains.items;
    for (size_t i = snapshot->retainers.count; i-- > 1;) {
        const struct ms_retainer *retainer = &snapshot->retainers.items[i];
        const struct ms_retainer *parent = &snapshot->retainers.items[retainer->parent];
        bool is_recursive = chains[retainer->chain].repeats || listings[i].is_link;
        listings[i].is_link =
            is_recursive && chains[retainer->chain].type == chains[parent->chain].type;
        if (!listings[i].is_link)
            continue;
        listings[retainer->parent].is_link = true;
        if (retainer->bytes > parent->bytes / 2)
            listings[retainer->parent].bulk = listings[i].bulk ?: (uint32_t)i;
    }
}

struct weighed_row {
    int64_t weight;
    struct ms_holder_row row;
};

static int heaviest_first(const void *left, const void *right)
{
    const struct weighed_row *a = left;
    const struct weighed_row *b = right;
    return MS_COMPARE(b->weight, a->weight) ?: MS_COMPARE(a->row.retainer, b->row.retainer);
}

static void list_holders(const struct ms_findings *findings, const int64_t *weights,
                         ms_holder_rows *ret)
{
    const struct ms_heap_snapshot *snapshot = findings->snapshot;
    const struct ms_retainer *retainers = snapshot->retainers.items;
    ms_autofree struct listing *listings = ms_alloc(snapshot->retainers.count * sizeof(*listings));
    MS_VEC(struct weighed_row) rows = {0};
    listings[0].may_be_listed = true;
    find_links(snapshot, listings);
    for (uint32_t i = 1; i < snapshot->retainers.count; i++) {
        struct listing *parent = &listings[retainers[i].parent];
        listings[i].may_be_listed = parent->may_be_listed && !listings[i].is_link &&
                                    retainers[retainers[i].parent].count <= 1 &&
                                    deserves_row(snapshot, i);
        parent->passes_through |=
            listings[i].may_be_listed &&
            (double)weights[i] >= PASSING_SHARE * (double)weights[retainers[i].parent];
        if (!parent->bulk && retainers[i].count > 1 &&
            weights[i] > weights[retainers[i].parent] / 2)
            parent->bulk = i;
    }
    for (uint32_t i = 1; i < snapshot->retainers.count; i++) {
        if (listings[i].may_be_listed && !listings[i].passes_through && weights[i] > 0)
            ms_vec_push(&rows,
                        (struct weighed_row){weights[i],
                                             {i, findings->retainer_changes[i], listings[i].bulk,
                                              findings->count_changes[listings[i].bulk ?: i]}});
    }
    ms_vec_sort(&rows, heaviest_first);
    for (size_t i = 0; i < MS_MIN(rows.count, HOLDERS_MAX); i++)
        ms_vec_push(ret, rows.items[i].row);
    ms_vec_free(&rows);
}

static int by_growth_then_count(const void *left, const void *right)
{
    const struct ms_suspect_row *a = left;
    const struct ms_suspect_row *b = right;
    return MS_COMPARE(b->change, a->change) ?: MS_COMPARE(b->suspect->count, a->suspect->count)
               ?: MS_COMPARE(a->suspect, b->suspect);
}

static void list_suspects(struct ms_findings *findings)
{
    const struct ms_heap_snapshot *earlier = findings->earlier;
    bool can_compare = earlier && earlier->was_searched_for_leaks;
    struct ms_map before = {0};
    for (size_t i = 0; can_compare && i < earlier->suspects.count; i++) {
        const struct ms_suspect *suspect = &earlier->suspects.items[i];
        ms_map_put(&before, hash_of(suspect->type) + suspect->kind)->pointer = (void *)suspect;
    }
    ms_vec_each(suspect, &findings->snapshot->suspects) {
        struct ms_suspect_row row = {.suspect = suspect, .confidence = suspect->confidence};
        const struct ms_suspect *was =
            ms_map_get(&before, hash_of(suspect->type) + suspect->kind) ?: &(struct ms_suspect){0};
        row.change = can_compare ? (int64_t)(suspect->count - was->count) : 0;
        /* A few blocks more can be any library's start, so only their bytes count. */
        bool grew_much = (row.change >= GROWTH_TO_SUSPECT && suspect->kind != MS_SUSPECT_BLOCK) ||
                         (int64_t)(suspect->bytes - was->bytes) >= BYTES_GROWTH_TO_SUSPECT;
        if (row.change > 0 && (row.confidence == MS_CONFIDENCE_MEDIUM || grew_much))
            row.confidence = MS_MIN(row.confidence + 1, MS_CONFIDENCE_HIGH);
        if (row.confidence > MS_CONFIDENCE_LOW)
            ms_vec_push(&findings->suspects, row);
    }
    ms_map_free(&before);
    ms_vec_sort(&findings->suspects, by_growth_then_count);
}

static void find_changes(struct ms_findings *findings)
{
    const struct ms_heap_snapshot *snapshot = findings->snapshot;
    findings->count_changes = ms_alloc(snapshot->retainers.count * sizeof(int64_t));
    for (size_t i = 0; i < snapshot->retainers.count; i++)
        findings->count_changes[i] = (int64_t)snapshot->retainers.items[i].count;
    findings->retainer_changes = sum_changes(findings, findings->earlier);
}

/* What has shrunk is what would have grown from the later snapshot to the earlier. */
static void list_shrinkers(struct ms_findings *findings, const struct ms_heap_snapshot *earlier)
{
    struct ms_findings backwards = {.snapshot = earlier, .earlier = findings->snapshot};
    find_changes(&backwards);
    list_holders(&backwards, backwards.retainer_changes, &findings->shrinkers);
    ms_vec_each(row, &findings->shrinkers) {
        row->change = -row->change;
        row->count_change = -row->count_change;
    }
    ms_findings_free(&backwards);
}

void ms_findings_build(struct ms_findings *findings, const struct ms_heap_snapshot *snapshot,
                       const struct ms_heap_snapshot *earlier)
{
    *findings = (struct ms_findings){.snapshot = snapshot, .earlier = earlier};
    ms_autofree int64_t *sizes = sum_changes(findings, false);
    find_changes(findings);
    list_types(findings);
    list_holders(findings, sizes, &findings->holders);
    if (earlier) {
        list_holders(findings, findings->retainer_changes, &findings->growers);
        list_shrinkers(findings, earlier);
    }
    list_suspects(findings);
}

void ms_findings_free(struct ms_findings *findings)
{
    ms_vec_free(&findings->types);
    ms_vec_free(&findings->holders);
    ms_vec_free(&findings->growers);
    ms_vec_free(&findings->shrinkers);
    ms_vec_free(&findings->suspects);
    free(ms_steal(findings->retainer_changes));
    free(ms_steal(findings->count_changes));
}

const struct ms_member_process *ms_earlier_process(const struct ms_findings *findings,
                                                   const struct ms_member_process *process)
{
    for (size_t i = 0; findings->earlier && i < findings->earlier->processes.count; i++) {
        if (findings->earlier->processes.items[i].pid == process->pid)
            return &findings->earlier->processes.items[i];
    }
    return NULL;
}

bool ms_member_holder_change(const struct ms_member_holder *holder,
                             const struct ms_member_process *earlier, int64_t *ret)
{
    uint64_t smallest = earlier->holders.count ? ms_vec_last(&earlier->holders)->bytes : 0;
    bool had_child = false;
    ms_vec_each(was, &earlier->holders) {
        if (strcmp(was->path, holder->path) == 0) {
            *ret = (int64_t)(holder->bytes - was->bytes);
            return true;
        }
        had_child |= ms_starts_with(was->path, holder->path) &&
                     strchr(".[{ ", was->path[strlen(holder->path)]);
    }
    *ret = had_child ? 0 : (int64_t)(holder->bytes - MS_MIN(holder->bytes, smallest));
    return !had_child;
}
