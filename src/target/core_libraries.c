/*
 * Finds the paths of a core's libraries in the dynamic linker's list, in the core's memory.
 * core_maps.c calls it for a core that has lost its notes, and so has no other record of them. The
 * files are needed because a core leaves out their constants, such as the names of libpython's
 * types.
 */
#include <limits.h>
#include <link.h>
#include <string.h>

#include "memspy/target/core.h"

/* Limits, in entries, on walks through memory that may be damaged or cyclic. */
#define DYNAMIC_ENTRIES_MAX 1024
#define LIBRARIES_MAX 65536

/* Returns the address of the linker's r_debug, or 0. Only the program's dynamic section has it. */
static uint64_t find_debug_record(struct ms_reader *reader, uint64_t dynamic)
{
    Elf64_Dyn entry;
    for (size_t i = 0; i < DYNAMIC_ENTRIES_MAX; i++) {
        if (!ms_peek(reader, dynamic + i * sizeof(entry), &entry, sizeof(entry)) ||
            entry.d_tag == DT_NULL)
            break;
        if (entry.d_tag == DT_DEBUG)
            return entry.d_un.d_ptr;
    }
    return 0;
}

static void set_path(struct ms_core *core, struct ms_core_file *file, uint64_t name)
{
    char path[PATH_MAX] = "";
    core->own_reader.gather(
        &core->own_reader,
        &(struct ms_span){.address = name, .size = sizeof(path) - 1, .into = path}, 1);
    /* The program has no name in the list, and a relative name's folder is unknown. */
    if (*path != '/')
        return;
    free(file->path);
    file->path = ms_strdup(path);
}

void ms_core_name_libraries(struct ms_core *core, const struct ms_map *files_by_dynamic)
{
    struct ms_reader *reader = &core->own_reader;
    uint64_t next = 0;
    ms_map_each(entry, files_by_dynamic) {
        struct r_debug record;
        uint64_t address = next ? 0 : find_debug_record(reader, entry->key);
        if (address && ms_peek(reader, address, &record, sizeof(record)))
            next = (uintptr_t)record.r_map;
    }

    struct link_map library;
    for (size_t i = 0;
         next && i < LIBRARIES_MAX && ms_peek(reader, next, &library, sizeof(library)); i++) {
        const struct ms_map_entry *entry = ms_map_find(files_by_dynamic, (uintptr_t)library.l_ld);
        if (entry)
            set_path(core, &core->files.items[entry->number - 1], (uintptr_t)library.l_name);
        next = (uintptr_t)library.l_next;
    }
    ms_vec_each(mapping, &core->file_mappings)
        mapping->path = core->files.items[mapping->inode - 1].path;
}
