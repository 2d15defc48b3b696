#include "memspy/native/symbol_table.h"

#include <gelf.h>
#include <string.h>

/* Aliases and nested symbols come just before an address's own in the table. */
#define NEIGHBOURS_MAX 64

static void add(ms_symbol_table *table, const Elf64_Sym *symbol, const char *name)
{
    unsigned type = ELF64_ST_TYPE(symbol->st_info);
    if (!name || !*name || !symbol->st_size || symbol->st_shndx == SHN_UNDEF ||
        (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE))
        return;
    ms_vec_push(table, (struct ms_symbol){
                           .range = {symbol->st_value, symbol->st_value + symbol->st_size},
                           .name = name,
                           .global = ELF64_ST_BIND(symbol->st_info) != STB_LOCAL,
                       });
}

void ms_symbol_table_add_file(ms_symbol_table *table, Elf *elf)
{
    for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) ||
            (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
            continue;
        Elf_Data *data = elf_getdata(section, NULL);
        GElf_Sym symbol;
        for (int i = 0; data && gelf_getsym(data, i, &symbol); i++)
            add(table, &symbol, elf_strptr(elf, header.sh_link, symbol.st_name));
    }
}

void ms_symbol_table_add_exports(ms_symbol_table *table, const struct ms_exports *exports)
{
    for (size_t i = 0; i < exports->count; i++)
        add(table, &exports->symbols[i], exports->names + exports->symbols[i].st_name);
}

void ms_symbol_table_sort(ms_symbol_table *table)
{
    ms_vec_sort(table, ms_compare_keys);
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

const char *ms_symbol_table_find(const ms_symbol_table *table, uint64_t address)
{
    const struct ms_symbol *best = NULL;
    size_t count = ms_vec_count_up_to(table, address);
    for (size_t back = 1; back <= MS_MIN(count, NEIGHBOURS_MAX); back++) {
        const struct ms_symbol *symbol = &table->items[count - back];
        if (ms_range_holds(symbol->range, address) && (!best || compare_aliases(symbol, best) < 0))
            best = symbol;
    }
    return best ? best->name : NULL;
}
