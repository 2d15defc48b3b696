#include "memspy/alloc/libc.h"

#include <stdio.h>
#include <string.h>

#include "memspy/alloc/musl_heap.h"
#include "memspy/base/text.h"
#include "memspy/target/libc_file.h"

static const char *const names[MS_LIBC_FUNCTION_COUNT] = {
    [MS_LIBC_MALLOC] = "malloc",
    [MS_LIBC_CALLOC] = "calloc",
    [MS_LIBC_REALLOC] = "realloc",
    [MS_LIBC_MEMALIGN] = "memalign",
    [MS_LIBC_ALIGNED_ALLOC] = "aligned_alloc",
    [MS_LIBC_POSIX_MEMALIGN] = "posix_memalign",
    [MS_LIBC_MREMAP] = "mremap",
    [MS_LIBC_MMAP] = "mmap",
    [MS_LIBC_FREE] = "free",
    [MS_LIBC_MUNMAP] = "munmap",
};

static void take_functions(const struct ms_exports *exports, const struct ms_image *image,
                           struct ms_libc *libc)
{
    libc->image = image->range;
    for (size_t i = 0; i < MS_LIBC_FUNCTION_COUNT; i++) {
        const Elf64_Sym *symbol = ms_exports_symbol(exports, names[i]);
        uint64_t start = symbol ? symbol->st_value + image->bias : 0;
        for (size_t earlier = 0; earlier < i; earlier++)
            start = libc->functions[earlier].start == start ? 0 : start;
        if (start)
            libc->functions[i] = (struct ms_range){start, start + symbol->st_size};
    }
}

/* musl's calloc calls malloc, and its memalign and posix_memalign call aligned_alloc. */
static void take_musl(const struct ms_exports *exports, const struct ms_image *image,
                      struct ms_libc *libc)
{
    take_functions(exports, image, libc);
    libc->is_musl = true;
    libc->functions[MS_LIBC_CALLOC] = libc->functions[MS_LIBC_MEMALIGN] =
        libc->functions[MS_LIBC_POSIX_MEMALIGN] = (struct ms_range){0};
}

static bool has_mallocng(struct ms_reader *reader, const struct ms_maps *maps)
{
    struct ms_malloc_usage usage;
    return ms_musl_count(reader, maps, &usage);
}

/*
 * Whether a binary may define malloc, by its file name: reading every library's symbols would be
 * slow. The program itself always may. It is the first to be mapped, unless it was run through the
 * loader, and then only its name tells.
 */
static bool may_allocate(const char *name, bool is_program)
{
    return is_program || ms_starts_with(name, "python") || strstr(name, "alloc") ||
           ms_is_libc_file(name) || strstr(name, "san.") || strstr(name, "scudo");
}

/* Up to glibc 2.31 the loader exports a malloc, which it uses only until libc is loaded. */
static bool has_own_malloc(const struct ms_exports *exports)
{
    return ms_exports_symbol(exports, "malloc") && !ms_exports_symbol(exports, "_rtld_global");
}

void ms_libc_find(struct ms_reader *reader, const struct ms_maps *maps, struct ms_libc *ret)
{
    bool is_program = true;
    *ret = (struct ms_libc){0};
    ms_vec_each(mapping, &maps->mappings) {
        struct ms_image image;
        const char *name = ms_basename(mapping->path);
        if (!may_allocate(name, is_program) || !ms_image_locate(reader, maps, mapping, &image))
            continue;
        is_program = false;
        struct ms_exports exports = ms_exports_read(reader, &image);
        if (ms_exports_symbol(&exports, "gnu_get_libc_version")) {
            if (!ret->image.start)
                take_functions(&exports, &image, ret);
        } else if (ms_is_libc_file(name) && has_mallocng(reader, maps)) {
            take_musl(&exports, &image, ret);
        } else if (has_own_malloc(&exports)) {
            ret->other_malloc = image.range;
            snprintf(ret->other_malloc_name, sizeof(ret->other_malloc_name), "%s", name);
        }
        ms_exports_free(&exports);
    }
}

struct ms_chunk ms_libc_chunk_of(const struct ms_libc *libc, struct ms_reader *reader,
                                 uint64_t block)
{
    if (!libc->is_musl)
        return ms_chunk_of(reader, block);
    struct ms_range mapping = ms_musl_mapping_of(reader, block);
    struct ms_range range = mapping.start ? mapping : ms_musl_block_at(reader, block).slot;
    return (struct ms_chunk){.size = range.end - range.start, .is_mapped = mapping.start};
}

bool ms_libc_holds(const struct ms_libc *libc, struct ms_reader *reader, uint64_t block,
                   uint64_t size)
{
    struct ms_chunk chunk = ms_libc_chunk_of(libc, reader, block);
    return chunk.size == size &&
           (chunk.is_mapped || libc->is_musl || ms_chunk_is_in_use(reader, block, size));
}
