#include "memspy/native/dwarf.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <elfutils/libdwelf.h>
#include <limits.h>
#include <string.h>

#include "memspy/base/map.h"
#include "memspy/base/shortage.h"
#include "memspy/native/address_ranges.h"
#include "memspy/native/demangle.h"
#include "memspy/native/line_program.h"
#include "memspy/native/unpack.h"

/* Bounds the depth of scopes and inlined calls in a hostile file. */
#define NESTING_MAX 256
/* The most references from one entry to the next that libdw follows for an attribute. */
#define ORIGINS_MAX 16

struct die_range {
    struct ms_range range;
    Dwarf_Off die;
};

typedef MS_VEC(struct die_range) die_index;

struct unit {
    Dwarf_Die die;
    die_index functions;
    struct ms_line_program *lines;
};

struct ms_dwarf {
    struct ms_unpacked_file unpacked;
    struct ms_bytes address_ranges;
    bool needs_all; /* of the unpacked units, and not only some near their start */
    Dwarf *dwarf;
    struct ms_elf_file shared_file;
    Dwarf *shared;
    bool units_indexed;
    die_index units;
    struct ms_map loaded_units; /* by offset */
    struct ms_line_sections line_sections;
};

void ms_locations_free(ms_locations *locations)
{
    ms_vec_each(location, locations) {
        free(location->function);
        free(location->file);
    }
    ms_vec_free(locations);
}

/* For after libdw has opened the file, and so has inflated what was still compressed. */
static struct ms_bytes section_bytes(Dwarf *dwarf, const char *name)
{
    Elf *elf = dwarf_getelf(dwarf);
    ms_autofree char *old_style = ms_format(".z%s", name + 1);
    Elf_Data *data = elf_getdata(ms_elf_section(elf, name) ?: ms_elf_section(elf, old_style), NULL);
    return data && data->d_buf ? (struct ms_bytes){data->d_buf, data->d_size}
                               : (struct ms_bytes){0};
}

/* libdw passes over a section that it has no memory to inflate, and only errno shows that. */
static Dwarf *begin_dwarf(Elf *elf)
{
    errno = 0;
    Dwarf *dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
    ms_shortage_note(errno);
    return dwarf;
}

struct ms_dwarf *ms_dwarf_open(const struct ms_elf_file *file, struct ms_debug_search search)
{
    struct ms_dwarf *dwarf = ms_alloc(sizeof(*dwarf));
    bool unpacked = ms_unpacked_file_open(&dwarf->unpacked, file->elf);
    dwarf->dwarf = begin_dwarf(unpacked ? dwarf->unpacked.elf : file->elf);
    const char *name;
    const void *id;
    ssize_t id_size = dwarf->dwarf ? dwelf_dwarf_gnu_debugaltlink(dwarf->dwarf, &name, &id) : -1;
    if (id_size > 0 && ms_shared_debug_file_open(&dwarf->shared_file, search, file->path, name, id,
                                                 (size_t)id_size))
        dwarf->shared = begin_dwarf(dwarf->shared_file.elf);

    /* Left without its shared file, libdw would open the target's path in our own file system. */
    if (id_size && !dwarf->shared) {
        ms_dwarf_close(dwarf);
        return NULL;
    }
    if (dwarf->shared)
        dwarf_setalt(dwarf->dwarf, dwarf->shared);
    dwarf->line_sections =
        (struct ms_line_sections){.line = section_bytes(dwarf->dwarf, ".debug_line"),
                                  .line_str = section_bytes(dwarf->dwarf, ".debug_line_str"),
                                  .str = section_bytes(dwarf->dwarf, ".debug_str")};
    dwarf->address_ranges = section_bytes(dwarf->dwarf, ".debug_aranges");
    return dwarf;
}

void ms_dwarf_close(struct ms_dwarf *dwarf)
{
    if (!dwarf)
        return;
    ms_map_each(entry, &dwarf->loaded_units) {
        struct unit *unit = entry->pointer;
        ms_vec_free(&unit->functions);
        ms_line_program_close(unit->lines);
        free(unit);
    }
    ms_map_free(&dwarf->loaded_units);
    ms_vec_free(&dwarf->units);
    dwarf_end(dwarf->dwarf);
    dwarf_end(dwarf->shared);
    ms_elf_file_close(&dwarf->shared_file);
    ms_unpacked_file_close(&dwarf->unpacked);
    free(dwarf);
}

static void index_die(die_index *index, Dwarf_Die *die)
{
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
        /* The linker moves the code that it discards to address 0. */
        if (start && start < end)
            ms_vec_push(index, (struct die_range){{start, end}, dwarf_dieoffset(die)});
    }
}

static bool find_die(struct ms_dwarf *dwarf, const die_index *index, uint64_t address,
                     Dwarf_Die *ret)
{
    size_t count = ms_vec_count_up_to(index, address);
    return count && ms_range_holds(index->items[count - 1].range, address) &&
           dwarf_offdie(dwarf->dwarf, index->items[count - 1].die, ret);
}

/* Whether the unit of @address, whose offset goes in *@ret, can be read without the later ones. */
static bool is_near_start(const struct ms_dwarf *dwarf, uint64_t address, uint64_t *ret)
{
    return !dwarf->needs_all && ms_address_ranges_find(dwarf->address_ranges, address, ret) &&
           ms_packed_section_is_near(&dwarf->unpacked.info, *ret + 1);
}

static void start_inflating(struct ms_dwarf *dwarf)
{
    dwarf->needs_all = true;
    ms_packed_section_start(&dwarf->unpacked.info);
    ms_packed_section_start(&dwarf->unpacked.line);
}

static bool need_all(struct ms_dwarf *dwarf)
{
    start_inflating(dwarf);
    ms_packed_section_need(&dwarf->unpacked.line, UINT64_MAX);
    return ms_packed_section_need(&dwarf->unpacked.info, UINT64_MAX);
}

void ms_dwarf_prepare(struct ms_dwarf *dwarf, uint64_t address)
{
    uint64_t offset;
    if (!is_near_start(dwarf, address, &offset))
        start_inflating(dwarf);
}

static bool find_unit_near_start(struct ms_dwarf *dwarf, uint64_t address, Dwarf_Die *ret)
{
    uint64_t offset;
    Dwarf_Off next;
    size_t header_size;
    return is_near_start(dwarf, address, &offset) &&
           ms_packed_section_need_unit(&dwarf->unpacked.info, offset) &&
           dwarf_nextcu(dwarf->dwarf, offset, &next, &header_size, NULL, NULL, NULL) == 0 &&
           dwarf_offdie(dwarf->dwarf, offset + header_size, ret) && dwarf_haspc(ret, address) > 0;
}

static bool find_unit(struct ms_dwarf *dwarf, uint64_t address, Dwarf_Die *ret)
{
    if (find_unit_near_start(dwarf, address, ret))
        return true;
    if (!need_all(dwarf))
        return false;
    if (dwarf_addrdie(dwarf->dwarf, address, ret) && dwarf_haspc(ret, address) > 0)
        return true;

    /* Clang leaves out the table that libdw looks in. */
    if (!dwarf->units_indexed) {
        Dwarf_Die unit;
        for (Dwarf_CU *at = NULL;
             dwarf_get_units(dwarf->dwarf, at, &at, NULL, NULL, &unit, NULL) == 0;)
            index_die(&dwarf->units, &unit);
        ms_vec_sort(&dwarf->units, ms_compare_keys);
        dwarf->units_indexed = true;
    }
    return find_die(dwarf, &dwarf->units, address, ret);
}

static void index_functions(die_index *index, Dwarf_Die *unit)
{
    /* Functions in C are all at the top, which saves walking most of the tree. */
    int language = dwarf_srclang(unit);
    bool flat = language == DW_LANG_C89 || language == DW_LANG_C99 || language == DW_LANG_C11 ||
                language == DW_LANG_C;

    Dwarf_Die trail[NESTING_MAX];
    for (int depth = dwarf_child(unit, &trail[0]) == 0 ? 0 : -1; depth >= 0;) {
        int tag = dwarf_tag(&trail[depth]);
        if (tag == DW_TAG_subprogram)
            index_die(index, &trail[depth]);
        if (!flat && tag != DW_TAG_inlined_subroutine && depth + 1 < NESTING_MAX &&
            dwarf_child(&trail[depth], &trail[depth + 1]) == 0) {
            depth++;
            continue;
        }
        while (depth >= 0 && dwarf_siblingof(&trail[depth], &trail[depth]) != 0)
            depth--;
    }
    ms_vec_sort(index, ms_compare_keys);
}

/* Moves @scope down to its child that covers @address. */
static bool enter_scope(Dwarf_Die *scope, uint64_t address)
{
    Dwarf_Die child;
    for (int end = dwarf_child(scope, &child); !end; end = dwarf_siblingof(&child, &child)) {
        int tag = dwarf_tag(&child);
        if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block ||
             tag == DW_TAG_try_block || tag == DW_TAG_catch_block) &&
            dwarf_haspc(&child, address) > 0) {
            *scope = child;
            return true;
        }
    }
    return false;
}

static const char *text_attribute(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static bool number_attribute(Dwarf_Die *die, unsigned name, Dwarf_Word *ret)
{
    Dwarf_Attribute attribute;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), ret) == 0;
}

/* Inflates what libdw reads when it follows @die to its origins, which may be in other units. */
static bool need_origins(struct ms_dwarf *dwarf, Dwarf_Die die)
{
    for (int i = 0; !dwarf->needs_all && i < ORIGINS_MAX; i++) {
        Dwarf_Attribute origin;
        if (!dwarf_attr(&die, DW_AT_abstract_origin, &origin) &&
            !dwarf_attr(&die, DW_AT_specification, &origin))
            return true;
        unsigned form = dwarf_whatform(&origin);
        if (form == DW_FORM_ref_addr || form == DW_FORM_ref_sig8 ||
            !dwarf_formref_die(&origin, &die))
            break;
    }
    return need_all(dwarf);
}

static char *function_name(struct ms_dwarf *dwarf, Dwarf_Die *die)
{
    if (!need_origins(dwarf, *die))
        return NULL;
    /* In C a linkage name is only an alias, such as __GI_read. */
    const char *name = text_attribute(die, DW_AT_linkage_name);
    if (!name || name[0] != '_' || (name[1] != 'Z' && name[1] != 'R'))
        name = text_attribute(die, DW_AT_name);
    return name ? ms_demangle(name) : NULL;
}

/* "/src/build/../lib/a.c" becomes "/src/lib/a.c". The builder's links are not ours to follow. */
static void drop_detours(char *path)
{
    for (char *up; path[0] == '/' && (up = strstr(path, "/../"));) {
        char *folder = memrchr(path, '/', (size_t)(up - path)) ?: up;
        memmove(folder, up + 3, strlen(up + 3) + 1);
    }
}

static void set_source(struct ms_location *location, struct unit *unit, uint64_t file,
                       uint64_t line)
{
    ms_autofree char *path =
        line && line <= INT_MAX ? ms_line_program_file(unit->lines, file) : NULL;
    if (!path)
        return;
    const char *folder = text_attribute(&unit->die, DW_AT_comp_dir);
    location->file = path[0] != '/' && folder && folder[0] == '/' ? ms_format("%s/%s", folder, path)
                                                                  : ms_steal(path);
    drop_detours(location->file);
    location->line = (int)line;
}

static void set_call_site(struct ms_location *caller, struct unit *unit, Dwarf_Die *call)
{
    Dwarf_Word file;
    Dwarf_Word line;
    if (unit->lines && number_attribute(call, DW_AT_call_file, &file) &&
        number_attribute(call, DW_AT_call_line, &line))
        set_source(caller, unit, file, line);
}

static struct unit *load_unit(struct ms_dwarf *dwarf, uint64_t address)
{
    Dwarf_Die die;
    if (!find_unit(dwarf, address, &die))
        return NULL;
    struct ms_map_entry *entry = ms_map_put(&dwarf->loaded_units, dwarf_dieoffset(&die));
    if (!entry->pointer) {
        struct unit *unit = entry->pointer = ms_alloc(sizeof(*unit));
        Dwarf_Word offset;
        unit->die = die;
        index_functions(&unit->functions, &die);
        if (number_attribute(&die, DW_AT_stmt_list, &offset) &&
            ms_packed_section_need_unit(&dwarf->unpacked.line, offset))
            unit->lines = ms_line_program_open(&dwarf->line_sections, offset);
    }
    return entry->pointer;
}

/*
 * GCC splits a function, then inlines the rest back in, as a call made on the function's first
 * line.
 */
static bool is_own_remainder(Dwarf_Die *call, const char *name, const char *caller)
{
    int first_line;
    Dwarf_Word call_line;
    return name && caller && strcmp(name, caller) == 0 && dwarf_decl_line(call, &first_line) == 0 &&
           number_attribute(call, DW_AT_call_line, &call_line) &&
           call_line == (Dwarf_Word)first_line;
}

void ms_dwarf_locate(struct ms_dwarf *dwarf, uint64_t address, ms_locations *ret)
{
    struct unit *unit = load_unit(dwarf, address);
    if (!unit)
        return;

    Dwarf_Die scope;
    bool described = find_die(dwarf, &unit->functions, address, &scope);
    ms_vec_push(ret,
                (struct ms_location){.function = described ? function_name(dwarf, &scope) : NULL});
    for (int depth = 0; described && depth < NESTING_MAX && enter_scope(&scope, address); depth++) {
        if (dwarf_tag(&scope) != DW_TAG_inlined_subroutine)
            continue;
        ms_autofree char *name = function_name(dwarf, &scope);
        if (is_own_remainder(&scope, name, ms_vec_last(ret)->function))
            continue;
        set_call_site(ms_vec_last(ret), unit, &scope);
        ms_vec_push(ret, (struct ms_location){.function = ms_steal(name)});
    }

    uint64_t file;
    uint64_t line;
    if (unit->lines && ms_line_program_find(unit->lines, address, &file, &line))
        set_source(ms_vec_last(ret), unit, file, line);
}
