#include "memspy/report/folds.h"

#include <ctype.h>
#include <string.h>

#include "memspy/base/buffer.h"

/* This many consecutively numbered names are shown as a range. */
#define RANGE_MIN 4
/* After this many bytes, the remaining names are only counted. */
#define TEXT_SIZE_MAX 600

void ms_folds_add(struct ms_folds *folds, uint64_t key, uint32_t member)
{
    struct ms_map_entry *entry = ms_map_put(&folds->by_key, key);
    if (!key || !entry->number) {
        ms_vec_push(&folds->all, (ms_ids){0});
        entry->number = folds->all.count;
    }
    ms_vec_push(&folds->all.items[entry->number - 1], member);
}

void ms_folds_free(struct ms_folds *folds)
{
    ms_vec_each(fold, &folds->all)
        ms_vec_free(fold);
    ms_vec_free(&folds->all);
    ms_map_free(&folds->by_key);
}

static int by_name(const void *left, const void *right)
{
    return strverscmp(*(char *const *)left, *(char *const *)right);
}

/* Whether @next is @name with one number incremented. Sets *@place to that number's offset. */
static bool is_next(const char *name, const char *next, size_t *place)
{
    size_t at = 0;
    while (name[at] && name[at] == next[at])
        at++;
    while (at && isdigit((unsigned char)name[at - 1]))
        at--;
    char *rest;
    char *next_rest;
    *place = at;
    return isdigit((unsigned char)name[at]) && isdigit((unsigned char)next[at]) &&
           strtoull(name + at, &rest, 10) + 1 == strtoull(next + at, &next_rest, 10) &&
           strcmp(rest, next_rest) == 0;
}

static size_t range_length(char **names, size_t count)
{
    size_t length = 1;
    size_t first_place = 0;
    for (size_t place; length < count && is_next(names[length - 1], names[length], &place) &&
                       (length == 1 || place == first_place);
         length++)
        first_place = place;
    return length;
}

char *ms_names_text(ms_names *names)
{
    ms_buffer text = {0};
    size_t at = 0;
    ms_vec_sort(names, by_name);
    while (at < names->count && text.count < TEXT_SIZE_MAX) {
        char **rest = names->items + at;
        size_t same = 1;
        while (at + same < names->count && strcmp(rest[same], rest[0]) == 0)
            same++;
        size_t range = range_length(rest, names->count - at);
        ms_buffer_add_format(&text, "%s%s", at ? ", " : "", rest[0]);
        if (same > 1)
            ms_buffer_add_format(&text, " × %zu", same);
        if (range >= RANGE_MIN)
            ms_buffer_add_format(&text, " to %s", rest[range - 1]);
        at += range >= RANGE_MIN ? range : same;
    }
    if (at < names->count)
        ms_buffer_add_format(&text, " and %zu more", names->count - at);
    ms_vec_push(&text, '\0');
    ms_vec_each(name, names)
        free(*name);
    ms_vec_free(names);
    return (char *)text.items;
}
