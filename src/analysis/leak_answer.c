#include "memspy/analysis/leak_answer.h"

#include "memspy/base/alloc.h"
#include "memspy/base/text.h"

const char *ms_leak_answer_keep(struct ms_leak_answer *answer, char *text)
{
    ms_autofree char *owned = text;
    return ms_intern(&answer->strings, owned);
}

void ms_leak_answer_note(struct ms_leak_answer *answer, char *text)
{
    ms_autofree char *raw = text;
    ms_vec_push(&answer->notes, ms_leak_answer_keep(answer, ms_escape(raw, "")));
}

void ms_leak_answer_free(struct ms_leak_answer *answer)
{
    ms_vec_free(&answer->causes);
    ms_vec_free(&answer->others);
    ms_vec_free(&answer->notes);
    ms_strings_free(&answer->strings);
}
