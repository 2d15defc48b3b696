#include "memspy/net/secret.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "memspy/base/file.h"

#define SECRET_SIZE_MAX 8192

int ms_secret_read(const char *path, const char *variable, char **ret, struct ms_error *err)
{
    const char *value = getenv(variable) ?: "";
    size_t size = strlen(value);
    *ret = NULL;
    if (!path && !size)
        return 0;
    ms_autofree char *text =
        path ? ms_read_file(AT_FDCWD, path, SECRET_SIZE_MAX + 1, &size) : ms_strdup(value);
    const char *source = path ?: variable;
    if (!text)
        return ms_fail(err, MS_ERR_SYSTEM, "cannot read %s: %s", source, strerror(errno));
    if (size > SECRET_SIZE_MAX)
        return ms_fail(err, MS_ERR_BAD_FILE, "%s is too long for a credential", source);
    while (size && isspace((unsigned char)text[size - 1]))
        text[--size] = '\0';
    if (!size)
        return ms_fail(err, MS_ERR_BAD_FILE, "%s is empty", source);
    for (size_t i = 0; i < size; i++) {
        if (iscntrl((unsigned char)text[i]))
            return ms_fail(err, MS_ERR_BAD_FILE, "%s must be one line of text", source);
    }
    *ret = ms_steal(text);
    return 0;
}
