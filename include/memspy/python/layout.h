/*
 * The struct offsets and constants of one CPython release, for all code that reads Python's memory.
 * Code asks whether a field is present, never which version it is reading. scripts/derive_layout.py
 * says what each field is in CPython's terms.
 */
#pragma once

#include "memspy/target/reader.h"

enum ms_line_format {
    MS_LINES_STEPS,     /* co_lnotab */
    MS_LINES_RANGES,    /* co_linetable in 3.10 */
    MS_LINES_LOCATIONS, /* co_linetable with columns */
};

/* The structs that are read in one piece have their fields within this many bytes. */
#define MS_RECORD_SIZE 320

/* clang-format off */
/* X(name, limit): a value that the runtime publishes must be below the limit (see layout.c). */
#define MS_LAYOUT_FIELDS(X) \
    X(runtime_interpreters, LARGE) X(runtime_gil, LARGE) X(runtime_gc, LARGE) \
    X(runtime_finalizing, LARGE) \
    X(interpreter_next, LARGE) X(interpreter_id, LARGE) X(interpreter_states, LARGE) \
    X(interpreter_modules, LARGE) X(interpreter_gil, LARGE) X(interpreter_gc, LARGE) \
    X(interpreter_evaluator, LARGE) X(interpreter_code_generation, LARGE) \
    X(interpreter_next_code_version, LARGE) \
    X(gil_holder, SMALL) X(gil_locked, SMALL) X(gil_enabled, SMALL) X(gil_size, SMALL) \
    X(gc_collecting, LARGE) X(gc_frame, LARGE) \
    X(gc_stats, LARGE) X(gc_stats_pointer, LARGE) X(gc_stats_size, LARGE) \
    X(state_context, SMALL) X(state_context_version, SMALL) X(state_dict, LARGE) \
    X(state_loop, LARGE) X(code_flags, SMALL) \
    X(state_next, SMALL) X(state_interpreter, SMALL) X(state_id, SMALL) X(state_pthread, SMALL) \
    X(state_tid, SMALL) X(state_entries, SMALL) X(state_frame, SMALL) X(state_cframe, SMALL) \
    X(state_root_cframe, LARGE) X(state_base_frame, SMALL) X(state_wants_gil, SMALL) \
    X(state_attachment, SMALL) X(attachment_attached, SMALL) X(attachment_suspended, SMALL) \
    X(cframe_previous, SMALL) X(cframe_frame, SMALL) \
    X(frame_previous, SMALL) X(frame_code, SMALL) X(frame_position, SMALL) \
    X(frame_instruction, SMALL) X(frame_owner, SMALL) X(frame_is_entry, SMALL) \
    X(frame_bytecode_copy, SMALL) X(position_unit, SMALL) X(owner_generator, SMALL) \
    X(owner_entry, SMALL) X(reference_tag_mask, SMALL) \
    X(code_file, SMALL) X(code_name, SMALL) X(code_first_line, SMALL) X(code_lines, SMALL) \
    X(code_version, SMALL) X(code_first_traceable, SMALL) X(code_bytecode, SMALL) \
    X(code_bytecode_object, SMALL) \
    X(code_bytecode_copies, SMALL) X(copies_entries, SMALL) X(line_format, SMALL) \
    X(object_type, SMALL) X(object_size, SMALL) \
    X(type_name, SMALL) X(type_flags, SMALL) X(type_basic_size, SMALL) \
    X(type_dict_offset, LARGE) X(type_shared_keys, LARGE) \
    X(bytes_data, SMALL) X(int_tag, SMALL) X(int_digits, SMALL) X(module_dict, SMALL) \
    X(str_length, SMALL) X(str_state, SMALL) X(str_ascii_data, SMALL) X(str_data, SMALL) \
    X(str_kind_shift, SMALL) X(str_compact_shift, SMALL) X(str_ascii_shift, SMALL) \
    X(dict_keys, SMALL) X(dict_values, SMALL) X(keys_size, SMALL) X(keys_entry_count, SMALL) \
    X(keys_indices, SMALL) X(keys_log2_index_bytes, SMALL) X(keys_kind, SMALL) \
    X(values_items, SMALL) X(values_valid, SMALL) \
    X(managed_dict, SMALL) X(managed_values, SMALL) X(managed_values_tag, SMALL) \
    X(gil_switches, SMALL) X(gc_header_size, SMALL) X(gc_generations, SMALL) \
    X(gc_generation_size, SMALL) X(gc_permanent, SMALL) \
    X(object_flags, SMALL) X(object_local_count, SMALL) X(object_shared_count, SMALL) \
    X(type_item_size, SMALL) X(type_base, SMALL) X(type_dict, SMALL) X(type_members, SMALL) \
    X(type_weak_offset, SMALL) X(type_static_size, SMALL) X(type_qualified_name, SMALL) \
    X(tuple_items, SMALL) X(list_items, SMALL) X(list_room, SMALL) X(set_table, SMALL) \
    X(set_mask, SMALL) X(set_end, SMALL) \
    X(dict_used, SMALL) X(keys_usable, SMALL) X(keys_log2_size, SMALL) X(values_embedded, SMALL) \
    X(values_capacity, SMALL) \
    X(bytearray_room, SMALL) X(bytearray_bytes, SMALL) X(bytearray_object, SMALL) \
    X(str_utf8, SMALL) X(str_utf8_length, SMALL) X(int_digits_min, SMALL) \
    X(weakref_callback, SMALL) X(function_defaults, SMALL) X(function_keyword_defaults, SMALL) \
    X(frame_locals, SMALL) X(frame_stack_pointer, SMALL) X(frame_stack_depth, SMALL) \
    X(frame_stack_top, SMALL) X(frame_generator, SMALL) X(frame_function, SMALL) \
    X(frame_mapping, SMALL) X(frame_object, SMALL) X(frame_object_frame, SMALL) \
    X(frame_object_data, SMALL) \
    X(generator_frame, SMALL) X(generator_state, SMALL) X(generator_cleared, SMALL) \
    X(state_chunk, SMALL) \
    X(code_stack_size, SMALL) X(code_local_names, SMALL) X(code_cell_names, SMALL) \
    X(code_free_names, SMALL) X(code_local_kinds, SMALL) X(code_handlers, SMALL) \
    X(code_names, SMALL) X(frame_globals, SMALL) \
    X(frame_block_count, SMALL) X(frame_blocks, SMALL) X(generator_frame_object, SMALL) \
    X(generator_created, SMALL) X(generator_delegating, SMALL) X(generator_executing, SMALL) \
    X(function_code, SMALL) X(function_closure, SMALL) X(function_name, SMALL) \
    X(type_subclasses, LARGE) X(bytearray_start, SMALL) X(set_used, SMALL) \
    X(interpreter_import_lock, LARGE) X(gil_interval, SMALL) \
    X(segment_size, SMALL) X(segment_slices, SMALL) X(segment_own_slices, SMALL) \
    X(segment_record_count, SMALL) X(segment_records, SMALL) X(slice_record_size, SMALL) \
    X(slice_capacity, SMALL) X(slice_block_size, SMALL) X(slice_free, SMALL) \
    X(slice_local_free, SMALL) X(slice_foreign_free, SMALL)
/* clang-format on */

struct ms_layout {
#define MS_DECLARE_FIELD(name, limit) int64_t name;
    MS_LAYOUT_FIELDS(MS_DECLARE_FIELD)
#undef MS_DECLARE_FIELD
};

#define MS_ABSENT INT32_MIN

static inline bool ms_has(int64_t field)
{
    return field != MS_ABSENT;
}

struct ms_version {
    uint32_t hex; /* as PY_VERSION_HEX */
    bool free_threaded;
    char text[24]; /* "3.13.1", "3.15.0rc1" */
};

struct ms_version ms_version_from_hex(uint32_t hex, bool free_threaded);

/*
 * The layout of @version, completed from the offsets published at @runtime where the release has
 * them. Fails with MS_ERR_UNSUPPORTED for a release without a table or with implausible offsets.
 */
int ms_layout_resolve(const struct ms_version *version, struct ms_reader *reader, uint64_t runtime,
                      struct ms_layout *ret, struct ms_error *err);

/* The start of a struct, copied in one read. */
struct ms_record {
    uint8_t bytes[MS_RECORD_SIZE];
};

/* Copies the struct at @address, up to and including the 8 bytes at offset @last_field. */
int ms_record_read(struct ms_reader *reader, uint64_t address, int64_t last_field,
                   struct ms_record *ret, struct ms_error *err);

/* The ms_record_* accessors return 0 for a field that this release lacks. */
static inline uint64_t ms_record_u64(const struct ms_record *record, int64_t field)
{
    uint64_t value = 0;
    if (ms_has(field))
        __builtin_memcpy(&value, record->bytes + field, sizeof(value));
    return value;
}

static inline int32_t ms_record_i32(const struct ms_record *record, int64_t field)
{
    return (int32_t)ms_record_u64(record, field);
}

static inline uint8_t ms_record_u8(const struct ms_record *record, int64_t field)
{
    return (uint8_t)ms_record_u64(record, field);
}

/* The largest of the given offsets, ignoring absent ones. */
#define MS_LAST_FIELD(...) \
    ms_last_field((const int64_t[]){__VA_ARGS__}, MS_COUNT(((const int64_t[]){__VA_ARGS__})))

static inline int64_t ms_last_field(const int64_t *fields, size_t count)
{
    int64_t last = 0;
    for (size_t i = 0; i < count; i++)
        last = MS_MAX(last, fields[i]);
    return last;
}
