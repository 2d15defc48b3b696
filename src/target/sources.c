#include "memspy/target/sources.h"

#include <string.h>
#include <sys/stat.h>

#include "memspy/base/file.h"
#include "memspy/base/shortage.h"

/*
 * Bounds on memory, in bytes: how much of a file is read, the size beyond which the cache is
 * emptied, and the length at which a line is cut.
 */
#define FILE_SIZE_MAX ((size_t)32 << 20)
#define CACHE_BYTES_MAX ((size_t)4 << 20)
#define LINE_LENGTH_MAX 400
/* In seconds. A process's start time and a file's mtime are each known only to the second. */
#define CLOCK_SLACK 2

struct source {
    char *text;
    MS_VEC(const char *) lines;
    bool changed;
};

static void load(struct ms_sources *sources, const char *path, struct source *source)
{
    struct stat info;
    size_t size = 0;
    ms_autoclose int fd = ms_rootfs_open_file(sources->root, path);
    if (fd < 0 || ms_note_if_short(fstat(fd, &info)) < 0)
        return;
    source->changed = info.st_mtime > sources->process_started + CLOCK_SLACK;
    source->text = ms_read_all(fd, FILE_SIZE_MAX, &size);

    /* Python ends a line at \n, \r\n or \r. A file with a NUL in it is not source. */
    char *line = source->text && strlen(source->text) == size ? source->text : NULL;
    if (line && strncmp(line, "\xef\xbb\xbf", 3) == 0)
        line += 3;
    while (line && *line) {
        ms_vec_push(&source->lines, line);
        char *end = line + strcspn(line, "\r\n");
        line = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
        *end = '\0';
    }
    sources->bytes += size + source->lines.count * sizeof(char *);
}

char *ms_sources_line(struct ms_sources *sources, const char *path, int number, bool *changed)
{
    /* Names such as <string> and <frozen os> are not files. */
    if (path[0] == '<' || number <= 0)
        return NULL;
    uint64_t key =
        ms_hash_pair(ms_hash_pair(ms_hash_bytes(path, strlen(path)), (uintptr_t)sources->root),
                     (uint64_t)sources->process_started);
    if (sources->bytes > CACHE_BYTES_MAX && !ms_map_find(&sources->by_path, key))
        ms_sources_free(sources);
    struct ms_map_entry *entry = ms_map_put(&sources->by_path, key);
    if (!entry->pointer) {
        entry->pointer = ms_alloc(sizeof(struct source));
        sources->bytes += sizeof(struct source) + sizeof(*entry);
        load(sources, path, entry->pointer);
    }

    const struct source *source = entry->pointer;
    if ((size_t)number > source->lines.count)
        return NULL;
    const char *line = source->lines.items[number - 1];
    line += strspn(line, " \t\f");
    *changed = source->changed;
    char *text = strlen(line) > LINE_LENGTH_MAX ? ms_format("%.*s...", LINE_LENGTH_MAX, line)
                                                : ms_strdup(line);
    for (char *tab = text; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    return text;
}

void ms_sources_free(struct ms_sources *sources)
{
    ms_map_each(entry, &sources->by_path) {
        struct source *source = entry->pointer;
        ms_vec_free(&source->lines);
        free(source->text);
        free(source);
    }
    ms_map_free(&sources->by_path);
    sources->bytes = 0;
}
