/*
 * Opens ELF files with libelf, and finds the separate files that hold their debugging data.
 * symbolizer.c, dwarf.c and fde_index.c call it.
 */
#pragma once

#include <libelf.h>

#include "memspy/native/binary.h"
#include "memspy/native/debuginfod.h"

/* A zeroed one is closed. */
struct ms_elf_file {
    Elf *elf;
    void *memory; /* the contents, if they were unpacked */
    char *path;
};

/* Maps the file, so @fd may be closed afterwards. */
bool ms_elf_file_open(struct ms_elf_file *file, int fd, const char *path);
void ms_elf_file_close(struct ms_elf_file *file);
/* NULL if there is no such section, or it has no contents here. */
Elf_Scn *ms_elf_section(Elf *elf, const char *name);

struct ms_debug_search {
    const struct ms_binary *binary;
    struct ms_debuginfod *debuginfod; /* NULL to stay off the network */
};

/* Finds the debug file by build id or by debug link. @main is the binary's own file, if that is
 * open. */
bool ms_debug_file_open(struct ms_elf_file *file, struct ms_debug_search search, Elf *main);
/* The file that dwz shares between debug files, which @referrer calls @name. */
bool ms_shared_debug_file_open(struct ms_elf_file *file, struct ms_debug_search search,
                               const char *referrer, const char *name, const void *build_id,
                               size_t build_id_size);
/* The compressed symbol table in .gnu_debugdata. */
bool ms_mini_debug_file_open(struct ms_elf_file *file, Elf *main);
