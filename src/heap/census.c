#include "memspy/heap/census.h"

#include "memspy/base/alloc.h"
#include "memspy/base/text.h"

const char *ms_census_text(struct ms_census *census, const char *text)
{
    ms_autofree char *safe = ms_escape(text, "");
    return ms_intern(&census->strings, safe);
}

const char *ms_census_keep(struct ms_census *census, char *text)
{
    ms_autofree char *owned = text;
    return ms_census_text(census, owned);
}

void ms_census_note(struct ms_census *census, const char *text)
{
    ms_vec_push(&census->notes, ms_census_text(census, text));
}

void ms_census_free(struct ms_census *census)
{
    ms_vec_each(suspect, &census->suspects)
        ms_vec_free(&suspect->functions);
    ms_vec_free(&census->suspects);
    ms_vec_free(&census->notes);
    ms_vec_free(&census->types);
    ms_vec_free(&census->chains);
    ms_vec_free(&census->holdings);
    ms_strings_free(&census->strings);
    *census = (struct ms_census){0};
}

uint32_t ms_chain_owner(const struct ms_census *census, uint32_t chain)
{
    const struct ms_chain *chains = census->chains.items;
    do
        chain = chains[chain].parent;
    while (chains[chain].is_inner_part);
    return chain;
}

char *ms_chain_text(const struct ms_census *census, uint32_t chain, uint32_t from)
{
    MS_VEC(const char *) steps = {0};
    for (; chain && (chain != from || !steps.count); chain = ms_chain_owner(census, chain))
        ms_vec_push(&steps, census->chains.items[chain].step);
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
