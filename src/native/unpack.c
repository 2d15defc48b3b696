#include "memspy/native/unpack.h"

#include <gelf.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>

#include "memspy/base/shortage.h"
#include "memspy/native/elf_file.h"

/* Bounds the memory that one debug file can claim. */
#define UNPACKED_SIZE_MAX ((size_t)4 << 30)
/* Deflate cannot do better than this, so a larger claimed size is false. */
#define RATIO_MAX 1032

/* The large sections come first. */
enum {
    INFO,
    LINE,
    LARGE_COUNT
};

static const char *const wanted[] = {
    ".debug_info",   ".debug_line",     ".debug_abbrev",      ".debug_aranges",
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
    size_t offset; /* in the image */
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

static size_t in_huge_pages(size_t size)
{
    return (size + MS_HUGE_PAGE - 1) / MS_HUGE_PAGE * MS_HUGE_PAGE;
}

/* Sets where each piece goes. Returns the size of the image, and in *@small_end that of its first
 * part. */
static size_t lay_out(struct piece *pieces, size_t *small_end)
{
    size_t size = sizeof(struct prologue);
    for (size_t i = LARGE_COUNT; i < MS_COUNT(wanted); i++) {
        pieces[i].offset = size;
        size += pieces[i].size;
    }
    *small_end = size;
    for (size_t i = 0; i < LARGE_COUNT; i++) {
        pieces[i].offset = in_huge_pages(size);
        size = pieces[i].offset + pieces[i].size;
    }
    return in_huge_pages(size);
}

/* Fills the section, unless it is a large one, which is inflated on demand. */
static bool place_piece(struct ms_unpacked_file *file, uint8_t *image, size_t index,
                        const struct piece *piece)
{
    struct ms_packed_section section = {.packed = {piece->bytes, piece->stored_size},
                                        .bytes = image + piece->offset,
                                        .size = piece->size,
                                        .has_own_pages = index < LARGE_COUNT};
    if (!piece->deflated)
        memcpy(section.bytes, piece->bytes, piece->size);
    else if (index < LARGE_COUNT)
        *(index == INFO ? &file->info : &file->line) = section;
    else
        return ms_packed_section_need(&section, section.size);
    return true;
}

static bool place_pieces(struct ms_unpacked_file *file, struct prologue *prologue,
                         const struct piece *pieces)
{
    char *name = prologue->names + 1;
    for (size_t i = 0; i < MS_COUNT(wanted); i++) {
        const struct piece *piece = &pieces[i];
        if (!piece->size)
            continue;
        prologue->sections[prologue->file.e_shnum++] =
            (Elf64_Shdr){.sh_name = (Elf64_Word)(name - prologue->names),
                         .sh_type = SHT_PROGBITS,
                         .sh_offset = piece->offset,
                         .sh_size = piece->size};
        name = stpcpy(name, wanted[i]) + 1;
        if (!place_piece(file, (uint8_t *)prologue, i, piece))
            return false;
    }
    return true;
}

/* Returns @size zeroed bytes that start a huge page, or NULL. */
static void *map_image(struct ms_unpacked_file *file, size_t size)
{
    if (size > UNPACKED_SIZE_MAX)
        return NULL;
    size += MS_HUGE_PAGE;
    uint8_t *mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) {
        ms_shortage_note(errno);
        return NULL;
    }
    *file = (struct ms_unpacked_file){.mapping = mapping, .mapped_size = size};
    return mapping + -(uintptr_t)mapping % MS_HUGE_PAGE;
}

bool ms_unpacked_file_open(struct ms_unpacked_file *file, Elf *packed)
{
    const Elf64_Ehdr *header = elf64_getehdr(packed);
    struct piece pieces[MS_COUNT(wanted)];
    for (size_t i = 0; i < MS_COUNT(wanted); i++) {
        if (!header || !find_piece(packed, wanted[i], &pieces[i]) || !pieces[INFO].deflated)
            return false;
    }
    size_t small_end;
    size_t size = lay_out(pieces, &small_end);
    struct prologue *prologue = map_image(file, size);
    if (!prologue)
        return false;

    ms_ask_for_huge_pages((uint8_t *)prologue, small_end);
    prologue->file = *header;
    prologue->file.e_phoff = prologue->file.e_phnum = 0;
    prologue->file.e_shoff = offsetof(struct prologue, sections);
    prologue->file.e_shnum = 2;
    prologue->file.e_shstrndx = 1;
    prologue->sections[1] = (Elf64_Shdr){.sh_type = SHT_STRTAB,
                                         .sh_offset = offsetof(struct prologue, names),
                                         .sh_size = sizeof(prologue->names)};
    if (place_pieces(file, prologue, pieces))
        file->elf = elf_memory((char *)prologue, size);
    if (!file->elf)
        ms_unpacked_file_close(file);
    return file->elf != NULL;
}

void ms_unpacked_file_close(struct ms_unpacked_file *file)
{
    ms_packed_section_close(&file->info);
    ms_packed_section_close(&file->line);
    elf_end(file->elf);
    if (file->mapping)
        munmap(file->mapping, file->mapped_size);
    *file = (struct ms_unpacked_file){0};
}
