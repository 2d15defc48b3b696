#include "memspy/report/json.h"

#include "memspy/base/alloc.h"
#include "memspy/base/text.h"

/* With ms_alloc, running out of memory is fatal, so no Jansson call needs to check for it. */
__attribute__((constructor)) static void use_own_allocator(void)
{
    json_set_alloc_funcs(ms_alloc, free);
}

json_t *ms_json_label(char *label)
{
    ms_autofree char *owned = label;
    return owned ? json_string(owned) : json_null();
}

json_t *ms_json_text(const char *text)
{
    return ms_json_label(text ? ms_escape_invalid(text) : NULL);
}

json_t *ms_json_shown_text(const char *text)
{
    return ms_json_label(text ? ms_escape(text, "") : NULL);
}

char *ms_json_source(json_t *value)
{
    char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY | JSON_ENSURE_ASCII |
                                       JSON_REAL_PRECISION(15));
    json_decref(value);
    if (!text)
        ms_out_of_memory();
    return text;
}

void ms_json_put(FILE *out, json_t *value)
{
    ms_autofree char *text = ms_json_source(value);
    fputs(text, out);
}

void ms_json_print(FILE *out, json_t *value)
{
    json_dumpf(value, out, MS_JSON_PRINT_FLAGS);
    fputc('\n', out);
    json_decref(value);
}
