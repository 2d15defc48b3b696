#include "memspy/heap/snapshot.h"

#include "memspy/base/alloc.h"
#include "memspy/base/text.h"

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

void ms_heap_snapshot_free(struct ms_heap_snapshot *snapshot)
{
    ms_vec_each(suspect, &snapshot->suspects)
        ms_vec_free(&suspect->functions);
    ms_vec_free(&snapshot->suspects);
    ms_vec_free(&snapshot->notes);
    ms_vec_free(&snapshot->types);
    ms_vec_free(&snapshot->chains);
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
    return kind == MS_SUSPECT_CYCLE ? "uncollectable-cycle" : "unowned-reference";
}

const char *ms_confidence_name(enum ms_confidence confidence)
{
    return (const char *const[]){"low", "medium", "high"}[confidence];
}
