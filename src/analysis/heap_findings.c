#include "memspy/analysis/heap_findings.h"

#include <string.h>

/* A holder with this share of its bytes in one child is left out in favour of that child. */
#define PASSING_SHARE 0.8
#define HOLDERS_MAX 200
/* Whatever the count, this much growth between two censuses is suspect. */
#define GROWTH_TO_SUSPECT 20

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
    ms_vec_each(type, &findings->census->types) {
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

/* The same in any census for the same steps and types. The caller frees them. */
static uint64_t *name_chains(const struct ms_census *census)
{
    uint64_t *names = ms_alloc(census->chains.count * sizeof(*names));
    for (uint32_t i = 1; i < census->chains.count; i++) {
        const struct ms_chain *chain = &census->chains.items[i];
        names[i] =
            ms_hash_pair(ms_hash_pair(names[ms_chain_owner(census, i)], hash_of(chain->step)),
                         hash_of(chain->type));
    }
    return names;
}

/* The bytes of each holding that are in none of its children. The caller frees them. */
static int64_t *own_bytes(const struct ms_census *census)
{
    int64_t *bytes = ms_alloc(census->holdings.count * sizeof(*bytes));
    for (size_t i = 0; i < census->holdings.count; i++) {
        const struct ms_holding *holding = &census->holdings.items[i];
        bytes[i] += (int64_t)holding->bytes;
        bytes[holding->parent] -= i ? (int64_t)holding->bytes : 0;
    }
    return bytes;
}

/*
 * Objects can change their dominator and stay the same, so each chain's own bytes are compared and
 * then summed. Those of a chain that has gone count against the nearest holder that has not.
 */
static void subtract_earlier(const struct ms_findings *findings, int64_t *changes)
{
    const struct ms_census *census = findings->census;
    const struct ms_census *earlier = findings->earlier;
    ms_autofree uint64_t *names = name_chains(census);
    ms_autofree uint64_t *earlier_names = name_chains(earlier);
    ms_autofree int64_t *earlier_bytes = own_bytes(earlier);
    ms_autofree uint32_t *heirs = ms_alloc(earlier->holdings.count * sizeof(*heirs));
    struct ms_map by_place = {0};
    struct ms_map by_chain = {0};
    for (size_t i = 1; i < census->holdings.count; i++) {
        const struct ms_holding *holding = &census->holdings.items[i];
        struct ms_map_entry *entry = ms_map_put(&by_chain, names[holding->chain]);
        if (!entry->number || holding->bytes > census->holdings.items[entry->number].bytes)
            entry->number = i;
        ms_map_put(&by_place, ms_hash_pair(holding->parent, names[holding->chain]))->number = i;
    }
    for (size_t i = 0; i < earlier->holdings.count; i++) {
        const struct ms_holding *holding = &earlier->holdings.items[i];
        uint64_t name = earlier_names[holding->chain];
        const struct ms_map_entry *entry =
            ms_map_find(&by_place, ms_hash_pair(heirs[holding->parent], name))
                ?: ms_map_find(&by_chain, name);
        heirs[i] = i && entry ? (uint32_t)entry->number : heirs[holding->parent];
        changes[heirs[i]] -= earlier_bytes[i];
    }
    ms_map_free(&by_place);
    ms_map_free(&by_chain);
}

static int64_t *sum_changes(const struct ms_findings *findings, bool compares)
{
    const struct ms_census *census = findings->census;
    int64_t *changes = own_bytes(census);
    if (compares)
        subtract_earlier(findings, changes);
    for (size_t i = census->holdings.count; i-- > 1;)
        changes[census->holdings.items[i].parent] += changes[i];
    return changes;
}

/* A container stands for its items, unless they are also held from elsewhere. */
static bool deserves_row(const struct ms_census *census, uint32_t number)
{
    const struct ms_holding *holding = &census->holdings.items[number];
    const struct ms_holding *parent = &census->holdings.items[holding->parent];
    if (holding->count <= 1 || !holding->parent || !census->chains.items[parent->chain].parent)
        return true;
    return ms_chain_owner(census, holding->chain) != parent->chain;
}

struct standing {
    bool may_be_listed;
    bool passes_through;
    bool is_link; /* of a linked list or a tree, for which its first object stands */
    uint32_t bulk;
};

static void find_links(const struct ms_census *census, struct standing *standings)
{
    const struct ms_chain *chains = census->chains.items;
    for (size_t i = census->holdings.count; i-- > 1;) {
        const struct ms_holding *holding = &census->holdings.items[i];
        const struct ms_holding *parent = &census->holdings.items[holding->parent];
        bool leads_round = chains[holding->chain].repeats || standings[i].is_link;
        standings[i].is_link =
            leads_round && chains[holding->chain].type == chains[parent->chain].type;
        if (!standings[i].is_link)
            continue;
        standings[holding->parent].is_link = true;
        if (holding->bytes > parent->bytes / 2)
            standings[holding->parent].bulk = standings[i].bulk ?: (uint32_t)i;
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
    return MS_COMPARE(b->weight, a->weight) ?: MS_COMPARE(a->row.holding, b->row.holding);
}

static void list_holders(const struct ms_findings *findings, const int64_t *weights,
                         ms_holder_rows *ret)
{
    const struct ms_census *census = findings->census;
    const struct ms_holding *holdings = census->holdings.items;
    ms_autofree struct standing *standings = ms_alloc(census->holdings.count * sizeof(*standings));
    MS_VEC(struct weighed_row) rows = {0};
    standings[0].may_be_listed = true;
    find_links(census, standings);
    for (uint32_t i = 1; i < census->holdings.count; i++) {
        struct standing *parent = &standings[holdings[i].parent];
        standings[i].may_be_listed = parent->may_be_listed && !standings[i].is_link &&
                                     holdings[holdings[i].parent].count <= 1 &&
                                     deserves_row(census, i);
        parent->passes_through |=
            standings[i].may_be_listed &&
            (double)weights[i] >= PASSING_SHARE * (double)weights[holdings[i].parent];
        if (!parent->bulk && holdings[i].count > 1 && weights[i] > weights[holdings[i].parent] / 2)
            parent->bulk = i;
    }
    for (uint32_t i = 1; i < census->holdings.count; i++) {
        if (standings[i].may_be_listed && !standings[i].passes_through && weights[i] > 0)
            ms_vec_push(&rows,
                        (struct weighed_row){weights[i],
                                             {i, findings->holding_changes[i], standings[i].bulk}});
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
    const struct ms_census *earlier = findings->earlier;
    bool can_compare = earlier && earlier->was_searched_for_leaks;
    struct ms_map before = {0};
    for (size_t i = 0; can_compare && i < earlier->suspects.count; i++) {
        const struct ms_suspect *suspect = &earlier->suspects.items[i];
        ms_map_put(&before, hash_of(suspect->type) + suspect->kind)->number = suspect->count;
    }
    ms_vec_each(suspect, &findings->census->suspects) {
        struct ms_suspect_row row = {suspect, suspect->confidence};
        if (can_compare)
            row.change =
                (int64_t)(suspect->count -
                          ms_map_put(&before, hash_of(suspect->type) + suspect->kind)->number);
        if (row.confidence == MS_CONFIDENCE_MEDIUM ? row.change > 0
                                                   : row.change >= GROWTH_TO_SUSPECT)
            row.confidence = MS_MIN(row.confidence + 1, MS_CONFIDENCE_HIGH);
        if (row.confidence > MS_CONFIDENCE_LOW)
            ms_vec_push(&findings->suspects, row);
    }
    ms_map_free(&before);
    ms_vec_sort(&findings->suspects, by_growth_then_count);
}

void ms_findings_draw(struct ms_findings *findings, const struct ms_census *census,
                      const struct ms_census *earlier)
{
    *findings = (struct ms_findings){census, earlier};
    ms_autofree int64_t *sizes = sum_changes(findings, false);
    findings->holding_changes = sum_changes(findings, earlier);
    list_types(findings);
    list_holders(findings, sizes, &findings->holders);
    if (earlier)
        list_holders(findings, findings->holding_changes, &findings->growers);
    list_suspects(findings);
}

void ms_findings_free(struct ms_findings *findings)
{
    ms_vec_free(&findings->types);
    ms_vec_free(&findings->holders);
    ms_vec_free(&findings->growers);
    ms_vec_free(&findings->suspects);
    free(ms_steal(findings->holding_changes));
}
