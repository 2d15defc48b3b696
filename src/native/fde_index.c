#include "memspy/native/fde_index.h"

#include <elfutils/libdw.h>
#include <gelf.h>
#include <string.h>

#include "memspy/base/alloc.h"
#include "memspy/native/elf_file.h"

/* Bounds the index of a hostile file. The largest real libraries have under a million. */
#define ENTRIES_MAX 4000000

static int by_function(const void *left, const void *right)
{
    return MS_COMPARE(((const struct ms_fde_entry *)left)->function,
                      ((const struct ms_fde_entry *)right)->function);
}

/*
 * Compilers give a function's address as 32 bits relative to that field. An entry in another
 * encoding comes out wrong here, and is of no use, since libunwind checks each FDE's own range.
 */
static void add_entries(Elf *elf, Elf_Data *data, uint64_t section_offset, ms_fde_index *ret)
{
    const unsigned char *identity = (const unsigned char *)elf_getident(elf, NULL);
    Dwarf_CFI_Entry entry;
    for (Dwarf_Off at = 0, next;
         ret->count < ENTRIES_MAX && dwarf_next_cfi(identity, data, true, at, &next, &entry) == 0;
         at = next) {
        int32_t distance;
        if (dwarf_cfi_cie_p(&entry) ||
            entry.fde.end - entry.fde.start < (ptrdiff_t)sizeof(distance))
            continue;
        memcpy(&distance, entry.fde.start, sizeof(distance));
        uint64_t field =
            section_offset + (uint64_t)(entry.fde.start - (const uint8_t *)data->d_buf);
        ms_vec_push(ret, (struct ms_fde_entry){.function = (int32_t)(field + (uint64_t)distance),
                                               .fde = (int32_t)(section_offset + at)});
    }
}

void ms_fde_index_build(const struct ms_binary *binary, const struct ms_image *image,
                        ms_fde_index *ret)
{
    struct ms_elf_file file;
    GElf_Shdr header;
    if (!ms_elf_file_open(&file, binary->fd, binary->path))
        return;
    Elf_Scn *section = ms_elf_section(file.elf, ".eh_frame");
    Elf_Data *data = gelf_getshdr(section, &header) ? elf_rawdata(section, NULL) : NULL;
    if (data && data->d_buf)
        add_entries(file.elf, data, header.sh_addr + image->bias - image->range.start, ret);
    ms_vec_sort(ret, by_function);
    ms_elf_file_close(&file);
}
