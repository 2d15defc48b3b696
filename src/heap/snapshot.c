#include "memspy/heap/snapshot.h"

#include "memspy/base/alloc.h"
#include "memspy/base/text.h"

/*
 * The bytes that give medium confidence in a leak. A healthy library may keep one large table on
 * purpose, so a few things need more. High confidence needs both that and many things.
 */
#define SUSPECT_BYTES ((uint64_t)1 << 20)
#define SUSPECT_BYTES_OF_FEW ((uint64_t)8 << 20)
#define FEW 3
#define MANY 20

const char *ms_heap_snapshot_text(struct ms_heap_snapshot *snapshot, const char *text)
{
    ms_autofree char *safe = ms_escape(text, "");
    return ms_intern(&snapshot->strings, safe);
}

const char *ms_heap_snapshot_keep(struct ms_heap_snapshot *snapshot, char *text)
{
    ms_autofree char *owned = text;
    return ms_heap_snapshot_text(snapshot, owned);
}

void ms_heap_snapshot_note(struct ms_heap_snapshot *snapshot, const char *text)
{
    ms_vec_push(&snapshot->notes, ms_heap_snapshot_text(snapshot, text));
}

static int largest_first(const void *left, const void *right)
{
    const struct ms_type_total *a = left;
    const struct ms_type_total *b = right;
    return MS_COMPARE(b->bytes, a->bytes) ?: strcmp(a->name, b->name);
}

static int most_free_first(const void *left, const void *right)
{
    const struct ms_arena *a = left;
    const struct ms_arena *b = right;
    return MS_COMPARE(b->free, a->free) ?: MS_COMPARE(a->kind, b->kind);
}

void ms_heap_snapshot_sort(struct ms_heap_snapshot *snapshot)
{
    ms_vec_sort(&snapshot->types, largest_first);
    ms_vec_sort(&snapshot->arenas, most_free_first);
}

void ms_resident_add_up(struct ms_resident *parts)
{
    parts->allocator_free = parts->python_allocator_free + parts->malloc_free;
    parts->total = parts->python_objects + parts->allocator_free + parts->native_heap +
                   parts->files + parts->other;
}

void ms_heap_snapshot_free(struct ms_heap_snapshot *snapshot)
{
    ms_vec_each(suspect, &snapshot->suspects)
        ms_vec_free(&suspect->functions);
    ms_vec_free(&snapshot->suspects);
    ms_vec_each(process, &snapshot->processes)
        ms_vec_free(&process->holders);
    ms_vec_free(&snapshot->processes);
    ms_vec_free(&snapshot->arenas);
    ms_vec_free(&snapshot->notes);
    ms_vec_free(&snapshot->types);
    ms_vec_free(&snapshot->chains);
    ms_vec_free(&snapshot->containers);
    ms_vec_free(&snapshot->code_lines);
    ms_vec_free(&snapshot->retainers);
    ms_strings_free(&snapshot->strings);
    *snapshot = (struct ms_heap_snapshot){0};
}

uint32_t ms_chain_owner(const struct ms_heap_snapshot *snapshot, uint32_t chain)
{
    const struct ms_chain *chains = snapshot->chains.items;
    do
        chain = chains[chain].parent;
    while (chains[chain].is_inner_part);
    return chain;
}

char *ms_chain_text(const struct ms_heap_snapshot *snapshot, uint32_t chain, uint32_t from)
{
    MS_VEC(const char *) steps = {0};
    for (; chain && (chain != from || !steps.count); chain = ms_chain_owner(snapshot, chain))
        ms_vec_push(&steps, snapshot->chains.items[chain].step);
    struct ms_text_stream stream;
    FILE *out = ms_text_stream_open(&stream);
    for (size_t i = steps.count; i-- > 0;)
        fputs(steps.items[i], out);
    ms_vec_free(&steps);
    return ms_text_stream_close(&stream);
}

const char *ms_suspect_kind_name(enum ms_suspect_kind kind)
{
    return (const char *const[]){"uncollectable-cycle", "unowned-reference", "leaked-block"}[kind];
}

const char *ms_confidence_name(enum ms_confidence confidence)
{
    return (const char *const[]){"low", "medium", "high"}[confidence];
}

enum ms_confidence ms_confidence_by_bytes(uint64_t count, uint64_t bytes)
{
    if (bytes >= SUSPECT_BYTES_OF_FEW)
        return count >= MANY ? MS_CONFIDENCE_HIGH : MS_CONFIDENCE_MEDIUM;
    return bytes >= SUSPECT_BYTES && count > FEW ? MS_CONFIDENCE_MEDIUM : MS_CONFIDENCE_LOW;
}
