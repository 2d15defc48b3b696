#include "memspy/cli/run_script.h"

#include <elf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "memspy/base/alloc.h"
#include "memspy/base/file.h"
#include "memspy/base/text.h"

/* The kernel reads this many bytes of a #! line. */
#define FIRST_LINE_MAX 256

static bool is_file(const char *path, int permission)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode) && access(path, permission) == 0;
}

/* Returns the file that execvp would run, or NULL. The caller frees it. */
static char *find_program(const char *name)
{
    if (strchr(name, '/'))
        return is_file(name, X_OK) ? ms_strdup(name) : NULL;
    ms_autofree char *folders = ms_strdup(getenv("PATH") ?: "/bin:/usr/bin");
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
        ms_autofree char *path = ms_format("%s/%s", *folder ? folder : ".", name);
        if (is_file(path, X_OK))
            return ms_steal(path);
    }
    return NULL;
}

/* A #! line that was saved on Windows ends in a carriage return, and so names no program. */
static bool starts_itself(const char *path)
{
    ms_autofree char *start = ms_read_file(AT_FDCWD, path, FIRST_LINE_MAX, NULL);
    return !start || ms_starts_with(start, ELFMAG) ||
           (ms_starts_with(start, "#!") && start[strcspn(start, "\r\n")] != '\r');
}

char *ms_interpreter_for(const char *name)
{
    if (!ms_ends_with(name, ".py") && !ms_ends_with(name, ".pyc") && !ms_ends_with(name, ".pyz"))
        return NULL;
    ms_autofree char *program = find_program(name);
    if ((program && starts_itself(program)) || !is_file(name, F_OK))
        return NULL;

    /* `sudo -E` keeps VIRTUAL_ENV, but takes the environment's folder off PATH. */
    const char *environment = getenv("VIRTUAL_ENV") ?: "";
    ms_autofree char *own = ms_format("%s/bin/python", environment);
    if (*environment && is_file(own, X_OK))
        return ms_steal(own);
    return find_program("python3") ?: find_program("python") ?: ms_strdup("python3");
}
