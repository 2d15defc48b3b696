#include <string.h>

#include "memspy/base/alloc.h"
#include "memspy/base/text.h"
#include "memspy/report/formats.h"
#include "memspy/report/report.h"

static const struct ms_format formats[] = {
    {.name = "capture",
     .extensions = {".mspy"},
     .traits = MS_FORMAT_NEEDS_TIMELINE | MS_FORMAT_BINARY,
     .write = ms_write_capture},
    {.name = "html",
     .extensions = {".html", ".htm"},
     .traits = MS_FORMAT_NEEDS_TIMELINE | MS_FORMAT_COMPARES,
     .write = ms_write_html},
    {.name = "svg", .extensions = {".svg"}, .traits = MS_FORMAT_COMPARES, .write = ms_write_svg},
    {.name = "collapsed",
     .extensions = {".folded", ".collapsed"},
     .traits = MS_FORMAT_COMPARES | MS_FORMAT_PRINTED,
     .write = ms_write_collapsed},
    {.name = "speedscope",
     .extensions = {".speedscope.json", ".speedscope"},
     .traits = MS_FORMAT_NEEDS_TIMELINE,
     .write = ms_write_speedscope},
    {.name = "pprof",
     .extensions = {".pb.gz", ".pprof"},
     .traits = MS_FORMAT_BINARY,
     .write = ms_write_pprof},
    {.name = "chrome",
     .extensions = {".trace.json", ".chrome.json"},
     .traits = MS_FORMAT_NEEDS_TIMELINE | MS_FORMAT_TIME_ONLY,
     .write = ms_write_chrome},
    {.name = "text",
     .extensions = {".txt"},
     .traits = MS_FORMAT_COMPARES | MS_FORMAT_PRINTED,
     .write = ms_write_text},
    {.name = "json",
     .extensions = {".json"},
     .traits = MS_FORMAT_COMPARES | MS_FORMAT_PRINTED,
     .write = ms_write_json},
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
