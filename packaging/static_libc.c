/*
 * The linker puts these in place of glibc's in a static build, which must not load the libraries of
 * whatever host it lands on.
 */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
#include <pwd.h>
#include <stdio.h>

#if !__GLIBC_PREREQ(2, 34)
#error "a static build needs glibc 2.34 or later, which can look up a host without loading a module"
#endif

void *__wrap_dlopen(const char *file, int mode);
void *__wrap___libc_dlopen_mode(const char *file, int mode);
int __wrap_getpwuid_r(uid_t uid, struct passwd *entry, char *buffer, size_t size,
                      struct passwd **ret);

void *__wrap_dlopen(const char *file, int mode)
{
    (void)file, (void)mode;
    return NULL;
}

/* glibc's own way to load modules for NSS and iconv. It goes on without one that it cannot load. */
void *__wrap___libc_dlopen_mode(const char *file, int mode)
{
    return __wrap_dlopen(file, mode);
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
