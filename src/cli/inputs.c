#include "memspy/cli/inputs.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "memspy/base/file.h"
#include "memspy/base/output.h"
#include "memspy/base/text.h"
#include "memspy/heap/snapshot_file.h"
#include "memspy/profile/capture_blocks.h"

/* Enough bytes to tell a snapshot or a capture by. */
#define START_SIZE 16

int ms_is_capture_entry(const struct dirent *entry)
{
    return ms_ends_with(entry->d_name, ".mspy");
}

bool ms_names_snapshot(const char *operand)
{
    struct stat info;
    if (ms_is_stdout(operand) || ms_ends_with(operand, ".mheap") || ms_ends_with(operand, ".mspy"))
        return true;
    if (stat(operand, &info) < 0 || S_ISDIR(info.st_mode) || S_ISSOCK(info.st_mode))
        return false;
    /* Reading from a pipe would use up its start. */
    if (!S_ISREG(info.st_mode))
        return true;
    struct ms_bytes start = {0};
    ms_autofree char *text = ms_read_file(AT_FDCWD, operand, START_SIZE, &start.size);
    start.data = (const uint8_t *)text;
    return text ? ms_starts_like_heap_snapshot(start) || ms_starts_like_capture(start)
                : !ms_ends_with(operand, ".py");
}

static bool is_same_file(const char *input, const struct stat *output)
{
    struct stat info;
    return (ms_is_stdout(input) ? fstat(STDIN_FILENO, &info) : stat(input, &info)) == 0 &&
           info.st_dev == output->st_dev && info.st_ino == output->st_ino;
}

/* Returns the name under which @output is @input, or is in that folder; or NULL. To be freed. */
static char *find_output(const char *input, const struct stat *output)
{
    if (is_same_file(input, output))
        return ms_strdup(ms_is_stdout(input) ? "on standard input" : input);
    ms_autofree struct dirent **entries = NULL;
    char *found = NULL;
    int count = scandir(input, &entries, ms_is_capture_entry, NULL);
    for (int i = 0; i < count; i++) {
        ms_autofree char *path = ms_format("%s/%s", input, entries[i]->d_name);
        if (!found && is_same_file(path, output))
            found = ms_steal(path);
        free(entries[i]);
    }
    return found;
}

int ms_inputs_protect(const struct ms_options *options, const char *output, struct ms_error *err)
{
    const char *const inputs[] = {options->capture, options->base, options->core.path,
                                  options->core.executable};
    struct stat info;
    if ((ms_is_stdout(output) ? fstat(STDOUT_FILENO, &info) : stat(output, &info)) < 0 ||
        !S_ISREG(info.st_mode))
        return 0;
    for (size_t i = 0; i < MS_COUNT(inputs); i++) {
        ms_autofree char *name = inputs[i] ? find_output(inputs[i], &info) : NULL;
        if (name)
            return ms_fail(err, MS_ERR_USAGE,
                           "cannot write %s: that would destroy the input %s; name another file "
                           "with -o",
                           ms_is_stdout(output) ? "to standard output" : output, name);
    }
    return 0;
}
