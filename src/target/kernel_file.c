#include "memspy/target/kernel_file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "memspy/base/alloc.h"
#include "memspy/base/file.h"
#include "memspy/base/text.h"

/* In bytes. It is large because the Groups line of a status can list 65,536 ids. */
#define FILE_SIZE_MAX ((size_t)1 << 20)

char *ms_kernel_file_read(const char *folder, const char *name)
{
    ms_autofree char *path = ms_format("%s/%s", folder, name);
    return ms_read_file(AT_FDCWD, path, FILE_SIZE_MAX, NULL);
}

uint64_t ms_kernel_text_number(const char *text, const char *key, uint64_t otherwise)
{
    while (text && !ms_starts_with(text, key)) {
        text = strchr(text, '\n');
        text += text != NULL;
    }
    if (!text)
        return otherwise;
    char *end;
    uint64_t number = strtoull(text + strlen(key), &end, 10);
    return end == text + strlen(key) ? otherwise : number;
}

uint64_t ms_kernel_file_number(const char *folder, const char *name, const char *key,
                               uint64_t otherwise)
{
    ms_autofree char *text = ms_kernel_file_read(folder, name);
    return ms_kernel_text_number(text, key, otherwise);
}
