/*
 * Reads the dynamic symbols of a loaded ELF object from the target's memory. image.h declares these
 * functions, with which python/, alloc/, native/ and sample/ find symbols without opening a file.
 */
#include <string.h>

#include "memspy/target/image.h"

/*
 * Limits on untrusted tables, so that they cannot exhaust memory: two counts, and a size in bytes.
 */
#define DYNAMIC_ENTRIES_MAX 1024
#define SYMBOLS_MAX (1U << 21)
#define NAMES_SIZE_MAX (1U << 27)

struct tables {
    uint64_t symbols;
    uint64_t names;
    uint64_t names_size;
    uint64_t hash;
    uint64_t gnu_hash;
};

static struct tables find_tables(struct ms_reader *reader, const struct ms_image *image)
{
    struct tables tables = {0};
    Elf64_Dyn entries[DYNAMIC_ENTRIES_MAX];
    struct ms_span span = {.address = image->dynamic, .size = sizeof(entries), .into = entries};
    size_t count = reader->gather(reader, &span, 1) / sizeof(*entries);
    for (size_t i = 0; i < count && entries[i].d_tag != DT_NULL; i++) {
        /* glibc relocates these addresses in place; musl and the kernel do not. */
        uint64_t value = entries[i].d_un.d_val;
        uint64_t address = ms_range_holds(image->range, value) ? value : value + image->bias;
        if (entries[i].d_tag == DT_SYMTAB)
            tables.symbols = address;
        else if (entries[i].d_tag == DT_STRTAB)
            tables.names = address;
        else if (entries[i].d_tag == DT_STRSZ)
            tables.names_size = value;
        else if (entries[i].d_tag == DT_HASH)
            tables.hash = address;
        else if (entries[i].d_tag == DT_GNU_HASH)
            tables.gnu_hash = address;
    }
    return tables;
}

/* Counts the symbols. A GNU hash table does not state the count, but its last chain ends there. */
static size_t count_by_gnu_hash(struct ms_reader *reader, uint64_t address)
{
    struct {
        uint32_t bucket_count, first_symbol, bloom_words, bloom_shift;
    } header;
    if (!ms_peek(reader, address, &header, sizeof(header)) || header.bucket_count > SYMBOLS_MAX)
        return 0;

    size_t buckets_size = header.bucket_count * sizeof(uint32_t);
    ms_autofree uint32_t *buckets = ms_alloc(buckets_size);
    address += sizeof(header) + header.bloom_words * sizeof(uint64_t);
    if (!ms_peek(reader, address, buckets, buckets_size))
        return 0;
    size_t last = 0;
    for (size_t i = 0; i < header.bucket_count; i++)
        last = MS_MAX(last, buckets[i]);

    uint64_t chains = address + buckets_size;
    for (uint32_t hash; last >= header.first_symbol && last < SYMBOLS_MAX; last++) {
        if (!ms_peek(reader, chains + (last - header.first_symbol) * 4, &hash, sizeof(hash)))
            break;
        if (hash & 1)
            return last + 1;
    }
    return 0;
}

struct ms_exports ms_exports_read(struct ms_reader *reader, const struct ms_image *image)
{
    struct ms_exports exports = {0};
    struct tables tables = find_tables(reader, image);
    uint32_t stated = 0;
    if (tables.hash && ms_peek(reader, tables.hash + 4, &stated, sizeof(stated)))
        exports.count = stated;
    else if (tables.gnu_hash)
        exports.count = count_by_gnu_hash(reader, tables.gnu_hash);
    if (exports.count > SYMBOLS_MAX || tables.names_size > NAMES_SIZE_MAX)
        return (struct ms_exports){0};

    exports.symbols = ms_alloc(exports.count * sizeof(Elf64_Sym));
    exports.names = ms_alloc(tables.names_size + 1);
    if (!ms_peek(reader, tables.symbols, exports.symbols, exports.count * sizeof(Elf64_Sym)) ||
        !ms_peek(reader, tables.names, exports.names, tables.names_size))
        ms_exports_free(&exports);
    for (size_t i = 0; i < exports.count; i++)
        exports.symbols[i].st_name = MS_MIN(exports.symbols[i].st_name, tables.names_size);
    return exports;
}

void ms_exports_free(struct ms_exports *exports)
{
    free(exports->symbols);
    free(exports->names);
    *exports = (struct ms_exports){0};
}

const Elf64_Sym *ms_exports_symbol(const struct ms_exports *exports, const char *name)
{
    for (size_t i = 0; i < exports->count; i++) {
        const Elf64_Sym *symbol = &exports->symbols[i];
        if (symbol->st_shndx != SHN_UNDEF && strcmp(exports->names + symbol->st_name, name) == 0)
            return symbol;
    }
    return NULL;
}

uint64_t ms_exports_find(const struct ms_exports *exports, const char *name)
{
    const Elf64_Sym *symbol = ms_exports_symbol(exports, name);
    return symbol ? symbol->st_value : 0;
}
