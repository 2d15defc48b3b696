#include "memspy/net/secret.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "memspy/base/file.h"
#include "memspy/base/text.h"

/* In bytes. A secret goes into an HTTP header, so anything longer is taken to be the wrong file. */
#define SECRET_SIZE_MAX 8192

/*
 * Whether @code_point is white space, or something invisible that editors and web pages add: a
 * no-break space, a zero-width space or a byte order mark.
 */
static bool is_blank(uint32_t code_point)
{
    return (code_point < 0x80 && isspace((int)code_point)) || code_point == 0xa0 ||
           code_point == 0x200b || code_point == 0xfeff;
}

char *ms_secret_trim(const char *text)
{
    const char *start = NULL;
    const char *end = NULL;
    while (*text) {
        uint32_t code_point;
        size_t length = ms_utf8_decode(text, &code_point);
        if (!length || !is_blank(code_point)) {
            start = start ?: text;
            end = text + (length ?: 1);
        }
        text += length ?: 1;
    }
    return start ? ms_strndup(start, (size_t)(end - start)) : ms_strdup("");
}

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
    if (ms_starts_with(text, "\xff\xfe") || ms_starts_with(text, "\xfe\xff"))
        return ms_fail(err, MS_ERR_BAD_FILE, "%s is in UTF-16; save it as UTF-8", source);
    ms_autofree char *secret = ms_secret_trim(text);
    bool has_control = strlen(text) < size;
    for (const char *at = secret; *at; at++)
        has_control |= iscntrl((unsigned char)*at) != 0;
    if (has_control)
        return ms_fail(err, MS_ERR_BAD_FILE, "%s must be one line of text", source);
    if (!*secret)
        return ms_fail(err, MS_ERR_BAD_FILE, "%s is empty", source);
    *ret = ms_steal(secret);
    return 0;
}
