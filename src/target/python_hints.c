#include "memspy/target/python_hints.h"

#include <fcntl.h>
#include <gelf.h>
#include <sys/stat.h>
#include <unistd.h>

#include "memspy/base/file.h"
#include "memspy/base/shortage.h"
#include "memspy/base/text.h"
#include "memspy/target/maps.h"

/* The most bytes to read of a memory map. */
#define MAPS_SIZE_MAX ((size_t)64 << 20)

static bool has_python_symbol(Elf *elf, Elf_Scn *section)
{
    GElf_Shdr header;
    if (!gelf_getshdr(section, &header) || header.sh_type != SHT_DYNSYM)
        return false;
    Elf_Data *data = elf_getdata(section, NULL);
    GElf_Sym symbol;
    for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
        if (strcmp(elf_strptr(elf, header.sh_link, symbol.st_name) ?: "", "Py_GetVersion") == 0)
            return true;
    }
    return false;
}

/* Finds an interpreter that is linked into a program with another name, such as uwsgi from pip. */
static bool program_exports_python(pid_t id, struct ms_map *programs)
{
    ms_autofree char *path = ms_format("/proc/%d/exe", id);
    ms_autoclose int fd = ms_note_if_short(open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0)
        return false;
    uint64_t key = ms_hash_pair(info.st_dev, info.st_ino);
    const struct ms_map_entry *known = ms_map_find(programs, key);
    if (known)
        return known->number;

    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    bool found = false;
    for (Elf_Scn *section = NULL; elf && !found && (section = elf_nextscn(elf, section));)
        found = has_python_symbol(elf, section);
    elf_end(elf);
    ms_map_put(programs, key)->number = found;
    return found;
}

static enum ms_python_hint hint_of_file(const char *path, const char *program)
{
    const char *name = ms_basename(path);
    if (ms_starts_with(name, "python") || ms_starts_with(name, "pypy"))
        return ms_starts_with(program, path) ? MS_HINT_PROGRAM : MS_HINT_EMBEDDED;
    return ms_starts_with(name, "libpython") || ms_starts_with(name, "libpypy") ||
                   strstr(name, ".cpython-")
               ? MS_HINT_EMBEDDED
               : MS_HINT_NONE;
}

enum ms_python_hint ms_python_hint_of(pid_t id, struct ms_map *programs)
{
    ms_autofree char *maps_path = ms_format("/proc/%d/maps", id);
    char *text = ms_read_file(AT_FDCWD, maps_path, MAPS_SIZE_MAX, NULL);
    if (!text)
        return errno == EACCES || errno == EPERM ? MS_HINT_DENIED : MS_HINT_NONE;
    ms_autofree char *link = ms_format("/proc/%d/exe", id);
    ms_autofree char *program = ms_read_link(AT_FDCWD, link);
    struct ms_maps maps = {0};
    enum ms_python_hint best = MS_HINT_NONE;
    ms_maps_parse(&maps, text);
    ms_vec_each(mapping, &maps.mappings) {
        enum ms_python_hint hint =
            mapping->executable ? hint_of_file(mapping->path, program ?: "") : MS_HINT_NONE;
        best = MS_MAX(best, hint);
    }
    ms_maps_free(&maps);
    return best ?: program_exports_python(id, programs) ? MS_HINT_EMBEDDED : MS_HINT_NONE;
}

bool ms_is_named_like_python(const char *command)
{
    static const char *const names[] = {"python", "pypy",    "gunicorn", "uwsgi",
                                        "celery", "uvicorn", "granian"};
    /* celery puts its title in brackets. */
    command += *command == '[';
    ms_autofree char *first = ms_strndup(command, strcspn(command, " "));
    for (size_t i = 0; i < MS_COUNT(names); i++) {
        if (strncasecmp(ms_basename(first), names[i], strlen(names[i])) == 0)
            return true;
    }
    return false;
}
