/*
 * Describes an ELF object as it is loaded, for the code that finds the interpreter, libc and unwind
 * tables. Everything comes from the target's memory, so it also works for the vDSO, and for files
 * that are deleted, replaced or out of reach.
 */
#pragma once

#include <elf.h>

#include "memspy/target/maps.h"

#define MS_SIGNATURE_MAX 64

/* Bytes that tell one object from another: its build id, or failing that its ELF header. */
struct ms_signature {
    uint64_t address;
    uint64_t file_offset;
    size_t size;
    bool is_build_id;
    uint8_t bytes[MS_SIGNATURE_MAX];
};

bool ms_signature_is_in_file(const struct ms_signature *signature, int fd);

struct ms_image {
    struct ms_range range;
    struct ms_range data; /* the writable segments */
    uint64_t bias;        /* added to an address in the file, gives the one in memory */
    uint64_t unwind_index;
    uint64_t dynamic;
    struct ms_signature signature;
};

/* Finds the object whose code is in @code, one of @maps. False if it is not a loaded object. */
bool ms_image_locate(struct ms_reader *reader, const struct ms_maps *maps,
                     const struct ms_mapping *code, struct ms_image *ret);

/* A copy of the dynamic symbol table. Every name is a terminated string inside @names. */
struct ms_exports {
    Elf64_Sym *symbols;
    size_t count;
    char *names;
};

/* Gives an empty table if there is none to read. */
struct ms_exports ms_exports_read(struct ms_reader *reader, const struct ms_image *image);
void ms_exports_free(struct ms_exports *exports);
/* A symbol that the object defines, or NULL. */
const Elf64_Sym *ms_exports_symbol(const struct ms_exports *exports, const char *name);
/* Its address in the file, or 0. */
uint64_t ms_exports_find(const struct ms_exports *exports, const char *name);
