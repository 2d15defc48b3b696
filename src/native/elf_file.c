#include "memspy/native/elf_file.h"

#include <gelf.h>
#include <lzma.h>
#include <string.h>

#include "memspy/base/shortage.h"

/* Bounds what a .gnu_debugdata section can unpack to. */
#define UNPACKED_SIZE_MAX ((size_t)256 << 20)

bool ms_elf_file_open(struct ms_elf_file *file, int fd, const char *path)
{
    elf_version(EV_CURRENT);
    errno = 0;
    *file = (struct ms_elf_file){.elf = fd < 0 ? NULL : elf_begin(fd, ELF_C_READ_MMAP, NULL)};
    if (!file->elf || elf_kind(file->elf) != ELF_K_ELF || elf_cntl(file->elf, ELF_C_FDREAD) < 0) {
        ms_shortage_note(errno);
        ms_elf_file_close(file);
        return false;
    }
    file->path = ms_strdup(path);
    return true;
}

void ms_elf_file_close(struct ms_elf_file *file)
{
    elf_end(file->elf);
    free(file->memory);
    free(file->path);
    *file = (struct ms_elf_file){0};
}

Elf_Scn *ms_elf_section(Elf *elf, const char *name)
{
    size_t names;
    if (!elf || elf_getshdrstrndx(elf, &names) < 0)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        const char *own =
            gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
        if (own && header.sh_type != SHT_NOBITS && strcmp(own, name) == 0)
            return section;
    }
    return NULL;
}

bool ms_mini_debug_file_open(struct ms_elf_file *file, Elf *main)
{
    Elf_Data *packed = elf_rawdata(ms_elf_section(main, ".gnu_debugdata"), NULL);
    lzma_stream stream = LZMA_STREAM_INIT;
    if (!packed)
        return false;

    MS_VEC(uint8_t) bytes = {0};
    lzma_ret result = lzma_stream_decoder(&stream, UNPACKED_SIZE_MAX, 0);
    stream.next_in = packed->d_buf;
    stream.avail_in = packed->d_size;
    while (result == LZMA_OK && stream.total_out < UNPACKED_SIZE_MAX) {
        ms_vec_reserve(&bytes, stream.total_out + 65536);
        stream.next_out = bytes.items + stream.total_out;
        stream.avail_out = bytes.capacity - stream.total_out;
        result = lzma_code(&stream, LZMA_FINISH);
    }
    *file = (struct ms_elf_file){.memory = bytes.items};
    if (result == LZMA_STREAM_END)
        file->elf = elf_memory(file->memory, stream.total_out);
    if (result == LZMA_MEM_ERROR)
        ms_shortage_note(ENOMEM);
    lzma_end(&stream);
    if (!file->elf)
        ms_elf_file_close(file);
    return file->elf != NULL;
}
