/*
 * Distributions compress their debug files. libdw would inflate every section, with zlib; this
 * inflates only those that naming reads, with libdeflate, into an ELF file in memory.
 */
#include <gelf.h>
#include <libdeflate.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>

#include "memspy/base/shortage.h"
#include "memspy/native/elf_file.h"

/* Bounds the memory that one debug file can claim. */
#define UNPACKED_SIZE_MAX ((size_t)4 << 30)
#define HUGE_PAGE ((size_t)2 << 20)
/* Deflate cannot do better than this, so a larger claimed size is false. */
#define RATIO_MAX 1032

static const char *const wanted[] = {
    ".debug_info",   ".debug_abbrev",   ".debug_aranges",     ".debug_line",
    ".debug_str",    ".debug_line_str", ".debug_str_offsets", ".debug_addr",
    ".debug_ranges", ".debug_rnglists", ".gnu_debugaltlink",
};

/* Section 0 is empty by rule, and section 1 holds the names. */
struct prologue {
    Elf64_Ehdr file;
    Elf64_Shdr sections[MS_COUNT(wanted) + 2];
    char names[256];
};

struct piece {
    const uint8_t *bytes;
    size_t stored_size;
    size_t size;
    bool deflated;
};

/* False if it is packed in some other way. */
static bool find_piece(Elf *elf, const char *name, struct piece *ret)
{
    Elf_Scn *section = ms_elf_section(elf, name);
    Elf_Data *data = elf_rawdata(section, NULL);
    GElf_Shdr header;
    Elf64_Chdr packing;
    *ret = (struct piece){0};
    if (!data || !data->d_buf || !gelf_getshdr(section, &header))
        return true;
    *ret = (struct piece){
        .bytes = data->d_buf, .stored_size = data->d_size, .size = data->d_size, .deflated = false};
    if (!(header.sh_flags & SHF_COMPRESSED))
        return true;
    if (data->d_size < sizeof(packing))
        return false;
    memcpy(&packing, data->d_buf, sizeof(packing));
    *ret = (struct piece){.bytes = ret->bytes + sizeof(packing),
                          .stored_size = data->d_size - sizeof(packing),
                          .size = packing.ch_size,
                          .deflated = true};
    return packing.ch_type == ELFCOMPRESS_ZLIB && ret->size / RATIO_MAX <= ret->stored_size;
}

static bool copy_pieces(uint8_t *image, const struct piece *pieces)
{
    struct prologue *prologue = (struct prologue *)image;
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    size_t offset = sizeof(*prologue);
    char *name = prologue->names + 1;
    bool whole = inflater != NULL;
    for (size_t i = 0; whole && i < MS_COUNT(wanted); i++) {
        const struct piece *piece = &pieces[i];
        if (!piece->size)
            continue;
        prologue->sections[prologue->file.e_shnum++] =
            (Elf64_Shdr){.sh_name = (Elf64_Word)(name - prologue->names),
                         .sh_type = SHT_PROGBITS,
                         .sh_offset = offset,
                         .sh_size = piece->size};
        name = stpcpy(name, wanted[i]) + 1;
        if (piece->deflated)
            whole =
                libdeflate_zlib_decompress(inflater, piece->bytes, piece->stored_size,
                                           image + offset, piece->size, NULL) == LIBDEFLATE_SUCCESS;
        else
            memcpy(image + offset, piece->bytes, piece->size);
        offset += piece->size;
    }
    libdeflate_free_decompressor(inflater);
    return whole;
}

/* Faulting in small pages would take half as long as the inflating. */
static struct prologue *allocate_image(size_t size)
{
    void *image = NULL;
    if (size > UNPACKED_SIZE_MAX)
        return NULL;
    int failure = posix_memalign(&image, HUGE_PAGE, size);
    if (failure) {
        ms_shortage_note(failure);
        return NULL;
    }
    madvise(image, size / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    return memset(image, 0, sizeof(struct prologue));
}

bool ms_unpacked_debug_file_open(struct ms_elf_file *file, Elf *packed)
{
    const Elf64_Ehdr *header = elf64_getehdr(packed);
    struct piece pieces[MS_COUNT(wanted)];
    size_t size = sizeof(struct prologue);
    for (size_t i = 0; i < MS_COUNT(wanted); i++) {
        if (!header || !find_piece(packed, wanted[i], &pieces[i]) || !pieces[0].deflated)
            return false;
        size += pieces[i].size;
    }
    struct prologue *prologue = allocate_image(size);
    if (!prologue)
        return false;

    prologue->file = *header;
    prologue->file.e_phoff = prologue->file.e_phnum = 0;
    prologue->file.e_shoff = offsetof(struct prologue, sections);
    prologue->file.e_shnum = 2;
    prologue->file.e_shstrndx = 1;
    prologue->sections[1] = (Elf64_Shdr){.sh_type = SHT_STRTAB,
                                         .sh_offset = offsetof(struct prologue, names),
                                         .sh_size = sizeof(prologue->names)};
    *file = (struct ms_elf_file){.memory = prologue};
    if (copy_pieces(file->memory, pieces))
        file->elf = elf_memory(file->memory, size);
    if (!file->elf)
        ms_elf_file_close(file);
    return file->elf != NULL;
}
