/*
 * The linker puts these in place of glibc's in a static build, which must not load the libraries of
 * whatever host it lands on.
 */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
#include <pwd.h>
#include <stdio.h>

void *__wrap_dlopen(const char *file, int mode);
const char *__wrap_dlerror(void);
int __wrap_getpwuid_r(uid_t uid, struct passwd *entry, char *buffer, size_t size,
                      struct passwd **ret);

void *__wrap_dlopen(const char *file, int mode)
{
    (void)file, (void)mode;
    return NULL;
}

const char *__wrap_dlerror(void)
{
    return "this is the static memspy, which cannot load it; use another build";
}

int __wrap_getpwuid_r(uid_t uid, struct passwd *entry, char *buffer, size_t size,
                      struct passwd **ret)
{
    FILE *file = fopen("/etc/passwd", "re");
    *ret = NULL;
    if (!file)
        return 0;
    while (fgetpwent_r(file, entry, buffer, size, ret) == 0 && entry->pw_uid != uid)
        continue;
    fclose(file);
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
