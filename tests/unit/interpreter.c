#include "interpreter.h"

#include "memspy/python/object.h"

#define DICT_TYPE AT(0x4400)

static void set(struct memory *memory, uint64_t object, int64_t field, uint64_t word)
{
    if (ms_has(field))
        poke(memory, object + field, word);
}

static void link_frame(struct memory *memory, const struct ms_layout *layout, uint64_t frame,
                       uint64_t previous, uint64_t cframe, uint64_t previous_cframe)
{
    set(memory, frame, layout->frame_previous, previous);
    set(memory, frame, layout->frame_code, CODE);
    set(memory, frame, layout->frame_instruction, CODE + layout->code_bytecode);
    set(memory, frame, layout->frame_is_entry, 1);
    set(memory, cframe, layout->cframe_frame, frame);
    set(memory, cframe, layout->cframe_previous, previous_cframe);
    if (ms_has(layout->owner_entry)) {
        uint64_t shim = cframe + SHIM_OFFSET;
        set(memory, frame, layout->frame_previous, shim);
        set(memory, shim, layout->frame_previous, previous);
        set(memory, shim, layout->frame_owner, (uint64_t)layout->owner_entry);
    }
}

static void build_objects(struct memory *memory, const struct ms_layout *layout)
{
    set(memory, CODE, layout->object_type, CODE_TYPE);
    set(memory, CODE, layout->object_size, 8);
    set(memory, CODE_TYPE, layout->type_name, CODE_TYPE + 0x100);
    poke_bytes(memory, CODE_TYPE + 0x100, "code", 5);
    set(memory, CODE, layout->code_name, NAME);
    set(memory, CODE, layout->code_file, NAME);
    set(memory, CODE, layout->code_lines, LINES);
    set(memory, LINES, layout->object_size, 8);

    set(memory, NAME, layout->object_type, STR_TYPE);
    set(memory, STR_TYPE, layout->type_flags, MS_TYPE_IS_STR);
    set(memory, NAME, layout->str_length, 1);
    set(memory, NAME, layout->str_state,
        1U << layout->str_kind_shift | 1U << layout->str_compact_shift |
            1U << layout->str_ascii_shift);
    set(memory, NAME, layout->str_ascii_data, 'f');

    /* {"f": the code} */
    set(memory, GLOBALS, layout->object_type, DICT_TYPE);
    set(memory, DICT_TYPE, layout->type_flags, MS_TYPE_IS_DICT);
    set(memory, GLOBALS, layout->dict_keys, KEYS);
    set(memory, KEYS, layout->keys_size, 8);
    set(memory, KEYS, layout->keys_log2_size, 3);
    set(memory, KEYS, layout->keys_log2_index_bytes, 3);
    set(memory, KEYS, layout->keys_entry_count, 1);
    set(memory, KEYS, layout->keys_indices + 16, NAME);
    set(memory, KEYS, layout->keys_indices + 24, CODE);
}

struct ms_runtime build_interpreter(struct memory *memory, unsigned minor)
{
    struct ms_error err;
    struct ms_runtime runtime = {.version = ms_version_from_hex(0x030000f0 | minor << 16, false),
                                 .address = RUNTIME};
    const struct ms_layout *layout = &runtime.layout;
    if (ms_layout_resolve(&runtime.version, &memory->reader, RUNTIME, &runtime.layout, &err) < 0)
        abort();

    set(memory, RUNTIME, layout->runtime_interpreters, INTERPRETER);
    set(memory, INTERPRETER, layout->interpreter_states, STATE);
    set(memory, INTERPRETER, layout->interpreter_modules, GLOBALS);
    set(memory, STATE, layout->state_interpreter, INTERPRETER);
    set(memory, STATE, layout->state_entries, 1);
    set(memory, STATE, layout->state_pthread, PTHREAD);
    set(memory, STATE, layout->state_tid, 1);
    set(memory, STATE, layout->state_frame, INNER_FRAME);
    set(memory, STATE, layout->state_cframe, INNER_CFRAME);
    link_frame(memory, layout, INNER_FRAME, OUTER_FRAME, INNER_CFRAME, OUTER_CFRAME);
    link_frame(memory, layout, OUTER_FRAME, 0, OUTER_CFRAME, STATE + layout->state_root_cframe);
    build_objects(memory, layout);
    return runtime;
}
