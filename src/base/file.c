#include "memspy/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#include "memspy/base/alloc.h"
#include "memspy/base/shortage.h"
#include "memspy/base/vec.h"

char *ms_read_all(int fd, size_t limit, size_t *size)
{
    MS_VEC(char) text = {0};
    for (;;) {
        ms_vec_reserve(&text, text.count + 4097);
        size_t room = MS_MIN(text.capacity - 1, limit) - text.count;
        ssize_t got = room ? ms_note_if_short(read(fd, text.items + text.count, room)) : 0;
        if (got == 0)
            break;
        if (got > 0) {
            text.count += (size_t)got;
        } else if (errno != EINTR) {
            ms_vec_free(&text);
            return NULL;
        }
    }
    text.items[text.count] = '\0';
    if (size)
        *size = text.count;
    return text.items;
}

char *ms_read_file(int dir, const char *path, size_t limit, size_t *size)
{
    ms_autoclose int fd = ms_note_if_short(openat(dir, path, O_RDONLY | O_CLOEXEC));
    return fd < 0 ? NULL : ms_read_all(fd, limit, size);
}

char *ms_read_link(int dir, const char *path)
{
    char link[PATH_MAX];
    ssize_t length = ms_note_if_short(readlinkat(dir, path, link, sizeof(link)));
    return length < 0 ? NULL : ms_strndup(link, (size_t)length);
}

char *ms_read_command(int dir, const char *path, size_t limit)
{
    size_t size = 0;
    char *text = ms_read_file(dir, path, limit, &size);
    if (!text)
        return ms_strdup("");
    while (size && (text[size - 1] == '\0' || text[size - 1] == ' '))
        text[--size] = '\0';
    for (size_t i = 0; i < size; i++) {
        if (!text[i])
            text[i] = ' ';
    }
    return text;
}
