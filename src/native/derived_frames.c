#include "memspy/native/derived_frames.h"

#include <string.h>

#include "memspy/target/instructions.h"
#include "memspy/target/libc_file.h"

/* In bytes. musl has about 400 KiB of code, and the analysis needs fifteen times that. */
#define CODE_SIZE_MAX ((uint64_t)2 << 20)
/* Past this many files their tables are dropped, which bounds a daemon's memory. */
#define TABLES_MAX 32

void ms_derived_frames_free(struct ms_derived_frames *frames)
{
    ms_map_each(entry, &frames->tables) {
        ms_vec_free((ms_frame_table *)entry->pointer);
        free(entry->pointer);
    }
    ms_map_free(&frames->tables);
}

/* Returns false if the process could not be read. The table of glibc stays empty. */
static bool derive(struct ms_reader *reader, const struct ms_module *module, ms_frame_table *ret)
{
    uint64_t start = module->mapping.start;
    size_t size = MS_MIN(module->mapping.end - start, CODE_SIZE_MAX);
    struct ms_exports exports = ms_exports_read(reader, &module->image);
    bool is_wanted = exports.count && !ms_exports_symbol(&exports, "gnu_get_libc_version");
    ms_autofree uint8_t *bytes = is_wanted ? ms_alloc(size) : NULL;
    bool is_read = is_wanted ? ms_peek(reader, start, bytes, size) : exports.count;
    if (is_wanted && is_read) {
        /* Some linkers map the file's headers and constants together with its code. */
        struct ms_machine_code code = {
            .bytes = bytes, .size = size, .has_constants = !module->mapping.offset};
        for (size_t i = 0; i < exports.count; i++) {
            if (ELF64_ST_TYPE(exports.symbols[i].st_info) == STT_FUNC)
                ms_vec_push(&code.functions,
                            exports.symbols[i].st_value + module->image.bias - start);
        }
        ms_frame_table_build(&code, ret);
        ms_vec_free(&code.functions);
    }
    ms_exports_free(&exports);
    return is_read;
}

static const ms_frame_table *table_of(struct ms_derived_frames *frames,
                                      struct ms_derived_query query)
{
    const struct ms_module *module = query.module;
    const struct ms_signature *signature = &module->image.signature;
    uint64_t key = ms_hash_pair(ms_hash_bytes(signature->bytes, signature->size),
                                ms_hash_pair(module->mapping.inode, module->mapping.offset));
    ms_frame_table *table = ms_map_get(&frames->tables, key);
    ms_frame_table derived = {0};
    if (table || !query.may_be_slow || !derive(&query.modules->process->reader, module, &derived))
        return table;
    if (frames->tables.count >= TABLES_MAX)
        ms_derived_frames_free(frames);
    table = ms_map_put(&frames->tables, key)->pointer = ms_alloc(sizeof(*table));
    *table = derived;
    return table;
}

/* On aarch64 the vDSO has no tables either. */
static bool may_lack_tables(const struct ms_module *module)
{
    return ms_is_libc_file(module->mapping.path) || strcmp(module->mapping.path, "[vdso]") == 0;
}

void ms_derived_frames_prepare(struct ms_derived_frames *frames, struct ms_modules *modules,
                               struct ms_module *module)
{
    if (may_lack_tables(module))
        table_of(frames, (struct ms_derived_query){
                             .modules = modules, .module = module, .may_be_slow = true});
}

/* Gets a register of the caller, from the stack if it is @saved_at bytes below @top. */
static bool restore(struct ms_derived_query query, uint64_t top, uint16_t saved_at, int number,
                    uint64_t *ret)
{
    if (saved_at)
        return ms_peek(query.stack, top - saved_at, ret, sizeof(*ret));
    if (!ms_regs_have(query.regs, number))
        return false;
    *ret = query.regs->value[number];
    return true;
}

static enum ms_derived_step leave_frame(const struct ms_frame_shape *shape,
                                        struct ms_derived_query query, struct ms_regs *caller)
{
    bool varies = shape->size == MS_FRAME_SIZE_VARIES;
    uint16_t return_at = shape->saved_at[MS_SAVED_RETURN_ADDRESS];
    /* A function that has made a call no longer has its return address in a register. */
    if (!return_at && !query.is_interrupted)
        return MS_DERIVED_UNKNOWN;
    if ((varies && !ms_regs_have(query.regs, MS_REG_FP)) ||
        (!return_at && !ms_regs_have(query.regs, ms_link_register)))
        return MS_DERIVED_NEEDS_REGISTER;
    uint64_t top = varies ? query.regs->value[MS_REG_FP] + shape->frame_pointer
                          : query.regs->value[MS_REG_SP] + (uint64_t)shape->size;
    uint64_t word;
    *caller = (struct ms_regs){0};
    for (size_t i = 0; i < MS_CALLEE_SAVED_COUNT; i++) {
        if (restore(query, top, shape->saved_at[i], ms_callee_saved[i], &word))
            ms_regs_set(caller, ms_callee_saved[i], word);
    }
    if (!restore(query, top, return_at, ms_link_register, &word))
        return MS_DERIVED_UNKNOWN;
    ms_regs_set(caller, MS_REG_PC, ms_arch_strip_signature(word));
    ms_regs_set(caller, MS_REG_SP, top);
    return MS_DERIVED_CALLER;
}

enum ms_derived_step ms_derived_frames_step(struct ms_derived_frames *frames,
                                            struct ms_derived_query query, struct ms_regs *caller)
{
    struct ms_reader *code = ms_modules_tables(query.modules);
    uint64_t pc = query.regs->value[MS_REG_PC];
    if (!query.module->has_image)
        return MS_DERIVED_UNKNOWN;
    /* A program's first code is musl's too, though it is in the program's own file. */
    if (!query.is_interrupted && ms_arch_is_musl_root(code, pc))
        return MS_DERIVED_ROOT;
    if (!may_lack_tables(query.module))
        return MS_DERIVED_UNKNOWN;
    if (ms_arch_leave_musl_handler(code, query.stack, pc, query.regs->value[MS_REG_SP], caller))
        return MS_DERIVED_INTERRUPTED;

    const ms_frame_table *table = table_of(frames, query);
    const struct ms_frame_shape *shape =
        table ? ms_frame_table_find(table, pc - !query.is_interrupted - query.module->mapping.start)
              : NULL;
    return shape ? leave_frame(shape, query, caller) : MS_DERIVED_UNKNOWN;
}
