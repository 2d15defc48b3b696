/* Where separate debug files are kept, and the proof that one belongs to its binary. */
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <libdeflate.h>
#include <stdio.h>
#include <string.h>

#include "memspy/base/shortage.h"
#include "memspy/base/text.h"
#include "memspy/native/elf_file.h"

#define DEBUG_ROOT "/usr/lib/debug"

struct wanted {
    struct ms_debug_search search;
    const uint8_t *build_id;
    size_t build_id_size; /* 0 to go by the checksum */
    GElf_Word checksum;
};

static bool matches(Elf *elf, const struct wanted *wanted)
{
    if (wanted->build_id_size) {
        const void *id;
        return dwelf_elf_gnu_build_id(elf, &id) == (ssize_t)wanted->build_id_size &&
               memcmp(id, wanted->build_id, wanted->build_id_size) == 0;
    }
    size_t size = 0;
    const char *bytes = elf_rawfile(elf, &size);
    return bytes && libdeflate_crc32(0, bytes, size) == wanted->checksum;
}

/* Closes @fd. */
static bool try_file(struct ms_elf_file *file, const struct wanted *wanted, int fd,
                     const char *path)
{
    bool found = ms_elf_file_open(file, fd, path) && matches(file->elf, wanted);
    if (!found)
        ms_elf_file_close(file);
    ms_close_at(&fd);
    return found;
}

static bool try_path(struct ms_elf_file *file, const struct wanted *wanted, const char *path)
{
    return try_file(file, wanted, ms_rootfs_open_file(wanted->search.binary->root, path), path);
}

static bool try_own_path(struct ms_elf_file *file, const struct wanted *wanted, const char *path)
{
    return path && try_file(file, wanted,
                            ms_note_if_short(open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)), path);
}

struct hex {
    char text[MS_SIGNATURE_MAX * 2 + 1];
};

/* Empty if there is no build id. */
static struct hex build_id_text(const struct wanted *wanted)
{
    struct hex hex = {0};
    for (size_t i = 0; wanted->build_id_size <= MS_SIGNATURE_MAX && i < wanted->build_id_size; i++)
        snprintf(hex.text + i * 2, 3, "%02x", wanted->build_id[i]);
    return hex;
}

static bool try_build_id(struct ms_elf_file *file, const struct wanted *wanted)
{
    /* The host may have debug files that a container lacks. The target chooses only hex digits. */
    struct hex hex = build_id_text(wanted);
    ms_autofree char *path =
        ms_format(DEBUG_ROOT "/.build-id/%.2s/%s.debug", hex.text, hex.text + 2);
    return hex.text[0] && (try_path(file, wanted, path) || try_own_path(file, wanted, path));
}

static bool try_debuginfod(struct ms_elf_file *file, const struct wanted *wanted)
{
    struct hex hex = build_id_text(wanted);
    struct ms_debug_search search = wanted->search;
    ms_autofree char *path =
        search.debuginfod && hex.text[0]
            ? ms_debuginfod_fetch(search.debuginfod, hex.text, search.binary->path)
            : NULL;
    return try_own_path(file, wanted, path);
}

static int folder_length(const char *path)
{
    return (int)(ms_basename(path) - path);
}

bool ms_debug_file_open(struct ms_elf_file *file, struct ms_debug_search search, Elf *main)
{
    static const struct {
        const char *before, *after;
    } places[] = {{"", ""}, {"", ".debug/"}, {DEBUG_ROOT, ""}};

    const struct ms_binary *binary = search.binary;
    const struct ms_signature *signature = &binary->signature;
    struct wanted wanted = {.search = search,
                            .build_id = signature->bytes,
                            .build_id_size = signature->is_build_id ? signature->size : 0,
                            .checksum = 0};
    if (try_build_id(file, &wanted))
        return true;

    const char *link = main ? dwelf_elf_gnu_debuglink(main, &wanted.checksum) : NULL;
    for (size_t i = 0; link && i < MS_COUNT(places); i++) {
        ms_autofree char *path =
            ms_format("%s%.*s%s%s", places[i].before, folder_length(binary->path), binary->path,
                      places[i].after, link);
        if (strcmp(path, binary->path) != 0 && try_path(file, &wanted, path))
            return true;
    }
    return try_debuginfod(file, &wanted);
}

bool ms_shared_debug_file_open(struct ms_elf_file *file, struct ms_debug_search search,
                               const char *referrer, const char *name, const void *build_id,
                               size_t build_id_size)
{
    struct wanted wanted = {
        .search = search, .build_id = build_id, .build_id_size = build_id_size, .checksum = 0};
    ms_autofree char *path =
        ms_format("%.*s%s", name[0] == '/' ? 0 : folder_length(referrer), referrer, name);
    return try_build_id(file, &wanted) || try_path(file, &wanted, path) ||
           try_debuginfod(file, &wanted);
}
