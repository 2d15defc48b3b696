#include "memspy/base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"
#include "memspy/base/output_lock.h"
#include "memspy/base/text.h"

bool ms_is_stdout(const char *path)
{
    return !path || strcmp(path, "-") == 0;
}

static int cannot_write(const char *name, struct ms_error *err)
{
    return ms_fail(err, errno == ENOSPC || errno == EDQUOT ? MS_ERR_NO_ROOM : MS_ERR_SYSTEM,
                   "cannot write %s: %s", name, strerror(errno ?: EIO));
}

bool ms_output_is_in_place(const char *path)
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

static bool is_taken(const char *stem, const char *extension)
{
    ms_autofree char *path = ms_format("%s%s", stem, extension);
    struct stat info;
    return lstat(path, &info) == 0;
}

char *ms_output_spare_path(const char *path)
{
    char *spare = ms_strdup(path);
    for (int number = 1; is_taken(spare, "") && !ms_output_is_in_place(path); number++) {
        free(spare);
        spare = number == 1 ? ms_format("%s.part", path) : ms_format("%s.part%d", path, number);
    }
    return spare;
}

static bool take_stem(const char *stem, const char *extension, const char *other_extension)
{
    ms_autofree char *path = ms_format("%s%s", stem, extension);
    return ms_output_lock(path) && !is_taken(stem, extension) && !is_taken(stem, other_extension);
}

char *ms_output_new_stem(pid_t pid, const char *extension, const char *other_extension)
{
    struct ms_date_text date = ms_date_text(ms_clock_read(CLOCK_REALTIME), "%Y%m%d-%H%M%S");
    char *stem = ms_format("memspy-%d-%s", pid, date.text);
    for (int number = 2; !take_stem(stem, extension, other_extension); number++) {
        free(stem);
        stem = ms_format("memspy-%d-%s-%d", pid, date.text, number);
    }
    return stem;
}

static int create_draft(struct ms_output *output, bool is_visible)
{
    if (is_visible) {
        output->draft_path = ms_output_spare_path(output->final_path);
        return open(output->draft_path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    }
    int folder_length = (int)(ms_basename(output->final_path) - output->final_path);
    output->draft_path = ms_format("%.*s.memspy-XXXXXX", folder_length, output->final_path);
    return mkostemp(output->draft_path, O_CLOEXEC);
}

static FILE *open_draft(struct ms_output *output, const char *path, bool is_visible)
{
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if ((exists && access(path, W_OK) < 0) || (!exists && errno != ENOENT))
        return NULL;
    mode_t mask = umask(0);
    umask(mask);

    bool is_link = readlink(path, &(char){0}, 1) > 0;
    output->final_path = (is_link ? realpath(path, NULL) : NULL) ?: ms_strdup(path);
    int fd = create_draft(output, is_visible);
    if (fd < 0)
        return NULL;
    fchmod(fd, exists ? old.st_mode & 0777 : 0666 & ~mask);
    return fdopen(fd, "w");
}

static int open_output(struct ms_output *output, const char *path, bool is_visible,
                       struct ms_error *err)
{
    *output = (struct ms_output){.stream = stdout, .name = "to standard output"};
    if (ms_is_stdout(path))
        return 0;
    output->name = path;
    output->stream =
        ms_output_is_in_place(path) ? fopen(path, "ae") : open_draft(output, path, is_visible);
    if (output->stream)
        return 0;
    cannot_write(path, err);
    forget_paths(output);
    return -1;
}

int ms_output_open(struct ms_output *output, const char *path, struct ms_error *err)
{
    return open_output(output, path, false, err);
}

int ms_output_open_visible(struct ms_output *output, const char *path, struct ms_error *err)
{
    return open_output(output, path, true, err);
}

void ms_output_abandon(struct ms_output *output, bool keeps_draft)
{
    if (output->stream && output->stream != stdout)
        fclose(output->stream);
    if (output->draft_path && !keeps_draft)
        unlink(output->draft_path);
    output->stream = NULL;
    forget_paths(output);
}

int ms_output_fail(const struct ms_output *output, struct ms_error *err)
{
    return cannot_write(output->name, err);
}

int ms_output_check(const char *path, struct ms_error *err)
{
    struct stat info;
    if (ms_is_stdout(path))
        return 0;
    if (stat(path, &info) == 0 && S_ISDIR(info.st_mode))
        return ms_fail(err, MS_ERR_SYSTEM, "cannot write %s: it is a folder", path);
    if (ms_output_is_in_place(path))
        return access(path, W_OK) == 0 ? 0 : cannot_write(path, err);

    struct ms_output trial;
    if (open_output(&trial, path, false, err) < 0)
        return -1;
    int result =
        fputc('\n', trial.stream) == EOF || fflush(trial.stream) ? cannot_write(path, err) : 0;
    ms_output_abandon(&trial, false);
    return result;
}

int ms_output_reserve(const char *path, struct ms_error *err)
{
    if (ms_output_check(path, err) < 0)
        return -1;
    if (ms_is_stdout(path) || ms_output_is_in_place(path) || ms_output_lock(path))
        return 0;
    return ms_fail(err, MS_ERR_SYSTEM,
                   "cannot write %s: another memspy is writing it; name another file with -o",
                   path);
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
    failed |= fclose(ms_steal(output->stream)) != 0;
    bool is_written = !failed;
    failed = failed || (output->draft_path && rename(output->draft_path, output->final_path) < 0);
    int result = failed ? ms_output_fail(output, err) : 0;
    if (failed && is_written) {
        ms_autofree char *cause = ms_strdup(err->text);
        ms_error_set(err, err->kind, "%s; the result is in %s", cause, output->draft_path);
    }
    ms_output_abandon(output, is_written);
    return result;
}
