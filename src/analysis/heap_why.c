/*
 * Finds the type that a user names, and the chains that lead to its instances. heap_findings.h
 * declares it, for `memspy heap --why`.
 */
#include <string.h>

#include "memspy/analysis/heap_findings.h"
#include "memspy/base/text.h"

/* The most candidates that an error message lists. */
#define NAMES_OFFERED_MAX 5

enum likeness {
    CONTAINS,
    ENDS_WITH,
    IS,
};

static bool is_like(const char *type, const char *name, enum likeness likeness)
{
    if (likeness == ENDS_WITH)
        return ms_ends_with(type, name) && strlen(type) > strlen(name) &&
               type[strlen(type) - strlen(name) - 1] == '.';
    return likeness == IS ? strcmp(type, name) == 0 : strcasestr(type, name) != NULL;
}

static const struct ms_type_total *find_type(const struct ms_heap_snapshot *snapshot,
                                             const char *name, struct ms_error *err)
{
    for (int likeness = IS; likeness >= CONTAINS; likeness--) {
        const struct ms_type_total *found = NULL;
        size_t count = 0;
        struct ms_text_stream stream;
        FILE *out = ms_text_stream_open(&stream);
        ms_vec_each(type, &snapshot->types) {
            if (!is_like(type->name, name, likeness))
                continue;
            found = type;
            if (count++ < NAMES_OFFERED_MAX)
                fprintf(out, "%s%s", count > 1 ? ", " : "", type->name);
        }
        ms_autofree char *names = ms_text_stream_close(&stream);
        if (count == 1 && likeness != CONTAINS)
            return found;
        if (!count)
            continue;
        ms_error_set(err, MS_ERR_USAGE, "%s '%s': did you mean %s%s?",
                     likeness == CONTAINS ? "no object is of the type" : "several types are called",
                     name, count > 1 ? "one of " : "", names);
        return NULL;
    }
    ms_error_set(err, MS_ERR_USAGE, "no object is of the type '%s'", name);
    return NULL;
}

struct weighing {
    const struct ms_chain *chains;
    double count;
    double bytes;
};

static double weight_of(const struct weighing *weighing, uint32_t number)
{
    const struct ms_chain *chain = &weighing->chains[number];
    return MS_MAX((double)chain->count / weighing->count, (double)chain->bytes / weighing->bytes);
}

static int heaviest_first(const void *left, const void *right, void *weighing)
{
    uint32_t a = *(const uint32_t *)left;
    uint32_t b = *(const uint32_t *)right;
    return MS_COMPARE(weight_of(weighing, b), weight_of(weighing, a)) ?: MS_COMPARE(a, b);
}

const struct ms_type_total *ms_heap_snapshot_explain(const struct ms_heap_snapshot *snapshot,
                                                     const char *name, ms_chain_list *ret,
                                                     struct ms_error *err)
{
    const struct ms_type_total *type = find_type(snapshot, name, err);
    struct weighing weighing = {
        .chains = snapshot->chains.items, .count = type ? (double)type->count : 0, .bytes = 1};
    for (uint32_t i = 1; type && i < snapshot->chains.count; i++) {
        const struct ms_chain *chain = &snapshot->chains.items[i];
        if (!chain->count || strcmp(chain->type, type->name) != 0)
            continue;
        ms_vec_push(ret, i);
        weighing.bytes += (double)chain->bytes;
    }
    if (!type || !ret->count)
        return type;
    weighing.count = MS_MAX(weighing.count, 1);
    weighing.bytes = MS_MAX(weighing.bytes, (double)type->bytes);
    qsort_r(ret->items, ret->count, sizeof(*ret->items), heaviest_first, &weighing);
    return type;
}
