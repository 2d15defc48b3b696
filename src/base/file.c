#include "memspy/base/file.h"

#include <errno.h>
#include <fcntl.h>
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
