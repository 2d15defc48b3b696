#!/usr/bin/env python3
"""Derive memspy's layout table for a CPython release from that release's headers.

    scripts/derive_layout.py PYTHON            print the table
    scripts/derive_layout.py --write PYTHON    store it under src/python/layouts/

A table holds only what every patch release agrees on. From 3.13 an interpreter publishes most
offsets itself, so the table says where to look for those instead.
"""

from __future__ import annotations

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

LAYOUTS = Path(__file__).resolve().parent.parent / "src" / "python" / "layouts"
# The size of glibc's pthread_mutex_t is all that makes CPython's structs differ between the CPUs.
MUTEX_SIZES = {"x86_64": 40, "aarch64": 48}


@dataclass(frozen=True)
class Build:
    minor: int
    free_threaded: bool
    include: str

    @property
    def name(self) -> str:
        return f"3.{self.minor}{'t' if self.free_threaded else ''}"


@dataclass(frozen=True)
class Field:
    """A C expression, and the published offset (if any) that it keeps a fixed distance from."""

    expression: str
    published: str | None = None


Fields = dict[str, Field]


def at(struct: str, member: str, published: str | None = None) -> Field:
    return Field(f"offsetof({struct}, {member})", published)


def runtime_fields(build: Build) -> Fields:
    minor = build.minor
    interp, gil = "PyInterpreterState", "struct _gil_runtime_state"
    fields = {
        "runtime_interpreters": at(
            "_PyRuntimeState", "interpreters.head", "runtime_state.interpreters_head"
        ),
        "runtime_finalizing": at(
            "_PyRuntimeState",
            "_finalizing" if minor >= 9 else "finalizing",
            "runtime_state.finalizing",
        ),
        "interpreter_next": at(interp, "next", "interpreter_state.next"),
        "interpreter_id": at(interp, "id", "interpreter_state.id"),
        "interpreter_states": at(
            interp,
            "threads.head" if minor >= 11 else "tstate_head",
            "interpreter_state.threads_head",
        ),
        "interpreter_modules": at(
            interp,
            "imports.modules" if minor >= 12 else "modules",
            "interpreter_state.imports_modules",
        ),
        "gil_holder": at(gil, "last_holder"),
        "gil_locked": at(gil, "locked"),
        "gil_interval": at(gil, "interval"),
        "gil_size": Field(f"sizeof({gil})"),
        "gc_collecting": at("struct _gc_runtime_state", "collecting", "gc.collecting"),
    }
    if minor <= 10:
        fields["interpreter_evaluator"] = at(interp, "eval_frame")
    if minor <= 11:
        fields["runtime_gil"] = at("_PyRuntimeState", "ceval.gil")
    else:
        fields["interpreter_gil"] = at(interp, "ceval.gil", "interpreter_state.ceval_gil")
    if minor >= 12:
        fields["interpreter_import_lock"] = at(
            interp, "imports.lock", "interpreter_state.imports_modules"
        )
    if minor == 8:
        fields["runtime_gc"] = at("_PyRuntimeState", "gc")
    else:
        fields["interpreter_gc"] = at(interp, "gc", "interpreter_state.gc")
    if minor >= 14:
        fields["interpreter_code_generation"] = at(
            interp, "_code_object_generation", "interpreter_state.code_object_generation"
        )
    elif minor == 13:
        fields["interpreter_next_code_version"] = at(
            interp, "func_state.next_version", "interpreter_state.imports_modules"
        )
    stats = at("struct _gc_runtime_state", "generation_stats", "gc.collecting")
    if minor >= 15:
        fields["gc_frame"] = at("struct _gc_runtime_state", "frame", "gc.frame")
        fields["gc_stats_pointer"] = stats
        fields["gc_stats_size"] = Field("sizeof(struct gc_stats)")
    else:
        fields["gc_stats"] = stats
        fields["gc_stats_size"] = Field("3 * sizeof(struct gc_generation_stats)")
    if build.free_threaded:
        fields["gil_enabled"] = at(gil, "enabled")
    return fields


def thread_fields(build: Build) -> Fields:
    minor, state = build.minor, "PyThreadState"
    fields = {
        "state_next": at(state, "next", "thread_state.next"),
        "state_interpreter": at(state, "interp", "thread_state.interp"),
        "state_pthread": at(state, "thread_id", "thread_state.thread_id"),
        "state_id": at(state, "id", "thread_state.datastack_chunk"),
        "state_context": at(state, "context", "thread_state.datastack_chunk"),
        "state_context_version": at(state, "context_ver", "thread_state.datastack_chunk"),
    }
    if minor <= 12:
        fields["state_dict"] = at(state, "dict")
    else:
        fields["state_loop"] = at("_PyThreadStateImpl", "asyncio_running_loop", "thread_state.size")
    if minor <= 10:
        fields["state_frame"] = at(state, "frame")
    if minor <= 11:
        fields["state_entries"] = at(state, "gilstate_counter")
    if minor >= 11:
        fields["state_tid"] = at(state, "native_thread_id", "thread_state.native_thread_id")
    if 10 <= minor <= 12:
        cframe = "CFrame" if minor == 10 else "_PyCFrame"
        fields["state_cframe"] = at(state, "cframe")
        fields["state_root_cframe"] = at(state, "root_cframe")
        fields["cframe_previous"] = at(cframe, "previous")
    if 11 <= minor <= 12:
        fields["cframe_frame"] = at("_PyCFrame", "current_frame")
    if minor >= 13:
        fields["state_frame"] = at(state, "current_frame", "thread_state.current_frame")
    if minor >= 15:
        fields["state_base_frame"] = at(state, "base_frame", "thread_state.base_frame")
        fields["state_wants_gil"] = at(state, "gil_requested", "thread_state.gil_requested")
    if build.free_threaded:
        fields["state_attachment"] = at(state, "state", "thread_state.status")
        fields["attachment_attached"] = Field("_Py_THREAD_ATTACHED")
        fields["attachment_suspended"] = Field("_Py_THREAD_SUSPENDED")
    return fields


def frame_fields(build: Build) -> Fields:
    minor = build.minor
    if minor <= 10:
        return {
            "frame_previous": at("PyFrameObject", "f_back"),
            "frame_code": at("PyFrameObject", "f_code"),
            "frame_position": at("PyFrameObject", "f_lasti"),
            "position_unit": Field("sizeof(_Py_CODEUNIT)" if minor == 10 else "1"),
        }
    frame = "_PyInterpreterFrame"
    fields = {
        "frame_previous": at(frame, "previous", "interpreter_frame.previous"),
        "frame_code": at(
            frame, "f_executable" if minor >= 13 else "f_code", "interpreter_frame.executable"
        ),
        "frame_instruction": at(
            frame, "instr_ptr" if minor >= 13 else "prev_instr", "interpreter_frame.instr_ptr"
        ),
        "frame_owner": at(frame, "owner", "interpreter_frame.owner"),
        "owner_generator": Field("FRAME_OWNED_BY_GENERATOR"),
    }
    if minor == 11:
        fields["frame_is_entry"] = at(frame, "is_entry")
    else:
        owner = "INTERPRETER" if minor >= 14 else "CSTACK"
        fields["owner_entry"] = Field(f"FRAME_OWNED_BY_{owner}")
    if minor >= 14:
        fields["reference_tag_mask"] = Field("Py_TAG_BITS")
    if minor >= 14 and build.free_threaded:
        fields["frame_bytecode_copy"] = at(frame, "tlbc_index", "interpreter_frame.tlbc_index")
    return fields


def code_fields(build: Build) -> Fields:
    minor, code = build.minor, "PyCodeObject"
    line_format = "LOCATIONS" if minor >= 11 else "RANGES" if minor == 10 else "STEPS"
    fields = {
        "code_file": at(code, "co_filename", "code_object.filename"),
        "code_name": at(code, "co_qualname" if minor >= 11 else "co_name", "code_object.qualname"),
        "code_first_line": at(code, "co_firstlineno", "code_object.firstlineno"),
        "code_flags": at(code, "co_flags", "code_object.firstlineno"),
        "code_lines": at(
            code, "co_linetable" if minor >= 10 else "co_lnotab", "code_object.linetable"
        ),
        "line_format": Field(f"MS_LINES_{line_format}"),
    }
    if minor >= 11:
        bytecode = "code_object.co_code_adaptive"
        fields["code_bytecode"] = at(code, "co_code_adaptive", bytecode)
        fields["code_first_traceable"] = at(code, "_co_firsttraceable", bytecode)
    else:
        fields["code_bytecode_object"] = at(code, "co_code")
    if minor >= 12:
        fields["code_version"] = at(code, "co_version", "code_object.firstlineno")
    if minor >= 14 and build.free_threaded:
        fields["code_bytecode_copies"] = at(code, "co_tlbc", "code_object.co_tlbc")
        fields["copies_entries"] = at("_PyCodeArray", "entries")
    return fields


def object_fields(build: Build) -> Fields:
    minor, text = build.minor, "PyASCIIObject"
    fields = {
        "object_type": at("PyObject", "ob_type", "pyobject.ob_type"),
        "object_size": at("PyVarObject", "ob_size", "bytes_object.ob_size"),
        "type_name": at("PyTypeObject", "tp_name", "type_object.tp_name"),
        "type_flags": at("PyTypeObject", "tp_flags", "type_object.tp_flags"),
        "type_basic_size": at("PyTypeObject", "tp_basicsize"),
        "type_dict_offset": at("PyTypeObject", "tp_dictoffset"),
        "bytes_data": at("PyBytesObject", "ob_sval", "bytes_object.ob_sval"),
        "str_length": at(text, "length", "unicode_object.length"),
        "str_state": at(text, "state", "unicode_object.state"),
        "str_ascii_data": Field(f"sizeof({text})", "unicode_object.asciiobject_size"),
        "str_data": Field("sizeof(PyCompactUnicodeObject)", "unicode_object.asciiobject_size"),
        "str_kind_shift": Field("STATE_BIT(kind)"),
        "str_compact_shift": Field("STATE_BIT(compact)"),
        "str_ascii_shift": Field("STATE_BIT(ascii)"),
        "module_dict": Field("sizeof(PyObject)") if minor <= 9 else at("PyModuleObject", "md_dict"),
    }
    if minor >= 12:
        fields["int_tag"] = at("PyLongObject", "long_value.lv_tag", "long_object.lv_tag")
        fields["int_digits"] = at("PyLongObject", "long_value.ob_digit", "long_object.ob_digit")
    else:
        fields["int_digits"] = at("PyLongObject", "ob_digit")
    return fields


def dict_fields(build: Build) -> Fields:
    minor = build.minor
    keys = "PyDictKeysObject" if minor >= 11 else "struct private_dict_keys"
    fields = {
        "dict_keys": at("PyDictObject", "ma_keys", "dict_object.ma_keys"),
        "dict_values": at("PyDictObject", "ma_values", "dict_object.ma_values"),
        "keys_entry_count": at(keys, "dk_nentries"),
        "keys_indices": at(keys, "dk_indices"),
        "keys_usable": at(keys, "dk_usable"),
        "type_shared_keys": at("PyHeapTypeObject", "ht_cached_keys"),
        "values_items": at("PyDictValues", "values") if minor >= 11 else Field("0"),
    }
    if minor <= 10:
        return {**fields, "keys_size": at(keys, "dk_size")}
    fields["keys_log2_index_bytes"] = at(keys, "dk_log2_index_bytes")
    fields["keys_kind"] = at(keys, "dk_kind")
    fields["keys_log2_size"] = at(keys, "dk_log2_size")
    if minor == 11:
        fields["managed_dict"] = Field("BEFORE_OBJECT(_PyObject_ManagedDictPointer)")
        fields["managed_values"] = Field("BEFORE_OBJECT(_PyObject_ValuesPointer)")
    elif minor == 12:
        fields["managed_dict"] = Field("BEFORE_OBJECT(_PyObject_DictOrValuesPointer)")
        fields["managed_values_tag"] = Field("1")
    else:
        fields["managed_dict"] = Field("MANAGED_DICT_OFFSET")
        fields["values_valid"] = at("PyDictValues", "valid")
        fields["values_embedded"] = at("PyDictValues", "embedded")
        fields["values_capacity"] = at("PyDictValues", "capacity")
    return fields


def container_fields(build: Build) -> Fields:
    minor, kind = build.minor, "PyTypeObject"
    fields = {
        "type_item_size": at(kind, "tp_itemsize"),
        "type_base": at(kind, "tp_base"),
        "type_dict": at(kind, "tp_dict"),
        "type_members": at(kind, "tp_members"),
        "type_subclasses": at(kind, "tp_subclasses"),
        "type_weak_offset": at(kind, "tp_weaklistoffset"),
        "type_static_size": at(kind, "tp_finalize"),
        "type_qualified_name": at("PyHeapTypeObject", "ht_qualname"),
        "tuple_items": at("PyTupleObject", "ob_item"),
        "list_items": at("PyListObject", "ob_item"),
        "list_room": at("PyListObject", "allocated"),
        "set_table": at("PySetObject", "table"),
        "set_mask": at("PySetObject", "mask"),
        "set_end": at("PySetObject", "weakreflist"),
        "dict_used": at("PyDictObject", "ma_used"),
        "bytearray_room": at("PyByteArrayObject", "ob_alloc"),
        "bytearray_bytes": at("PyByteArrayObject", "ob_bytes"),
        "bytearray_start": at("PyByteArrayObject", "ob_start"),
        "set_used": at("PySetObject", "used"),
        "function_code": at("PyFunctionObject", "func_code"),
        "function_closure": at("PyFunctionObject", "func_closure"),
        "function_name": at("PyFunctionObject", "func_qualname"),
        "str_utf8": at("PyCompactUnicodeObject", "utf8"),
        "str_utf8_length": at("PyCompactUnicodeObject", "utf8_length"),
        "weakref_callback": at("PyWeakReference", "wr_callback"),
        "function_defaults": at("PyFunctionObject", "func_defaults"),
        "function_keyword_defaults": at("PyFunctionObject", "func_kwdefaults"),
        "int_digits_min": Field("1" if minor >= 11 else "0"),
    }
    if minor >= 15:
        fields["bytearray_object"] = at("PyByteArrayObject", "ob_bytes_object")
    return fields


def local_fields(build: Build) -> Fields:
    minor, code = build.minor, "PyCodeObject"
    frame = "_PyInterpreterFrame" if minor >= 11 else "PyFrameObject"
    fields = {
        "code_stack_size": at(code, "co_stacksize"),
        "code_names": at(code, "co_names"),
        "frame_globals": at(frame, "f_globals"),
    }
    if minor <= 9:
        fields["frame_stack_pointer"] = at(frame, "f_stacktop")
    elif minor == 10:
        fields["frame_stack_depth"] = at(frame, "f_stackdepth")
    elif minor <= 13:
        fields["frame_stack_top"] = at(frame, "stacktop")
    else:
        fields["frame_stack_pointer"] = at(frame, "stackpointer")
    if minor <= 10:
        return {
            **fields,
            "frame_locals": at(frame, "f_localsplus"),
            "frame_generator": at(frame, "f_gen"),
            "frame_block_count": at(frame, "f_iblock"),
            "frame_blocks": at(frame, "f_blockstack"),
            "generator_frame_object": at("PyGenObject", "gi_frame"),
            "code_local_names": at(code, "co_varnames"),
            "code_cell_names": at(code, "co_cellvars"),
            "code_free_names": at(code, "co_freevars"),
        }
    if minor >= 13:
        fields["generator_delegating"] = Field("FRAME_SUSPENDED_YIELD_FROM")
    return {
        **fields,
        "generator_created": Field("FRAME_CREATED"),
        "generator_executing": Field("FRAME_EXECUTING"),
        "code_local_kinds": at(code, "co_localspluskinds", "code_object.localspluskinds"),
        "code_handlers": at(code, "co_exceptiontable"),
        "frame_locals": at(frame, "localsplus", "interpreter_frame.localsplus"),
        "frame_function": at(frame, "f_funcobj" if minor >= 12 else "f_func"),
        "frame_mapping": at(frame, "f_locals"),
        "frame_object": at(frame, "frame_obj"),
        "frame_object_frame": at("PyFrameObject", "f_frame"),
        "frame_object_data": at("PyFrameObject", "_f_frame_data"),
        "generator_frame": at("PyGenObject", "gi_iframe"),
        "generator_state": at("PyGenObject", "gi_frame_state"),
        "generator_cleared": Field("FRAME_CLEARED"),
        "code_local_names": at(code, "co_localsplusnames", "code_object.localsplusnames"),
        "state_chunk": at("PyThreadState", "datastack_chunk", "thread_state.datastack_chunk"),
    }


def allocator_fields(build: Build) -> Fields:
    minor, gc = build.minor, "struct _gc_runtime_state"
    fields = {"gil_switches": at("struct _gil_runtime_state", "switch_number")}
    if build.free_threaded:
        fields["object_local_count"] = at("PyObject", "ob_ref_local")
        fields["object_shared_count"] = at("PyObject", "ob_ref_shared")
    else:
        permanent = f"offsetof({gc}, permanent_generation)"
        fields["gc_header_size"] = Field("sizeof(PyGC_Head)")
        fields["gc_generation_size"] = Field("sizeof(struct gc_generation)")
        fields["gc_permanent"] = Field(permanent)
        # The patch releases of 3.14 differ in the names of the generations, not in their places.
        fields["gc_generations"] = (
            Field(f"{permanent} - 3 * sizeof(struct gc_generation)")
            if minor >= 14
            else at(gc, "generations")
        )
    if minor >= 14 and not build.free_threaded:
        fields["object_flags"] = at("PyObject", "ob_flags")
    if minor <= 12:
        return fields
    return {
        **fields,
        "segment_size": at("mi_segment_t", "segment_size"),
        "segment_slices": at("mi_segment_t", "segment_slices"),
        "segment_own_slices": at("mi_segment_t", "segment_info_slices"),
        "segment_record_count": at("mi_segment_t", "slice_entries"),
        "segment_records": at("mi_segment_t", "slices"),
        "slice_record_size": Field("sizeof(mi_page_t)"),
        "slice_capacity": at("mi_page_t", "capacity"),
        "slice_block_size": at("mi_page_t", "xblock_size"),
        "slice_free": at("mi_page_t", "free"),
        "slice_local_free": at("mi_page_t", "local_free"),
        "slice_foreign_free": at("mi_page_t", "xthread_free"),
    }


PROLOGUE = r"""
#define Py_BUILD_CORE 1
#define NDEBUG 1
#define _GNU_SOURCE 1
#include <bits/pthreadtypes-arch.h>
#undef __SIZEOF_PTHREAD_MUTEX_T
#define __SIZEOF_PTHREAD_MUTEX_T MUTEX_SIZE
#include <Python.h>
#include <stddef.h>
#include <frameobject.h>
#include <pycore_pystate.h>
#include <pycore_object.h>
#if PY_MINOR_VERSION >= 9
#include <pycore_interp.h>
#include <pycore_runtime.h>
#endif
#if PY_MINOR_VERSION >= 10
#include <pycore_moduleobject.h>
#endif
#if PY_MINOR_VERSION >= 11
#include <pycore_dict.h>
#include <pycore_frame.h>
#endif
#if PY_MINOR_VERSION >= 13
#include <pycore_mimalloc.h>
#endif
#if PY_MINOR_VERSION >= 14
#include <pycore_interpframe.h>
#include <pycore_stackref.h>
#endif

/* Up to 3.10 no installed header describes a dict's keys. */
struct private_dict_keys {
    Py_ssize_t dk_refcnt, dk_size;
    void *dk_lookup;
    Py_ssize_t dk_usable, dk_nentries;
    char dk_indices[];
};

#define STATE_BIT(name) ({ PyASCIIObject s; unsigned bits; memset(&s, 0, sizeof(s)); \
    s.state.name = 1; memcpy(&bits, &s.state, sizeof(bits)); __builtin_ctz(bits); })
#define BEFORE_OBJECT(find) ({ PyObject o[8]; (char *)find(&o[4]) - (char *)&o[4]; })
"""

READ_PUBLISHED = """
import ctypes
runtime = ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, "_PyRuntime"))
print(ctypes.string_at(runtime, 2048).hex())
"""

DESCRIBE = """
import json, sys, sysconfig
print(json.dumps([sys.version_info[1], bool(sysconfig.get_config_var("Py_GIL_DISABLED")),
                  sysconfig.get_paths()["include"]]))
"""


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE).stdout


def measure(build: Build, expressions: list[str], cpu: str) -> dict[str, int]:
    """The value that the compiler gives each expression with this build's headers."""
    prints = "".join(f'printf("%ld\\n", (long)({each}));\n' for each in expressions)
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(folder, "probe.c"), Path(folder, "probe")
        source.write_text(f"{PROLOGUE}\nint main(void) {{\n{prints}}}\n")
        includes = [f"-I{build.include}{sub}" for sub in ("", "/internal", "/internal/mimalloc")]
        options = ["-O1", "-w", f"-DMUTEX_SIZE={MUTEX_SIZES[cpu]}", *includes]
        output_of(os.environ.get("CC", "cc"), *options, str(source), "-o", str(program))
        return dict(zip(expressions, map(int, output_of(str(program)).split()), strict=True))


def for_each_cpu(values: Sequence[int | str]) -> str:
    return str(values[0]) if len(set(values)) == 1 else f"BY_CPU({', '.join(map(str, values))})"


def derive(python: str) -> tuple[Build, str]:
    build = Build(*json.loads(output_of(python, "-c", DESCRIBE)))
    if not Path(build.include, "Python.h").exists():
        raise FileNotFoundError(f"{python} has no headers in {build.include}")
    fields: Fields = {}
    for group in (
        runtime_fields,
        thread_fields,
        frame_fields,
        code_fields,
        object_fields,
        dict_fields,
        container_fields,
        local_fields,
        allocator_fields,
    ):
        fields.update(group(build))

    positions = {
        name: f"offsetof(_Py_DebugOffsets, {field.published})"
        for name, field in fields.items()
        if field.published and build.minor >= 13
    }
    numeric = [each.expression for each in fields.values() if not each.expression.startswith("MS_")]
    by_cpu = {cpu: measure(build, numeric + list(positions.values()), cpu) for cpu in MUTEX_SIZES}
    values = by_cpu[platform.machine()]
    table = bytes.fromhex(output_of(python, "-c", READ_PUBLISHED)) if positions else b""

    lines = [f"/* CPython {build.name}. Generated by scripts/derive_layout.py. */"]
    for name, field in sorted(fields.items()):
        each_value = [each.get(field.expression, field.expression) for each in by_cpu.values()]
        if name not in positions:
            lines.append(f"FIXED({name}, {for_each_cpu(each_value)})")
            continue
        position = values[positions[name]]
        published = int.from_bytes(table[position : position + 8], sys.byteorder)
        # A field that is itself published moves with that offset. No other one's base moves.
        is_published = values[field.expression] == published
        addends = [0 if is_published else int(each) - published for each in each_value]
        lines.append(f"PUBLISHED({name}, {position}, {for_each_cpu(addends)})")
    return build, "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--write", action="store_true", help="store the table")
    parser.add_argument("python", help="an interpreter whose headers are installed")
    arguments = parser.parse_args()
    try:
        build, table = derive(arguments.python)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"derive_layout: {error}")
    if arguments.write:
        (LAYOUTS / f"{build.name}.inc").write_text(table)
    else:
        print(table, end="")


if __name__ == "__main__":
    main()
