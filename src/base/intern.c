#include "memspy/base/intern.h"

#include <stdlib.h>
#include <string.h>

#include "memspy/base/alloc.h"

const char *ms_intern(struct ms_strings *strings, const char *text)
{
    if (!text)
        return NULL;
    /* On a hash collision, try the following keys. */
    for (uint64_t key = ms_hash_bytes(text, strlen(text));; key++) {
        struct ms_map_entry *entry = ms_map_put(&strings->by_hash, key);
        if (!entry->pointer) {
            entry->pointer = ms_strdup(text);
            strings->bytes += strlen(text) + 1;
        }
        if (strcmp(entry->pointer, text) == 0)
            return entry->pointer;
    }
}

void ms_strings_free(struct ms_strings *strings)
{
    ms_map_each(entry, &strings->by_hash)
        free(entry->pointer);
    ms_map_free(&strings->by_hash);
}
