#include "memspy/target/core.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/*
 * A core is untrusted. These bound its count of segments, its bytes of notes, and its addresses and
 * offsets, so that damage can neither exhaust memory nor overflow a sum.
 */
#define SEGMENTS_MAX ((size_t)1 << 20)
#define NOTES_SIZE_MAX ((size_t)256 << 20)
#define ADDRESS_MAX (UINT64_C(1) << MS_ADDRESS_BITS)
#define FILE_SIZE_MAX (UINT64_C(1) << 56)

static const struct ms_core_segment *segment_at(const struct ms_core *core, uint64_t address)
{
    size_t count = ms_vec_count_up_to(&core->segments, address);
    return count && address < core->segments.items[count - 1].end ? &core->segments.items[count - 1]
                                                                  : NULL;
}

/*
 * Reads the start of @span from the core, or else from a binary. Writable memory lost to truncation
 * is not taken from a binary, since the process may have changed it.
 */
static ssize_t read_piece(struct ms_core *core, struct ms_span span, bool uses_binaries)
{
    const struct ms_core_segment *segment = segment_at(core, span.address);
    uint64_t offset = segment ? span.address - segment->start : 0;
    if (segment && offset < segment->present)
        return pread(core->fd, span.into, MS_MIN(span.size, segment->present - offset),
                     (off_t)(segment->offset + offset));
    const struct ms_mapping *mapping = ms_maps_find(&core->maps, span.address);
    if (!uses_binaries || !mapping || (mapping->writable && segment && offset < segment->stored))
        return 0;
    const struct ms_core_file *file = ms_core_file(core, mapping);
    return file && file->fd >= 0
               ? pread(file->fd, span.into, MS_MIN(span.size, mapping->end - span.address),
                       (off_t)(mapping->offset + span.address - mapping->start))
               : 0;
}

static size_t gather_from(struct ms_core *core, const struct ms_span *spans, size_t count,
                          bool uses_binaries)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        for (struct ms_span rest = spans[i]; rest.size;) {
            ssize_t got = read_piece(core, rest, uses_binaries);
            if (got <= 0)
                return total;
            rest = (struct ms_span){.address = rest.address + got,
                                    .size = rest.size - got,
                                    .into = (char *)rest.into + got};
            total += got;
        }
    }
    return total;
}

static size_t gather(struct ms_reader *reader, const struct ms_span *spans, size_t count)
{
    return gather_from((struct ms_core *)reader, spans, count, true);
}

static size_t gather_own(struct ms_reader *reader, const struct ms_span *spans, size_t count)
{
    return gather_from((struct ms_core *)((char *)reader - offsetof(struct ms_core, own_reader)),
                       spans, count, false);
}

static int check_header(const Elf64_Ehdr *header, size_t size, const char *path,
                        struct ms_error *err)
{
    static const char *const packed[] = {"\x28\xb5\x2f\xfd", "\x04\x22\x4d\x18", "\xfd\x37zX",
                                         "\x1f\x8b"};
    for (size_t i = 0; i < MS_COUNT(packed); i++) {
        if (memcmp(header, packed[i], strlen(packed[i])) == 0)
            return ms_fail(err, MS_ERR_BAD_FILE,
                           "%s is compressed; unpack it first, as `coredumpctl dump -o FILE` does",
                           path);
    }
    if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
        return ms_fail(err, MS_ERR_BAD_FILE, "%s is %s", path, size ? "not a core file" : "empty");
    if (size < sizeof(*header))
        return ms_fail(err, MS_ERR_DAMAGED, "%s is cut off within its header", path);
    if (header->e_type != ET_CORE)
        return ms_fail(err, MS_ERR_BAD_FILE, "%s is a program or a library, not a core file", path);
    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != MS_ELF_MACHINE)
        return ms_fail(err, MS_ERR_UNSUPPORTED, "%s is not the core of an " MS_ARCH_NAME " process",
                       path);
    return 0;
}

static void add_segment(struct ms_core *core, const Elf64_Phdr *header, size_t *note_budget)
{
    if (header->p_offset >= FILE_SIZE_MAX || header->p_filesz >= FILE_SIZE_MAX)
        return;
    uint64_t present = MS_MIN(header->p_filesz, core->size - MS_MIN(core->size, header->p_offset));
    if (header->p_filesz)
        core->whole_size = MS_MAX(core->whole_size, header->p_offset + header->p_filesz);
    if (header->p_type == PT_NOTE && !core->threads.count) {
        size_t size = MS_MIN(present, *note_budget);
        *note_budget -= size;
        ms_autofree uint8_t *notes = ms_alloc(size);
        if (pread(core->fd, notes, size, (off_t)header->p_offset) == (ssize_t)size)
            ms_core_parse_notes(core, notes, size);
    }
    uint64_t last_end = core->segments.count ? ms_vec_last(&core->segments)->end : 0;
    if (header->p_type == PT_LOAD && header->p_vaddr >= last_end && header->p_vaddr < ADDRESS_MAX &&
        header->p_memsz - 1 < ADDRESS_MAX - header->p_vaddr &&
        (header->p_vaddr | header->p_memsz) % MS_PAGE_SIZE == 0)
        ms_vec_push(&core->segments,
                    (struct ms_core_segment){header->p_vaddr, header->p_vaddr + header->p_memsz,
                                             header->p_offset, header->p_filesz,
                                             MS_MIN(present, header->p_memsz), header->p_flags});
}

static int read_segments(struct ms_core *core, struct ms_error *err)
{
    const char *path = core->request.path;
    Elf64_Ehdr header = {0};
    ssize_t got = pread(core->fd, &header, sizeof(header), 0);
    if (got < 0)
        return ms_fail(err, MS_ERR_SYSTEM, "cannot read %s: %s", path, strerror(errno));
    if (check_header(&header, (size_t)got, path, err) < 0)
        return -1;
    /* A count of segments too large for e_phnum is stored in the first section header. */
    Elf64_Shdr first = {.sh_info = header.e_phnum};
    if (header.e_phnum == PN_XNUM &&
        pread(core->fd, &first, sizeof(first), (off_t)header.e_shoff) < 0)
        first.sh_info = header.e_phnum;
    size_t count = MS_MIN(first.sh_info, SEGMENTS_MAX);
    ms_autofree Elf64_Phdr *segments = ms_alloc(count * sizeof(*segments));
    got = pread(core->fd, segments, count * sizeof(*segments), (off_t)header.e_phoff);
    size_t note_budget = NOTES_SIZE_MAX;
    for (size_t i = 0; i < (size_t)MS_MAX(got, 0) / sizeof(*segments); i++)
        add_segment(core, &segments[i], &note_budget);
    ms_vec_each(segment, &core->segments) {
        if (segment->present)
            return 0;
    }
    return ms_fail(err, MS_ERR_DAMAGED, "%s is cut off or damaged: it holds no memory at all",
                   path);
}

static int open_files(struct ms_core *core, struct ms_error *err)
{
    struct ms_core_request request = core->request;
    struct stat info;
    core->fd = open(request.path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (core->fd < 0 || fstat(core->fd, &info) < 0)
        return ms_fail(err, MS_ERR_SYSTEM, "cannot read %s: %s", request.path, strerror(errno));
    if (!S_ISREG(info.st_mode))
        return ms_fail(err, MS_ERR_BAD_FILE, "%s is not a regular file, as a core has to be",
                       request.path);
    core->size = core->whole_size = (uint64_t)info.st_size;
    core->written = info.st_mtime;
    core->own_root = ms_rootfs_of_folder("/");
    core->root = request.root ? ms_rootfs_of_folder(request.root) : ms_rootfs_share(core->own_root);
    if (!core->root)
        return ms_fail(err, MS_ERR_SYSTEM, "cannot open the folder %s: %s", request.root,
                       strerror(errno));
    if (request.executable && access(request.executable, R_OK) < 0)
        return ms_fail(err, MS_ERR_SYSTEM, "cannot read %s: %s", request.executable,
                       strerror(errno));
    return 0;
}

int ms_core_open(struct ms_core_request request, struct ms_core **ret, struct ms_error *err)
{
    struct ms_core *core = ms_alloc(sizeof(*core));
    *core = (struct ms_core){
        .reader = {.gather = gather}, .own_reader = {.gather = gather_own}, .request = request};
    if (open_files(core, err) < 0 || read_segments(core, err) < 0) {
        ms_core_close(core);
        return -1;
    }
    ms_core_build_maps(core);
    *ret = core;
    return 0;
}

void ms_core_close(struct ms_core *core)
{
    if (!core)
        return;
    ms_vec_each(file, &core->files) {
        ms_close_at(&file->fd);
        free(file->path);
    }
    ms_vec_free(&core->files);
    ms_vec_free(&core->segments);
    ms_vec_free(&core->threads);
    ms_vec_free(&core->file_mappings);
    ms_maps_free(&core->maps);
    ms_rootfs_release(core->root);
    ms_rootfs_release(core->own_root);
    ms_close_at(&core->fd);
    free(core);
}
