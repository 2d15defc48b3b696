/* Parses a core's notes, for core.c: its threads, its signal and the files that it had mapped. */
#include <signal.h>
#include <string.h>
#include <sys/procfs.h>

#include "memspy/base/text.h"
#include "memspy/target/core.h"

#define DELETED " (deleted)"

/*
 * Returns the name of @signal, or NULL unless it dumps core. gcore records the signal with which it
 * stopped the process, and that was not fatal.
 */
static const char *fatal_name(int signal)
{
#define NAMED(name) [name] = #name
    static const char *const names[] = {
        NAMED(SIGQUIT), NAMED(SIGILL),  NAMED(SIGTRAP), NAMED(SIGABRT), NAMED(SIGBUS),
        NAMED(SIGFPE),  NAMED(SIGSEGV), NAMED(SIGXCPU), NAMED(SIGXFSZ), NAMED(SIGSYS)};
#undef NAMED
    return (size_t)signal < MS_COUNT(names) ? names[signal] : NULL;
}

/* Adds a thread from NT_PRSTATUS. The thread that took the signal comes first in a core. */
static void add_thread(struct ms_core *core, const struct elf_prstatus *status)
{
    struct ms_core_thread thread = {.tid = status->pr_pid};
    ms_arch_decode_registers(&status->pr_reg, &thread.regs, &thread.call);
    if (!core->threads.count && fatal_name(status->pr_cursig))
        core->signal = (struct ms_core_signal){
            .number = status->pr_cursig, .name = fatal_name(status->pr_cursig), .tid = thread.tid};
    if (thread.tid > 0)
        ms_vec_push(&core->threads, thread);
}

static void add_signal(struct ms_core *core, const siginfo_t *info)
{
    if (core->threads.count != 1 || !fatal_name(info->si_signo))
        return;
    bool is_fault = info->si_code > 0;
    core->signal = (struct ms_core_signal){.number = info->si_signo,
                                           .name = fatal_name(info->si_signo),
                                           .code = info->si_code,
                                           .address = is_fault ? (uintptr_t)info->si_addr : 0,
                                           .sender = is_fault ? 0 : info->si_pid,
                                           .tid = core->threads.items[0].tid};
}

static void add_process(struct ms_core *core, const struct elf_prpsinfo *info)
{
    core->pid = info->pr_pid;
    memcpy(core->name, info->pr_fname, sizeof(info->pr_fname));
    memcpy(core->command, info->pr_psargs, sizeof(info->pr_psargs));
    for (size_t end = strlen(core->command); end && core->command[end - 1] == ' ';)
        core->command[--end] = '\0';
}

static void add_auxiliary(struct ms_core *core, const uint8_t *data, size_t size)
{
    Elf64_auxv_t pair;
    for (size_t at = 0; at + sizeof(pair) <= size; at += sizeof(pair)) {
        memcpy(&pair, data + at, sizeof(pair));
        if (pair.a_type == AT_ENTRY)
            core->entry = pair.a_un.a_val;
        else if (pair.a_type == AT_SYSINFO_EHDR)
            core->vdso = pair.a_un.a_val;
        else if (pair.a_type == AT_RANDOM)
            core->main_stack_address = pair.a_un.a_val;
    }
}

/*
 * Parses NT_FILE: a count and a page size; a start, an end and a page offset for each mapping; and
 * then their paths.
 */
static void add_files(struct ms_core *core, const uint8_t *data, size_t size)
{
    uint64_t header[2];
    uint64_t row[3];
    if (size < sizeof(header) || core->file_mappings.count)
        return;
    memcpy(header, data, sizeof(header));
    if (header[0] > (size - sizeof(header)) / sizeof(row))
        return;
    struct ms_map numbers = {0};
    size_t at = sizeof(header) + header[0] * sizeof(row);
    for (size_t i = 0; i < header[0] && at < size; i++) {
        ms_autofree char *path = ms_strndup((const char *)data + at, size - at);
        at += strlen(path) + 1;
        if (ms_ends_with(path, DELETED))
            path[strlen(path) - strlen(DELETED)] = '\0';
        memcpy(row, data + sizeof(header) + i * sizeof(row), sizeof(row));
        if (row[0] >= row[1] ||
            (core->file_mappings.count && row[0] < ms_vec_last(&core->file_mappings)->end))
            continue;
        uint64_t number = ms_core_number_file(core, path, &numbers);
        ms_vec_push(&core->file_mappings,
                    (struct ms_mapping){row[0], row[1], row[2] * header[1], .inode = number,
                                        .path = core->files.items[number - 1].path});
    }
    ms_map_free(&numbers);
}

static void add_note(struct ms_core *core, uint32_t type, const uint8_t *data, size_t size)
{
    union {
        struct elf_prstatus status;
        struct elf_prpsinfo process;
        siginfo_t signal;
    } note = {0};
    memcpy(&note, data, MS_MIN(size, sizeof(note)));
    if (type == NT_PRSTATUS && size >= sizeof(note.status))
        add_thread(core, &note.status);
    else if (type == NT_PRPSINFO && size >= sizeof(note.process))
        add_process(core, &note.process);
    else if (type == NT_SIGINFO && size >= sizeof(note.signal))
        add_signal(core, &note.signal);
    else if (type == NT_AUXV)
        add_auxiliary(core, data, size);
    else if (type == NT_FILE)
        add_files(core, data, size);
}

static bool is_owned_by(const char *owner, const uint8_t *name, size_t size)
{
    return size == strlen(owner) + 1 && memcmp(name, owner, size) == 0;
}

void ms_core_parse_notes(struct ms_core *core, const uint8_t *notes, size_t size)
{
    Elf64_Nhdr header;
    for (size_t at = 0; at + sizeof(header) <= size;) {
        memcpy(&header, notes + at, sizeof(header));
        size_t name = at + sizeof(header);
        size_t content = name + ((size_t)header.n_namesz + 3) / 4 * 4;
        if (content + header.n_descsz > size)
            return;
        if (is_owned_by("CORE", notes + name, header.n_namesz))
            add_note(core, header.n_type, notes + content, header.n_descsz);
        else if (is_owned_by("LINUX", notes + name, header.n_namesz) &&
                 header.n_type == NT_ARM_TLS && header.n_descsz >= sizeof(uint64_t) &&
                 core->threads.count)
            memcpy(&ms_vec_last(&core->threads)->regs.thread_pointer, notes + content,
                   sizeof(uint64_t));
        at = content + ((size_t)header.n_descsz + 3) / 4 * 4;
    }
}
