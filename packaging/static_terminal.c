/*
 * Lets a static build draw `top` on a host that has no terminal descriptions, such as its own
 * image. The host's own come first.
 */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
#include <curses.h>
#include <stdlib.h>
#include <string.h>

#include "memspy/base/alloc.h"
#include "memspy/base/embed.h"

/* The output of packaging/terminals. */
MS_EMBED(ms_terminals, MS_FILE("terminals"));
extern const char ms_terminals[];

int __real_setupterm(const char *type, int fd, int *error);
int __wrap_setupterm(const char *type, int fd, int *error);
SCREEN *__real_newterm(const char *type, FILE *output, FILE *input);
SCREEN *__wrap_newterm(const char *type, FILE *output, FILE *input);

static void use_embedded(void)
{
    ms_autofree char *start = ms_format("\n%s ", getenv("TERM") ?: "");
    const char *found = strstr(ms_terminals, start);
    if (!found)
        return;
    found += strlen(start);
    ms_autofree char *description = ms_strndup(found, strcspn(found, "\n"));
    setenv("TERMINFO", description, 1);
}

int __wrap_setupterm(const char *type, int fd, int *error)
{
    if (__real_setupterm(type, fd, error) == OK)
        return OK;
    use_embedded();
    return __real_setupterm(type, fd, error);
}

SCREEN *__wrap_newterm(const char *type, FILE *output, FILE *input)
{
    SCREEN *screen = __real_newterm(type, output, input);
    if (screen)
        return screen;
    use_embedded();
    return __real_newterm(type, output, input);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
