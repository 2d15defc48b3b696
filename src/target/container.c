#include "memspy/target/container.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "memspy/base/alloc.h"
#include "memspy/base/text.h"
#include "memspy/target/kernel_file.h"

/* In hexadecimal digits: a container's id, and the start of it that `docker ps` shows. */
#define ID_LENGTH 64
#define SHORT_ID_LENGTH 12

/* Sets @container if @name, one folder of a cgroup's path, is a container's. */
static void take_folder(const char *name, struct ms_container_name *container)
{
    static const struct {
        const char *before, *after;
    } forms[] = {{"lxc.payload.", ""}, {"machine-", ".scope"}, {"systemd-nspawn@", ".service"}};
    size_t end = strlen(name) - (ms_ends_with(name, ".scope") ? strlen(".scope") : 0);
    if (end >= ID_LENGTH && strspn(name + end - ID_LENGTH, "0123456789abcdef") == ID_LENGTH)
        snprintf(container->text, sizeof(container->text), "%.*s", SHORT_ID_LENGTH,
                 name + end - ID_LENGTH);
    for (size_t i = 0; i < MS_COUNT(forms); i++) {
        int length = (int)strlen(name) - (int)(strlen(forms[i].before) + strlen(forms[i].after));
        if (length > 0 && ms_starts_with(name, forms[i].before) &&
            ms_ends_with(name, forms[i].after))
            snprintf(container->text, sizeof(container->text), "%.*s", length,
                     name + strlen(forms[i].before));
    }
}

/* Of nested containers the innermost comes last in a path, and is the one that is kept. */
struct ms_container_name ms_container_in_cgroups(const char *text)
{
    struct ms_container_name container = {0};
    ms_autofree char *copy = ms_strdup(text);
    for (char *rest = copy, *name; (name = strsep(&rest, "/\n"));)
        take_folder(name, &container);
    return container;
}

static struct ms_container_name named_by_cgroups(const char *folder)
{
    ms_autofree char *text = ms_kernel_file_read(folder, "cgroup");
    return ms_container_in_cgroups(text ?: "");
}

/* Returns 0 if it is unknown. */
static uintmax_t namespace_of(const char *folder, const char *kind)
{
    ms_autofree char *path = ms_format("%s/ns/%s", folder, kind);
    struct stat info;
    return stat(path, &info) == 0 ? info.st_ino : 0;
}

struct ms_container_name ms_container_of(pid_t id)
{
    static const char *const kinds[] = {"pid", "net"};
    ms_autofree char *folder = ms_format("/proc/%d", id);
    struct ms_container_name container = named_by_cgroups(folder);
    if (strcmp(container.text, named_by_cgroups("/proc/self").text) == 0)
        *container.text = '\0';
    for (size_t i = 0; i < MS_COUNT(kinds) && !*container.text; i++) {
        uintmax_t theirs = namespace_of(folder, kinds[i]);
        if (theirs && theirs != namespace_of("/proc/self", kinds[i]))
            snprintf(container.text, sizeof(container.text), "%s:%ju", kinds[i], theirs);
    }
    return container;
}
