#include <string.h>

#include "memspy/base/alloc.h"
#include "memspy/base/text.h"
#include "memspy/report/report.h"

/* Those without a writer are listed so that their names and extensions never mean anything else. */
static const struct ms_format formats[] = {
    {"collapsed", {".folded", ".collapsed"}, ms_write_collapsed},
    {"text", {".txt"}, ms_write_text},
    {"capture", {".mspy"}, NULL},
    {"html", {".html"}, NULL},
    {"svg", {".svg"}, NULL},
    {"pprof", {".pb.gz"}, NULL},
    {"speedscope", {NULL}, NULL},
    {"chrome", {NULL}, NULL},
};

const struct ms_format *ms_format_named(const char *name)
{
    for (size_t i = 0; i < MS_COUNT(formats); i++) {
        if (strcmp(formats[i].name, name) == 0)
            return &formats[i];
    }
    return NULL;
}

const struct ms_format *ms_format_of_path(const char *path)
{
    for (size_t i = 0; i < MS_COUNT(formats); i++) {
        for (size_t j = 0; j < MS_COUNT(formats[i].extensions); j++) {
            if (formats[i].extensions[j] && ms_ends_with(path, formats[i].extensions[j]))
                return &formats[i];
        }
    }
    return NULL;
}
