/*
 * Tracks the executable mappings of a process as libraries are loaded and unloaded, with the cached
 * unwind rules of each. Every sampled process has one such table, which unwind.c searches.
 */
#pragma once

#include "memspy/native/binary.h"
#include "memspy/native/fde_index.h"
#include "memspy/target/read_cache.h"

/* How to get from a frame to its caller, for a range of instructions. */
struct ms_rule {
    struct ms_range range;
    struct ms_range function;
    bool in_fragment; /* a part split off from a function, entered by a jump */
    bool is_signal_return;
    void *state; /* libunwind's; NULL where the tables have no rule */
};

struct ms_module {
    struct ms_mapping mapping;
    bool has_image; /* false for generated code */
    bool is_greenlet;
    bool was_kept; /* from an earlier reading of the map */
    struct ms_image image;
    struct ms_binary *binary; /* opened on first need */
    MS_VEC(struct ms_rule) rules;
    ms_fde_index fdes; /* only for an object with no usable .eh_frame_hdr */
    bool has_built_fdes;
    uint64_t last_check;
};

struct ms_modules {
    struct ms_process *process;
    struct ms_rootfs *root;
    bool unwinds;
    bool has_greenlets;
    struct ms_maps maps;
    struct ms_map by_start;
    struct ms_module *recent;
    struct ms_read_cache tables; /* pages of unwind tables and code */
    uint64_t refreshed_at;
    uint64_t next_refresh;

    uint64_t check;
    MS_VEC(struct ms_module *) to_check;
};

/* Takes over @maps. Without @unwinds it keeps only the map, and finds no module. */
void ms_modules_init(struct ms_modules *modules, struct ms_process *process, struct ms_rootfs *root,
                     struct ms_maps *maps, bool unwinds);
void ms_modules_deinit(struct ms_modules *modules);

/*
 * Reads the map again, and may free modules. Unless @urgent, it declines when that would take more
 * than a small share of the time.
 */
bool ms_modules_refresh(struct ms_modules *modules, bool urgent);
/* NULL if no known code is at @address. */
struct ms_module *ms_modules_find(struct ms_modules *modules, uint64_t address);
/* NULL for generated code. The module keeps the reference. */
struct ms_binary *ms_modules_binary(struct ms_modules *modules, struct ms_module *module);
/* Has incomplete binaries opened again at their next use. Not to be called during a sample. */
void ms_modules_forget_incomplete(struct ms_modules *modules);
/* Returns a cached reader, for memory that does not change while its module is loaded. */
struct ms_reader *ms_modules_tables(struct ms_modules *modules);

/* Another library may be loaded where one was unloaded, so a stack's modules are checked. */
void ms_modules_note_use(struct ms_modules *modules, struct ms_module *module);
/* Checks the modules used since the last call. Frees any that were replaced, and returns false. */
bool ms_modules_confirm(struct ms_modules *modules);

void ms_module_forget_rules(struct ms_module *module);
