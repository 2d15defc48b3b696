#include "memspy/native/symbolizer.h"

#include "memspy/base/clock.h"
#include "memspy/base/shortage.h"
#include "memspy/native/cython.h"
#include "memspy/native/demangle.h"
#include "memspy/native/symbol_table.h"

/* Libraries whose tables stay loaded, which bounds memspy's memory and mappings. */
#define LOADED_MAX 48
/* How soon a library is loaded again after memspy lacked descriptors or memory for it. */
#define RELOAD_DELAY MS_SECOND

struct tables {
    struct ms_binary *binary;
    uint64_t last_use;
    uint64_t reload_at; /* 0 unless a shortage may have kept a file from being read */
    struct ms_elf_file main;
    struct ms_elf_file debug;
    struct ms_elf_file mini;
    struct ms_symbol_table symbols;
    bool dwarf_tried;
    struct ms_dwarf *dwarf;
    struct ms_cython_sources cython;
};

struct ms_symbolizer {
    MS_VEC(struct tables) loaded;
    uint64_t uses;
    struct ms_debuginfod *debuginfod;
};

static bool has_dwarf(const struct ms_elf_file *file)
{
    return ms_elf_section(file->elf, ".debug_info") || ms_elf_section(file->elf, ".zdebug_info");
}

static struct tables load(const struct ms_symbolizer *symbolizer, struct ms_binary *binary)
{
    struct ms_debug_search search = {.binary = binary, .debuginfod = symbolizer->debuginfod};
    struct tables tables = {.binary = ms_binary_share(binary)};
    ms_elf_file_open(&tables.main, binary->fd, binary->path);
    if (!has_dwarf(&tables.main) && !ms_debug_file_open(&tables.debug, search, tables.main.elf))
        ms_mini_debug_file_open(&tables.mini, tables.main.elf);

    ms_symbol_table_add_file(&tables.symbols, tables.main.elf);
    ms_symbol_table_add_file(&tables.symbols, tables.debug.elf);
    ms_symbol_table_add_file(&tables.symbols, tables.mini.elf);
    ms_symbol_table_add_exports(&tables.symbols, &binary->exports);
    return tables;
}

static void unload(struct tables *tables)
{
    ms_cython_sources_free(&tables->cython);
    ms_dwarf_close(tables->dwarf);
    ms_vec_free(&tables->symbols.all);
    ms_elf_file_close(&tables->mini);
    ms_elf_file_close(&tables->debug);
    ms_elf_file_close(&tables->main);
    ms_binary_release(tables->binary);
}

static struct tables *replace(const struct ms_symbolizer *symbolizer, struct tables *tables,
                              struct ms_binary *binary)
{
    unload(tables);
    *tables = load(symbolizer, binary);
    return tables;
}

static struct tables *tables_for(struct ms_symbolizer *symbolizer, struct ms_binary *binary)
{
    struct tables *oldest = NULL;
    ms_vec_each(tables, &symbolizer->loaded) {
        if (tables->binary->key == binary->key)
            return tables->reload_at && ms_now() >= tables->reload_at
                       ? replace(symbolizer, tables, binary)
                       : tables;
        if (!oldest || tables->last_use < oldest->last_use)
            oldest = tables;
    }
    if (!oldest || symbolizer->loaded.count < LOADED_MAX) {
        ms_vec_push(&symbolizer->loaded, load(symbolizer, binary));
        return ms_vec_last(&symbolizer->loaded);
    }
    return replace(symbolizer, oldest, binary);
}

struct ms_symbolizer *ms_symbolizer_create(struct ms_debuginfod *debuginfod)
{
    struct ms_symbolizer *symbolizer = ms_alloc(sizeof(*symbolizer));
    symbolizer->debuginfod = debuginfod;
    return symbolizer;
}

void ms_symbolizer_destroy(struct ms_symbolizer *symbolizer)
{
    if (!symbolizer)
        return;
    ms_vec_each(tables, &symbolizer->loaded)
        unload(tables);
    ms_vec_free(&symbolizer->loaded);
    free(symbolizer);
}

static struct ms_dwarf *dwarf_of(const struct ms_symbolizer *symbolizer, struct tables *tables,
                                 const struct ms_binary *binary)
{
    const struct ms_elf_file *file = tables->debug.elf ? &tables->debug : &tables->main;
    if (!tables->dwarf_tried && has_dwarf(file))
        tables->dwarf = ms_dwarf_open(
            file, (struct ms_debug_search){.binary = binary, .debuginfod = symbolizer->debuginfod});
    tables->dwarf_tried = true;
    return tables->dwarf;
}

/* Plans a reload if memspy has lacked anything since its count of shortages was @shortages. */
static void note_use(struct ms_symbolizer *symbolizer, struct tables *tables, uint64_t shortages)
{
    tables->last_use = ++symbolizer->uses;
    if (!tables->reload_at && (tables->binary->is_incomplete || ms_shortage_count() != shortages))
        tables->reload_at = ms_now() + RELOAD_DELAY;
}

void ms_symbolizer_prepare(struct ms_symbolizer *symbolizer, struct ms_binary *binary,
                           uint64_t address)
{
    /* Any more would unload a library before it had been used. */
    if (symbolizer->loaded.count == LOADED_MAX)
        return;
    uint64_t shortages = ms_shortage_count();
    struct tables *tables = tables_for(symbolizer, binary);
    if (dwarf_of(symbolizer, tables, binary))
        ms_dwarf_prepare(tables->dwarf, address);
    note_use(symbolizer, tables, shortages);
}

void ms_symbolize(struct ms_symbolizer *symbolizer, struct ms_binary *binary, uint64_t address,
                  bool wants_source, ms_locations *ret)
{
    uint64_t shortages = ms_shortage_count();
    struct tables *tables = tables_for(symbolizer, binary);
    if (wants_source && dwarf_of(symbolizer, tables, binary))
        ms_dwarf_locate(tables->dwarf, address, ret);
    if (!ret->count)
        ms_vec_push(ret, (struct ms_location){0});

    /* The symbol is the name that the function has with or without a debug file. */
    const char *symbol = ms_symbol_table_find(&tables->symbols, address);
    if (symbol) {
        free(ret->items[0].function);
        ret->items[0].function = ms_demangle(symbol);
    }
    ms_vec_each(location, ret)
        ms_cython_translate(&tables->cython, binary, &tables->symbols, location);
    note_use(symbolizer, tables, shortages);
}
