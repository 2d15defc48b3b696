#include <string.h>

#include "memspy/base/text.h"
#include "memspy/heap/snapshot.h"
#include "memspy/report/heap.h"

static void write_snapshot(FILE *out, const struct ms_heap_report *report)
{
    ms_heap_snapshot_write(out, report->findings->census);
}

static const struct ms_heap_format formats[] = {
    {"snapshot", {".mheap"}, write_snapshot},    {"text", {".txt"}, ms_write_heap_text},
    {"json", {".json"}, ms_write_heap_json},     {"html", {".html", ".htm"}, ms_write_heap_html},
    {"dot", {".dot", ".gv"}, ms_write_heap_dot},
};

const struct ms_heap_format *ms_heap_format_named(const char *name)
{
    for (size_t i = 0; i < MS_COUNT(formats); i++) {
        if (strcmp(formats[i].name, name) == 0)
            return &formats[i];
    }
    return NULL;
}

const struct ms_heap_format *ms_heap_format_of_path(const char *path)
{
    for (const struct ms_heap_format *format = formats; format < formats + MS_COUNT(formats);
         format++) {
        if (ms_ends_with(path, format->extensions[0]) ||
            (format->extensions[1] && ms_ends_with(path, format->extensions[1])))
            return format;
    }
    return formats;
}
