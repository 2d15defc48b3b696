#include "memspy/target/image.h"

#include <string.h>
#include <unistd.h>

#include "memspy/base/shortage.h"
#include "memspy/target/arch.h"

/* Program headers, and bytes of notes. Real objects have far fewer of both. */
#define SEGMENTS_MAX 64
#define NOTES_SIZE_MAX 1024
/* How many mappings before the code may hold its ELF header. */
#define HEADER_DISTANCE_MAX 16

static size_t round_up(size_t size, size_t alignment)
{
    return (size + alignment - 1) & ~(alignment - 1);
}

bool ms_signature_is_in_file(const struct ms_signature *signature, int fd)
{
    uint8_t bytes[MS_SIGNATURE_MAX];
    return ms_note_if_short(pread(fd, bytes, signature->size, (off_t)signature->file_offset)) ==
               (ssize_t)signature->size &&
           memcmp(bytes, signature->bytes, signature->size) == 0;
}

static void find_build_id(struct ms_reader *reader, const Elf64_Phdr *segment,
                          struct ms_image *image)
{
    uint8_t notes[NOTES_SIZE_MAX];
    size_t size = MS_MIN(segment->p_filesz, sizeof(notes));
    size_t alignment = segment->p_align == 8 ? 8 : 4;
    uint64_t address = image->bias + segment->p_vaddr;
    if (!ms_peek(reader, address, notes, size))
        return;

    for (size_t at = 0; at + sizeof(Elf64_Nhdr) <= size;) {
        Elf64_Nhdr note;
        memcpy(&note, notes + at, sizeof(note));
        size_t name = at + sizeof(note);
        size_t content = round_up(name + note.n_namesz, alignment);
        if (content + note.n_descsz > size)
            return;
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 &&
            memcmp(notes + name, "GNU", 4) == 0 && note.n_descsz >= 2 &&
            note.n_descsz <= MS_SIGNATURE_MAX) {
            image->signature = (struct ms_signature){
                .address = address + content,
                .file_offset = segment->p_offset + content,
                .size = note.n_descsz,
                .is_build_id = true,
            };
            memcpy(image->signature.bytes, notes + content, note.n_descsz);
            return;
        }
        at = round_up(content + note.n_descsz, alignment);
    }
}

/* Whether loading @segment at @bias gives the mapping @code. */
static bool explains(const Elf64_Phdr *segment, uint64_t bias, const struct ms_mapping *code)
{
    uint64_t start = bias + segment->p_vaddr;
    return (segment->p_flags & PF_X) && start - segment->p_offset == code->start - code->offset &&
           start < code->end && start + segment->p_memsz > code->start;
}

static bool load(struct ms_reader *reader, uint64_t base, const struct ms_mapping *code,
                 struct ms_image *image)
{
    Elf64_Ehdr header;
    Elf64_Phdr segments[SEGMENTS_MAX];
    if (!ms_peek(reader, base, &header, sizeof(header)) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_machine != MS_ELF_MACHINE || header.e_phnum > SEGMENTS_MAX ||
        !ms_peek(reader, base + header.e_phoff, segments, header.e_phnum * sizeof(*segments)))
        return false;

    *image = (struct ms_image){.signature = {.address = base, .size = sizeof(header)}};
    memcpy(image->signature.bytes, &header, sizeof(header));
    const Elf64_Phdr *end = segments + header.e_phnum;
    bool explained = false;
    for (const Elf64_Phdr *segment = segments; segment < end; segment++) {
        if (segment->p_type != PT_LOAD)
            continue;
        if (!image->range.start) {
            image->range.start = base;
            image->bias = base - (segment->p_vaddr - segment->p_offset);
        }
        image->range.end = image->bias + segment->p_vaddr + segment->p_memsz;
        if (segment->p_flags & PF_W) {
            image->data.start = image->data.start ?: image->bias + segment->p_vaddr;
            image->data.end = image->range.end;
        }
        explained |= explains(segment, image->bias, code);
    }
    for (const Elf64_Phdr *segment = segments; explained && segment < end; segment++) {
        if (segment->p_type == PT_GNU_EH_FRAME)
            image->unwind_index = image->bias + segment->p_vaddr;
        else if (segment->p_type == PT_DYNAMIC)
            image->dynamic = image->bias + segment->p_vaddr;
        else if (segment->p_type == PT_NOTE)
            find_build_id(reader, segment, image);
    }
    return explained;
}

bool ms_image_locate(struct ms_reader *reader, const struct ms_maps *maps,
                     const struct ms_mapping *code, struct ms_image *ret)
{
    if (!code->executable || (!code->inode && strcmp(code->path, "[vdso]") != 0))
        return false;

    /* lld lets segments share the file's first page, so offset 0 alone does not mark the start. */
    size_t index = (size_t)(code - maps->mappings.items);
    for (size_t back = 0; back <= MS_MIN(index, HEADER_DISTANCE_MAX); back++) {
        const struct ms_mapping *first = code - back;
        if (first->offset == 0 && first->inode == code->inode && first->device == code->device &&
            load(reader, first->start, code, ret))
            return true;
    }
    return false;
}
