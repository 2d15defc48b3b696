/* The table of heap report formats in heap.h, and how a file's extension selects one. */
#include <string.h>

#include "memspy/base/text.h"
#include "memspy/heap/snapshot_file.h"
#include "memspy/report/heap.h"

static void write_snapshot(FILE *out, const struct ms_heap_report *report)
{
    ms_heap_snapshot_write(out, report->findings->snapshot);
}

static const struct ms_heap_format formats[] = {
    {.name = "snapshot", .extensions = {".mheap"}, .write = write_snapshot},
    {.name = "text", .extensions = {".txt"}, .write = ms_write_heap_text},
    {.name = "json", .extensions = {".json"}, .write = ms_write_heap_json},
    {.name = "html", .extensions = {".html", ".htm"}, .write = ms_write_heap_html},
    {.name = "dot", .extensions = {".dot", ".gv"}, .write = ms_write_heap_dot},
};

const struct ms_heap_format *ms_heap_format_named(const char *name)
{
    for (size_t i = 0; i < MS_COUNT(formats); i++) {
        if (strcmp(formats[i].name, name) == 0)
            return &formats[i];
    }
    return NULL;
}

static bool has_extension(const char *path, const char *extension)
{
    return extension && strlen(path) >= strlen(extension) &&
           strcasecmp(path + strlen(path) - strlen(extension), extension) == 0;
}

const struct ms_heap_format *ms_heap_format_of_path(const char *path)
{
    /* Extensions of memspy's other reports, and of common pictures, documents and archives. */
    static const char *const foreign[] = {
        ".mspy", ".svg", ".folded", ".collapsed", ".speedscope", ".pprof", ".pb",
        ".png",  ".jpg", ".jpeg",   ".gif",       ".webp",       ".pdf",   ".ps",
        ".csv",  ".tsv", ".xlsx",   ".xml",       ".yaml",       ".yml",   ".jsonl",
        ".md",   ".gz",  ".xz",     ".bz2",       ".zst",        ".zip",   ".tar"};
    for (const struct ms_heap_format *format = formats; format < formats + MS_COUNT(formats);
         format++) {
        if (has_extension(path, format->extensions[0]) ||
            has_extension(path, format->extensions[1]))
            return format;
    }
    for (size_t i = 0; i < MS_COUNT(foreign); i++) {
        if (has_extension(path, foreign[i]))
            return NULL;
    }
    return formats;
}
