#include <string.h>

#include "memspy/base/alloc.h"
#include "memspy/base/text.h"
#include "memspy/report/formats.h"
#include "memspy/report/report.h"

static const struct ms_format formats[] = {
    {"capture", {".mspy"}, MS_FORMAT_TIMED | MS_FORMAT_BINARY, ms_write_capture},
    {"html", {".html", ".htm"}, MS_FORMAT_TIMED | MS_FORMAT_COMPARES, ms_write_html},
    {"svg", {".svg"}, MS_FORMAT_COMPARES, ms_write_svg},
    {"collapsed",
     {".folded", ".collapsed"},
     MS_FORMAT_COMPARES | MS_FORMAT_PRINTED,
     ms_write_collapsed},
    {"speedscope", {".speedscope.json", ".speedscope"}, MS_FORMAT_TIMED, ms_write_speedscope},
    {"pprof", {".pb.gz", ".pprof"}, MS_FORMAT_BINARY, ms_write_pprof},
    {"chrome",
     {".trace.json", ".chrome.json"},
     MS_FORMAT_TIMED | MS_FORMAT_TIME_ONLY,
     ms_write_chrome},
    {"text", {".txt"}, MS_FORMAT_COMPARES | MS_FORMAT_PRINTED, ms_write_text},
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
