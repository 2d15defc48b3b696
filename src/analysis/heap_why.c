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

static int most_instances_first(const void *left, const void *right, void *context)
{
    const struct ms_chain *chains = context;
    uint32_t a = *(const uint32_t *)left;
    uint32_t b = *(const uint32_t *)right;
    return MS_COMPARE(chains[b].count, chains[a].count) ?: MS_COMPARE(a, b);
}

const struct ms_type_total *ms_heap_snapshot_explain(const struct ms_heap_snapshot *snapshot,
                                                     const char *name, ms_chain_list *ret,
                                                     struct ms_error *err)
{
    const struct ms_type_total *type = find_type(snapshot, name, err);
    for (uint32_t i = 1; type && i < snapshot->chains.count; i++) {
        if (snapshot->chains.items[i].count &&
            strcmp(snapshot->chains.items[i].type, type->name) == 0)
            ms_vec_push(ret, i);
    }
    if (ret->count)
        qsort_r(ret->items, ret->count, sizeof(*ret->items), most_instances_first,
                snapshot->chains.items);
    return type;
}
