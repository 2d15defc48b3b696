/*
 * Part of core.h: finds a core's binaries on first use, and checks that they are the ones that the
 * process had.
 */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "memspy/base/buffer.h"
#include "memspy/base/text.h"
#include "memspy/target/core.h"

/*
 * The most missing or unchecked files to name. The rest are only counted, to keep the report short.
 */
#define NAMED_GAPS_MAX 10

uint64_t ms_core_number_file(struct ms_core *core, const char *path, struct ms_map *numbers)
{
    struct ms_map_entry *entry = ms_map_put(numbers, ms_hash_bytes(path, strlen(path)));
    if (!entry->number) {
        ms_vec_push(&core->files, (struct ms_core_file){ms_strdup(path), .fd = -1});
        entry->number = core->files.count;
    }
    return entry->number;
}

/*
 * Returns a file's signature. A core keeps the first page of each binary, which has its build id.
 */
static struct ms_signature find_signature(struct ms_core *core, uint64_t inode)
{
    struct ms_image image;
    ms_vec_each(mapping, &core->maps.mappings) {
        if (mapping->inode == inode &&
            ms_image_locate(&core->own_reader, &core->maps, mapping, &image))
            return image.signature;
    }
    return (struct ms_signature){0};
}

/*
 * Keeps @fd as @file's descriptor if it matches, and closes it otherwise. @is_expected means that
 * it should be the right file: it is then trusted if there is no signature, and a mismatch is
 * reported.
 */
static void try_candidate(struct ms_core_file *file, int fd, bool is_expected)
{
    bool is_wanted = file->fd < 0 && fd >= 0;
    if (is_wanted &&
        (file->signature.size ? ms_signature_is_in_file(&file->signature, fd) : is_expected)) {
        file->state = file->signature.size ? MS_FILE_FOUND : MS_FILE_UNCHECKED;
        file->fd = fd;
        return;
    }
    if (is_wanted && is_expected)
        file->state = MS_FILE_DIFFERENT;
    ms_close_at(&fd);
}

const struct ms_core_file *ms_core_file(struct ms_core *core, const struct ms_mapping *mapping)
{
    struct ms_core_file *file = mapping->inode ? &core->files.items[mapping->inode - 1] : NULL;
    if (!file || file->state != MS_FILE_NOT_SEARCHED)
        return file;
    file->state = MS_FILE_MISSING;
    file->signature = find_signature(core, mapping->inode);
    const struct ms_mapping *program = ms_maps_find(&core->maps, core->entry);
    bool is_program = program && program->inode == mapping->inode;
    /*
     * Without a signature, use only the program and libraries. A data file may have changed since.
     */
    if (!file->signature.size && !is_program && !strstr(ms_basename(file->path), ".so"))
        return file;

    if (core->request.executable)
        try_candidate(file, open(core->request.executable, O_RDONLY | O_NONBLOCK | O_CLOEXEC),
                      is_program);
    if (is_program && file->state == MS_FILE_DIFFERENT)
        core->has_wrong_executable = true;
    ms_autofree char *at_top = ms_format("/%s", ms_basename(file->path));
    try_candidate(file, ms_rootfs_open_file(core->root, file->path), true);
    if (core->request.root) {
        try_candidate(file, ms_rootfs_open_file(core->root, at_top), true);
        try_candidate(file, ms_rootfs_open_file(core->own_root, file->path), file->signature.size);
    }
    return file;
}

static char *file_gap_text(const struct ms_core_file *file)
{
    ms_buffer id = {0};
    for (size_t i = 0; file->signature.is_build_id && i < file->signature.size; i++)
        ms_buffer_add_format(&id, "%s%02x", i ? "" : ", with the build id ",
                             file->signature.bytes[i]);
    ms_vec_push(&id, '\0');
    char *text =
        file->state == MS_FILE_UNCHECKED
            ? ms_format("%s is used unchecked: the core does not have its build id.", file->path)
            : ms_format("%s %s%s; --exe or --root can supply it.", file->path,
                        file->state == MS_FILE_MISSING ? "was not found"
                                                       : "is not the one that the process had",
                        (char *)id.items);
    ms_vec_free(&id);
    return text;
}

void ms_core_list_gaps(const struct ms_core *core, ms_sentences *ret)
{
    if (core->size < core->whole_size)
        ms_vec_push(ret,
                    ms_format("The core is cut short: it has %s of its %s%s.",
                              ms_size_text(core->size).text, ms_size_text(core->whole_size).text,
                              core->threads.count ? "" : ", and no thread's registers"));
    else if (!core->threads.count)
        ms_vec_push(ret, ms_strdup("The core is damaged: it has no thread's registers."));
    if (core->has_wrong_executable)
        ms_vec_push(ret,
                    ms_format("%s was not used: its build id is not that of the core's program.",
                              core->request.executable));
    size_t count = 0;
    ms_vec_each(file, &core->files) {
        bool is_gap = file->state == MS_FILE_UNCHECKED ||
                      (file->state > MS_FILE_UNCHECKED && file->signature.size);
        if (is_gap && count++ < NAMED_GAPS_MAX)
            ms_vec_push(ret, file_gap_text(file));
    }
    if (count > NAMED_GAPS_MAX)
        ms_vec_push(ret, ms_format("The same goes for %zu more.", count - NAMED_GAPS_MAX));
}
