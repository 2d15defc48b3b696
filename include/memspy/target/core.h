/*
 * Reads a core file, from the kernel or from gcore, together with the binaries that hold what it
 * leaves out. dump/postmortem.c and cli/heap_source.c open one, which then stands in for a live
 * process.
 */
#pragma once

#include "memspy/base/map.h"
#include "memspy/target/arch.h"
#include "memspy/target/descriptions.h"
#include "memspy/target/pagemap.h"
#include "memspy/target/rootfs.h"

struct ms_core_request {
    const char *path;
    const char *executable; /* from --exe; this and @root may be NULL */
    const char *root;
};

struct ms_core_segment {
    uint64_t start; /* first, for searching */
    uint64_t end;
    uint64_t offset;
    uint64_t stored;  /* bytes that the core was meant to have */
    uint64_t present; /* bytes that it has, which are fewer if it is truncated */
    uint32_t flags;
};

struct ms_core_thread {
    pid_t tid;
    struct ms_regs regs;
    struct ms_syscall call;
};

enum ms_core_file_state {
    MS_FILE_NOT_SEARCHED,
    MS_FILE_FOUND,
    MS_FILE_UNCHECKED, /* the core has nothing to compare it with */
    MS_FILE_MISSING,
    MS_FILE_DIFFERENT,
};

struct ms_core_file {
    char *path;
    enum ms_core_file_state state;
    int fd;
    struct ms_signature signature; /* from the core's copy of the file's first page */
};

struct ms_core {
    struct ms_reader reader;
    struct ms_reader own_reader; /* reads only the core, never the binaries */
    struct ms_core_request request;
    int fd;
    uint64_t size;
    uint64_t whole_size; /* more than @size if the core is truncated */
    time_t written;
    MS_VEC(struct ms_core_segment) segments;
    struct ms_maps maps;               /* an inode is the number of a file, from 1 */
    MS_VEC(struct ms_core_file) files; /* each is opened on first need */
    bool has_wrong_executable;
    struct ms_rootfs *root;
    struct ms_rootfs *own_root; /* memspy's own file system */

    /* The rest comes from the core's notes, which a truncated core may lack. */
    pid_t pid;
    char name[17];
    char command[81];
    MS_VEC(struct ms_core_thread) threads;
    struct ms_core_signal signal;
    MS_VEC(struct ms_mapping) file_mappings; /* sorted by address */
    uint64_t entry;
    uint64_t vdso;
    uint64_t main_stack_address;
};

/* Opens a core and reads its headers and notes. Error messages name the file. */
int ms_core_open(struct ms_core_request request, struct ms_core **ret, struct ms_error *err);
void ms_core_close(struct ms_core *core);
/* Initializes @process to be read from @core, which it takes over. */
void ms_process_open_core(struct ms_process *process, struct ms_core *core);

/* A core's ms_maps_read and ms_pagemap_read. A page of zeros counts as never written. */
void ms_core_read_maps(const struct ms_core *core, struct ms_maps *ret);
void ms_core_read_pages(struct ms_core *core, struct ms_range wanted_whole, ms_page_runs *ret);
/*
 * Returns the file behind @mapping, or NULL if there is none. Its descriptor is -1 unless the right
 * file was found.
 */
const struct ms_core_file *ms_core_file(struct ms_core *core, const struct ms_mapping *mapping);

/* Appends a sentence for each thing found missing so far, such as a binary or the core's end. */
void ms_core_list_gaps(const struct ms_core *core, ms_sentences *ret);

/* The rest is internal to the core*.c files: the steps of opening a core. */
void ms_core_parse_notes(struct ms_core *core, const uint8_t *notes, size_t size);
uint64_t ms_core_number_file(struct ms_core *core, const char *path, struct ms_map *numbers);
void ms_core_build_maps(struct ms_core *core);
/*
 * Finds the libraries' paths. @files_by_dynamic maps the address of each file's dynamic section to
 * the file's number.
 */
void ms_core_name_libraries(struct ms_core *core, const struct ms_map *files_by_dynamic);
