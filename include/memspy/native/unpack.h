/*
 * Distributions compress their debug files, and libdw would inflate every section at once, with
 * zlib. For dwarf.c, this makes an ELF file in memory with only the sections that naming reads.
 */
#pragma once

#include <libelf.h>

#include "memspy/native/packed_section.h"

/* A zeroed one is closed, and its sections need no inflating. It must not move while it is open. */
struct ms_unpacked_file {
    Elf *elf;
    void *mapping;
    size_t mapped_size;
    /* The two largest sections hold zeros until they are asked for. The others are whole. */
    struct ms_packed_section info;
    struct ms_packed_section line;
};

/* False if @packed, which must outlive @file, is not deflated or is damaged. */
bool ms_unpacked_file_open(struct ms_unpacked_file *file, Elf *packed);
void ms_unpacked_file_close(struct ms_unpacked_file *file);
