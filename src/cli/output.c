#include "memspy/cli/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "memspy/base/text.h"

static bool is_stdout(const char *path)
{
    return !path || strcmp(path, "-") == 0;
}

static int cannot_write(const char *name, struct ms_error *err)
{
    return ms_fail(err, MS_ERR_SYSTEM, "cannot write %s: %s", name, strerror(errno ?: EIO));
}

/* Devices, pipes and /dev/stdout cannot be replaced, only written to. */
static bool is_written_in_place(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && (!S_ISREG(info.st_mode) || ms_starts_with(path, "/dev/fd/") ||
                                      ms_starts_with(path, "/dev/std"));
}

static void forget_paths(struct ms_output *output)
{
    free(ms_steal(output->final_path));
    free(ms_steal(output->draft_path));
}

static FILE *open_draft(struct ms_output *output, const char *path)
{
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if ((exists && access(path, W_OK) < 0) || (!exists && errno != ENOENT))
        return NULL;
    mode_t mask = umask(0);
    umask(mask);

    output->final_path = realpath(path, NULL) ?: ms_strdup(path);
    int folder_length = (int)(ms_basename(output->final_path) - output->final_path);
    output->draft_path = ms_format("%.*s.memspy-XXXXXX", folder_length, output->final_path);
    int fd = mkostemp(output->draft_path, O_CLOEXEC);
    if (fd < 0)
        return NULL;
    fchmod(fd, exists ? old.st_mode & 0777 : 0666 & ~mask);
    return fdopen(fd, "w");
}

int ms_output_open(struct ms_output *output, const char *path, struct ms_error *err)
{
    *output = (struct ms_output){.stream = stdout, .name = path};
    if (is_stdout(path))
        return 0;
    output->stream = is_written_in_place(path) ? fopen(path, "ae") : open_draft(output, path);
    if (output->stream)
        return 0;
    cannot_write(path, err);
    forget_paths(output);
    return -1;
}

int ms_output_check(const char *path, struct ms_error *err)
{
    struct stat info;
    if (is_stdout(path))
        return 0;
    if (stat(path, &info) == 0 && S_ISDIR(info.st_mode))
        return ms_fail(err, MS_ERR_SYSTEM, "cannot write %s: it is a folder", path);
    if (is_written_in_place(path))
        return access(path, W_OK) == 0 ? 0 : cannot_write(path, err);

    struct ms_output trial;
    if (ms_output_open(&trial, path, err) < 0)
        return -1;
    int result =
        fputc('\n', trial.stream) == EOF || fflush(trial.stream) ? cannot_write(path, err) : 0;
    fclose(trial.stream);
    if (trial.draft_path)
        unlink(trial.draft_path);
    forget_paths(&trial);
    return result;
}

int ms_output_flush_stdout(struct ms_error *err)
{
    return fflush(stdout) || ferror(stdout) ? cannot_write("to standard output", err) : 0;
}

int ms_output_close(struct ms_output *output, struct ms_error *err)
{
    if (output->stream == stdout)
        return ms_output_flush_stdout(err);

    bool failed = fflush(output->stream) || ferror(output->stream);
    failed |= fclose(output->stream) != 0;
    failed = failed || (output->draft_path && rename(output->draft_path, output->final_path) < 0);
    int result = failed ? cannot_write(output->name, err) : 0;
    if (failed && output->draft_path)
        unlink(output->draft_path);
    forget_paths(output);
    return result;
}
