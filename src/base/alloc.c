#include "memspy/base/alloc.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void ms_out_of_memory(void)
{
    fputs("memspy: out of memory\n", stderr);
    exit(EXIT_FAILURE);
}

static void *checked(void *block)
{
    if (!block)
        ms_out_of_memory();
    return block;
}

void *ms_alloc(size_t size)
{
    return checked(calloc(1, MS_MAX(size, 1)));
}

void *ms_resize(void *block, size_t count, size_t item_size)
{
    return checked(reallocarray(block, MS_MAX(count, 1), item_size));
}

char *ms_strdup(const char *text)
{
    return checked(strdup(text));
}

char *ms_strndup(const char *text, size_t length)
{
    return checked(strndup(text, length));
}

char *ms_format(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return checked(length < 0 ? NULL : text);
}

void ms_free_at(void *pointer_to_block)
{
    free(*(void **)pointer_to_block);
}

void ms_close_at(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}
