/* Generated C has a comment that starts with "file.pyx":LINE before the code for each statement. */
#include <limits.h>
#include <string.h>

#include "memspy/base/file.h"
#include "memspy/base/intern.h"
#include "memspy/base/text.h"
#include "memspy/native/cython.h"

/* Generated files are read whole, so these bound the memory for one library. */
#define FILE_SIZE_MAX ((size_t)64 << 20)
#define FILES_MAX 16
#define MARKER "/* \""

struct marker {
    uint64_t c_line;
    uint64_t function; /* a hash of the C function that starts here; 0 for a statement */
    const char *file;
    int line;
};

struct generated_file {
    char *folder;
    struct ms_strings strings;
    MS_VEC(struct marker) markers;
};

static uint64_t hash_name(const char *name, size_t length)
{
    return ms_hash_bytes(name, length) | 1;
}

static void scan_line(struct generated_file *file, char *text, uint64_t c_line)
{
    char *indented = text + strspn(text, " ");
    char *end;
    if (ms_starts_with(indented, MARKER) && (end = strstr(indented, "\":")) &&
        end >= indented + strlen(MARKER)) {
        long line = strtol(end + 2, NULL, 10);
        *end = '\0';
        if (line > 0 && line <= INT_MAX)
            ms_vec_push(
                &file->markers,
                (struct marker){.c_line = c_line,
                                .file = ms_intern(&file->strings, indented + strlen(MARKER)),
                                .line = (int)line});
    } else if (ms_starts_with(text, "static ") && (end = strchr(text, '(')) && !strchr(text, ';')) {
        char *name = end;
        while (name[-1] != ' ' && name[-1] != '*')
            name--;
        ms_vec_push(
            &file->markers,
            (struct marker){.c_line = c_line, .function = hash_name(name, (size_t)(end - name))});
    }
}

static char *folder_of(const char *path)
{
    return ms_strndup(path, (size_t)(ms_basename(path) - path));
}

static struct ms_map_entry *entry_for(struct ms_cython_sources *sources, const char *path)
{
    return ms_map_put(&sources->by_path, ms_hash_bytes(path, strlen(path)));
}

void ms_cython_sources_add(struct ms_cython_sources *sources, const char *path, char *text)
{
    struct generated_file *file = entry_for(sources, path)->pointer = ms_alloc(sizeof(*file));
    file->folder = folder_of(path);
    uint64_t number = 0;
    for (char *line; (line = strsep(&text, "\n"));)
        scan_line(file, line, ++number);
}

static const struct generated_file *find_file(struct ms_cython_sources *sources,
                                              const struct ms_binary *binary, const char *path)
{
    if (sources->by_path.count >= FILES_MAX)
        ms_cython_sources_free(sources);
    if (entry_for(sources, path)->pointer)
        return entry_for(sources, path)->pointer;

    ms_autofree char *library_folder = folder_of(binary->path);
    ms_autofree char *beside = ms_format("%s%s", library_folder, ms_basename(path));
    ms_autoclose int fd = ms_rootfs_open_file(binary->root, path);
    bool moved = fd < 0;
    if (moved)
        fd = ms_rootfs_open_file(binary->root, beside);
    ms_autofree char *text = fd < 0 ? NULL : ms_read_all(fd, FILE_SIZE_MAX, NULL);
    ms_cython_sources_add(sources, path, text);

    struct generated_file *file = entry_for(sources, path)->pointer;
    if (moved) {
        free(file->folder);
        file->folder = ms_steal(library_folder);
    }
    return file;
}

void ms_cython_sources_free(struct ms_cython_sources *sources)
{
    ms_map_each(entry, &sources->by_path) {
        struct generated_file *file = entry->pointer;
        ms_strings_free(&file->strings);
        ms_vec_free(&file->markers);
        free(file->folder);
        free(file);
    }
    ms_map_free(&sources->by_path);
}

/*
 * NULL unless the line is in the function @symbol, which it is not if the file was generated anew.
 */
static const struct marker *find_statement(const struct generated_file *file, const char *symbol,
                                           int c_line)
{
    const struct marker *statement = NULL;
    bool confirmed = false;
    for (size_t i = ms_vec_count_up_to(&file->markers, (uint64_t)c_line);
         i-- > 0 && !(confirmed && statement);) {
        const struct marker *marker = &file->markers.items[i];
        if (!marker->function)
            statement = statement ?: marker;
        else if (!confirmed && marker->function != hash_name(symbol, strlen(symbol)))
            return NULL;
        else
            confirmed = true;
    }
    return confirmed ? statement : NULL;
}

static void move_to_source(struct ms_cython_sources *sources, const struct ms_binary *binary,
                           struct ms_location *location)
{
    const struct generated_file *file = find_file(sources, binary, location->file);
    const struct marker *statement = find_statement(file, location->function, location->line);
    if (!statement)
        return;

    /* The comment's path starts at the top package. A full one is better, where it can be had. */
    ms_autofree char *beside = ms_format("%s%s", file->folder, ms_basename(statement->file));
    ms_autoclose int fd = ms_rootfs_open_file(binary->root, beside);
    free(location->file);
    location->file = fd >= 0 ? ms_steal(beside) : ms_strdup(statement->file);
    location->line = statement->line;
}

void ms_cython_translate(struct ms_cython_sources *sources, const struct ms_binary *binary,
                         const struct ms_symbol_table *symbols, struct ms_location *location)
{
    const char *symbol = location->function;
    if (!symbol || !ms_starts_with(symbol, "__pyx_"))
        return;
    char *name = ms_cython_function(symbol, binary->path, symbols);
    /* A generator's body has lost its name, but not its lines. */
    if (location->file && (name || ms_starts_with(symbol, "__pyx_gb_")))
        move_to_source(sources, binary, location);
    if (!name)
        return;
    location->is_wrapper = strstr(symbol, "__pyx_pw_");
    free(location->function);
    location->function = name;
}
