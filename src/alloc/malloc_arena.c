/*
 * A malloc_state has these members. Those in brackets are in only some releases.
 *
 *     mutex, flags, [have_fastchunks], [fastbinsY], top, last_remainder, bins, binmap, next,
 *     [next_free], [attached_threads], system_mem, max_system_mem
 *
 * The last of the bins is never used, and an empty bin points at itself. That is the landmark.
 */
#include "memspy/alloc/malloc_arena.h"

#include "memspy/base/text.h"

#define WORD sizeof(uint64_t)
/* The next four are in words. */
#define TOP_TO_LAST_BIN (2 + 2 * 126)
#define LAST_BIN_TO_NEXT 4
/* No release has more than 12 before `top`, or more than 4 after `next`. */
#define BEFORE_TOP_MAX 16
#define AFTER_NEXT_MAX 8
#define ARENA_WORDS_MAX (BEFORE_TOP_MAX + TOP_TO_LAST_BIN + LAST_BIN_TO_NEXT + 1 + AFTER_NEXT_MAX)
#define NOT_CONTIGUOUS (UINT64_C(2) << 32) /* in the word of `mutex` and `flags` */
/* In bytes: how much of a mapping of libc's data is searched. All of it is about 8 KiB. */
#define DATA_SIZE_MAX ((size_t)64 << 10)
/* glibc makes at most eight arenas for each CPU, unless it is told to make more. */
#define ARENAS_MAX 8192

/* A copy of the words from an address on. */
struct words {
    uint64_t address;
    const uint64_t *at;
    size_t count;
};

static struct words read_words(struct ms_reader *reader, uint64_t address, uint64_t *into,
                               size_t count)
{
    struct ms_span span = {.address = address, .size = count * WORD, .into = into};
    return (struct words){address, into, reader->gather(reader, &span, 1) / WORD};
}

/* glibc treats a bin's two links as those of a chunk, whose header would be just before them. */
static bool is_empty_bin(struct words words, size_t index)
{
    uint64_t chunk = words.address + (index - 2) * WORD;
    return words.at[index] == chunk && words.at[index + 1] == chunk;
}

/* The last bin is the last one that is empty, so search backwards. */
static bool may_be_last_bin(struct words words, size_t index)
{
    return index + LAST_BIN_TO_NEXT < words.count && is_empty_bin(words, index);
}

/* Whether each bin is a list: empty, or with a chunk at both ends. */
static bool are_bins(struct words words, size_t top)
{
    for (size_t index = top + 2; index <= top + TOP_TO_LAST_BIN; index += 2) {
        if (words.at[index] < MS_PAGE_SIZE || words.at[index + 1] < MS_PAGE_SIZE ||
            (words.at[index] | words.at[index + 1]) % WORD)
            return false;
    }
    return true;
}

static bool is_whole_pages(uint64_t size)
{
    return size && size % MS_PAGE_SIZE == 0;
}

/* Finds system_mem and max_system_mem, which end the arena, among the words after `next`. */
static void find_size(struct words words, size_t next, struct ms_malloc_arena *arena)
{
    for (size_t index = next + 1; index + 1 < words.count && index < next + AFTER_NEXT_MAX;
         index++) {
        if (is_whole_pages(words.at[index]) && is_whole_pages(words.at[index + 1]) &&
            words.at[index] <= words.at[index + 1]) {
            arena->size = words.at[index];
            arena->end = words.address + (index + 2) * WORD;
            return;
        }
    }
}

bool ms_malloc_arena_read(struct ms_reader *reader, uint64_t address, struct ms_malloc_arena *ret)
{
    uint64_t copy[ARENA_WORDS_MAX];
    struct words words = read_words(reader, address, copy, MS_COUNT(copy));
    for (size_t top = BEFORE_TOP_MAX; top; top--) {
        size_t next = top + TOP_TO_LAST_BIN + LAST_BIN_TO_NEXT;
        if (!may_be_last_bin(words, top + TOP_TO_LAST_BIN) || !are_bins(words, top))
            continue;
        *ret = (struct ms_malloc_arena){
            .address = address,
            .fast_bins = top > MS_FAST_BIN_COUNT ? address + (top - MS_FAST_BIN_COUNT) * WORD : 0,
            .top = words.at[top],
            .next = words.at[next],
            .next_offset = next * WORD,
            .is_contiguous = !(words.at[0] & NOT_CONTIGUOUS),
        };
        find_size(words, next, ret);
        return true;
    }
    return false;
}

/*
 * Nothing marks the start of an arena in libc's data, but its `next` points at the start of one:
 * its own, or that of a thread's arena, which has the same layout.
 */
static bool read_by_next(struct ms_reader *reader, struct words data, size_t last_bin,
                         struct ms_malloc_arena *ret)
{
    uint64_t next_word = data.address + (last_bin + LAST_BIN_TO_NEXT) * WORD;
    struct ms_malloc_arena next;
    return ms_malloc_arena_read(reader, data.at[last_bin + LAST_BIN_TO_NEXT], &next) &&
           ms_malloc_arena_read(reader, next_word - next.next_offset, ret) &&
           ret->next_offset == next.next_offset;
}

static bool find_in(struct ms_reader *reader, const struct ms_mapping *mapping,
                    struct ms_malloc_arena *ret)
{
    size_t size = MS_MIN(mapping->end - mapping->start, DATA_SIZE_MAX);
    ms_autofree uint64_t *copy = ms_alloc(size);
    struct words data = read_words(reader, mapping->start, copy, size / WORD);
    for (size_t index = data.count; index--;) {
        if (may_be_last_bin(data, index))
            return read_by_next(reader, data, index, ret);
    }
    return false;
}

bool ms_malloc_arena_find_main(struct ms_reader *reader, const struct ms_maps *maps,
                               struct ms_malloc_arena *ret)
{
    bool is_found = false;
    ms_vec_each(mapping, &maps->mappings) {
        const char *name = ms_basename(mapping->path);
        struct ms_malloc_arena arena;
        if (!mapping->writable ||
            !(ms_starts_with(name, "libc.so") || ms_starts_with(name, "libc-")) ||
            !find_in(reader, mapping, &arena))
            continue;
        /* dlmopen loads further copies of libc. Only the program's own may use brk. */
        if (!is_found || arena.is_contiguous)
            *ret = arena;
        is_found = true;
    }
    return is_found;
}

uint64_t ms_malloc_arenas_size(struct ms_reader *reader, struct ms_malloc_arena first)
{
    struct ms_malloc_arena arena = first;
    uint64_t size = first.size;
    for (size_t count = 1; count < ARENAS_MAX && arena.next != first.address &&
                           ms_malloc_arena_read(reader, arena.next, &arena);
         count++)
        size += arena.size;
    return size;
}
