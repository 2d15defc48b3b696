#include "memspy/native/symbol_table.h"

#include <gelf.h>
#include <string.h>

/* Aliases and nested symbols come just before an address's own in the table. */
#define NEIGHBOURS_MAX 64
/* Sorting a table takes about as long as this many scans of it, and a dump seldom needs so many. */
#define SCANS_MAX 100

static bool is_code(const Elf64_Sym *symbol)
{
    unsigned type = ELF64_ST_TYPE(symbol->st_info);
    return symbol->st_size && symbol->st_shndx != SHN_UNDEF &&
           (type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE);
}

static void add(struct ms_symbol_table *table, const Elf64_Sym *symbol, const char *name)
{
    if (!name || !*name)
        return;
    ms_vec_push(&table->all, (struct ms_symbol){
                                 .range = {symbol->st_value, symbol->st_value + symbol->st_size},
                                 .name = name,
                                 .global = ELF64_ST_BIND(symbol->st_info) != STB_LOCAL,
                             });
}

void ms_symbol_table_add_file(struct ms_symbol_table *table, Elf *elf)
{
    for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) ||
            (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
            continue;
        Elf_Data *data = elf_getdata(section, NULL);
        GElf_Sym symbol;
        for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
            if (is_code(&symbol))
                add(table, &symbol, elf_strptr(elf, header.sh_link, symbol.st_name));
        }
    }
}

void ms_symbol_table_add_exports(struct ms_symbol_table *table, const struct ms_exports *exports)
{
    for (size_t i = 0; i < exports->count; i++) {
        if (is_code(&exports->symbols[i]))
            add(table, &exports->symbols[i], exports->names + exports->symbols[i].st_name);
    }
}

/* Of read, __read and __GI___libc_read, people know the first, so it is preferred. */
static int compare_aliases(const struct ms_symbol *a, const struct ms_symbol *b)
{
    return MS_COMPARE(b->range.start, a->range.start)
               ?: MS_COMPARE(b->global, a->global)
               ?: MS_COMPARE(strspn(a->name, "_"), strspn(b->name, "_"))
               ?: MS_COMPARE(strcspn(a->name, "@"), strcspn(b->name, "@"))
               ?: strcmp(a->name, b->name);
}

static const struct ms_symbol *better(const struct ms_symbol *best, const struct ms_symbol *symbol,
                                      uint64_t address)
{
    return ms_range_holds(symbol->range, address) && (!best || compare_aliases(symbol, best) < 0)
               ? symbol
               : best;
}

/* Finds what search would, in a table that is not sorted. */
static const struct ms_symbol *scan(const struct ms_symbol_table *table, uint64_t address)
{
    const struct ms_symbol *best = NULL;
    ms_vec_each(symbol, &table->all)
        best = better(best, symbol, address);
    if (!best)
        return NULL;
    size_t nearer = 0;
    ms_vec_each(symbol, &table->all)
        nearer += symbol->range.start - best->range.start - 1 < address - best->range.start;
    return nearer < NEIGHBOURS_MAX ? best : NULL;
}

static const struct ms_symbol *search(const struct ms_symbol_table *table, uint64_t address)
{
    const struct ms_symbol *best = NULL;
    size_t count = ms_vec_count_up_to(&table->all, address);
    for (size_t back = 1; back <= MS_MIN(count, NEIGHBOURS_MAX); back++)
        best = better(best, &table->all.items[count - back], address);
    return best;
}

const char *ms_symbol_table_find(struct ms_symbol_table *table, uint64_t address)
{
    if (table->scans < SCANS_MAX && ++table->scans == SCANS_MAX)
        ms_vec_sort(&table->all, ms_compare_keys);
    const struct ms_symbol *best = (table->scans < SCANS_MAX ? scan : search)(table, address);
    return best ? best->name : NULL;
}
