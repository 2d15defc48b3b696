"""Native frames get the right name, file and line, or an honest address."""

import re
import shutil

import pytest
from harness import (
    GAP,
    TARGETS,
    compile_library,
    dump,
    functions,
    in_order,
    names,
    parse_collapsed,
    record,
    run,
    share,
    wait_sampling,
    wait_until,
)

CHAIN = ["public_hop", "private_hop", "inlined_outer", "inlined_inner"]


def marked_line(function):
    lines = (TARGETS / "hops.c").read_text().splitlines()
    return next(at for at, text in enumerate(lines, 1) if f"line: {function} " in text)


@pytest.fixture
def frames_in(system_python, start):
    """The frames that a library puts on the stack."""

    def frames_in(library):
        target = start(system_python, "through_c.py", library, "public_hop")
        target.wait_asleep()
        (thread,) = dump(target, "--native")["threads"]
        assert GAP not in functions(thread)
        return [frame for frame in thread["frames"] if frame.get("module") == library.name]

    return frames_in


def assert_full_detail(frames):
    assert [(each["function"], each["file"], each["line"], each["inlined"]) for each in frames] == [
        (name, str(TARGETS / "hops.c"), marked_line(name), name.startswith("inlined"))
        for name in CHAIN
    ]


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [("cc", "-g"), ("cc", "-gdwarf-4 -gz"), ("cc", "-g -flto"), ("clang", "-g")],
)
def test_lines_and_inlined_calls(frames_in, tmp_path, need, compiler, flags):
    need(shutil.which(compiler), compiler)
    library = compile_library("hops.c", tmp_path / "lib.so", *flags.split(), compiler=compiler)
    assert_full_detail(frames_in(library))


def compressed_library(folder, order, *flags):
    """hops.c, before or after a unit that is too large to count as the start of the DWARF."""
    padding = folder / "padding.c"
    values = ", ".join(f"value_{number}" for number in range(60000))
    padding.write_text(f"enum {{ {values} }} padding(void) {{ return value_0; }}")
    first, last = [TARGETS / "hops.c", padding][:: 1 if order == "first" else -1]
    return compile_library(last, folder / "lib.so", "-g", "-gz", *flags, first)


@pytest.mark.parametrize("flags", [[], ["-flto"]], ids=str)
@pytest.mark.parametrize("order", ["first", "last"])
def test_units_anywhere_in_a_compressed_section(frames_in, tmp_path, order, flags):
    """With -flto the code is described at the start, and refers to a later unit for its names."""
    assert_full_detail(frames_in(compressed_library(tmp_path, order, *flags)))


@pytest.mark.parametrize("order", ["first", "last"])
def test_compressed_section_with_a_damaged_end(frames_in, tmp_path, order):
    """A unit at the start is read without inflating as far as the damage."""
    library = compressed_library(tmp_path, order)
    table = run("readelf", "-SW", library, capture_output=True, text=True).stdout
    place = re.search(r"\.debug_info +\w+ +\w+ (\w+) (\w+)", table)
    end = int(place[1], 16) + int(place[2], 16)
    data = bytearray(library.read_bytes())
    data[end - 100 : end] = bytes(100)
    library.write_bytes(data)
    if order == "first":
        assert_full_detail(frames_in(library))
    else:
        assert [(each["function"], each["line"]) for each in frames_in(library)] == [
            (name, None) for name in CHAIN[:2]
        ]


def split_off_debug_file(library, debug_file):
    run("objcopy", "--only-keep-debug", library, debug_file)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug_file}", library)


@pytest.mark.parametrize("build_id", ["sha1", "none"])
@pytest.mark.parametrize("folder", [".", ".debug"])
def test_separate_debug_file(frames_in, tmp_path, folder, build_id):
    library = compile_library("hops.c", tmp_path / "lib.so", "-g", f"-Wl,--build-id={build_id}")
    (tmp_path / folder).mkdir(exist_ok=True)
    split_off_debug_file(library, tmp_path / folder / "lib.debug")
    assert_full_detail(frames_in(library))


def test_debug_data_shared_by_dwz(frames_in, tmp_path, need):
    need(shutil.which("dwz"), "dwz")
    libraries = [compile_library("hops.c", tmp_path / name, "-g") for name in ("a.so", "b.so")]
    run("dwz", "-m", tmp_path / "shared.debug", *libraries)
    assert_full_detail(frames_in(libraries[0]))


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_debug_file_of_another_build_is_ignored(frames_in, tmp_path, build_id):
    flags = ["-g", f"-Wl,--build-id={build_id}"]
    library = compile_library("hops.c", tmp_path / "lib.so", *flags)
    split_off_debug_file(library, tmp_path / "lib.debug")
    other = compile_library("hops.c", tmp_path / "other.so", *flags, "-O0")
    run("objcopy", "--only-keep-debug", other, tmp_path / "lib.debug")
    assert [each["line"] for each in frames_in(library)] == [None, None]


def test_debug_file_by_build_id(system_python, start, hops):
    """libc6-dbg installs the C library's under /usr/lib/debug."""
    target = start(system_python, "through_c.py", hops, "hop_one")
    target.wait_asleep()
    top = dump(target, "--native")["threads"][0]["frames"]
    assert any(each.get("module") == "libc.so.6" and each["line"] for each in top)


def test_mini_debug_info(frames_in, tmp_path):
    library = compile_library("hops.c", tmp_path / "lib.so")
    run("objcopy", "--only-keep-debug", library, tmp_path / "mini")
    run("xz", tmp_path / "mini")
    run("objcopy", "--strip-all", "--add-section", f".gnu_debugdata={tmp_path}/mini.xz", library)
    assert [each["function"] for each in frames_in(library)] == CHAIN[:2]


def test_address_in_no_symbol_is_not_given_a_neighbours_name(frames_in, tmp_path):
    library = compile_library("hops.c", tmp_path / "lib.so")
    symbols = run("nm", "-S", library, capture_output=True, text=True).stdout
    start, size = (
        int(each, 16) for each in re.search(r"(\w+) (\w+) t private_hop", symbols).groups()
    )
    run("strip", library)
    public, private = frames_in(library)
    assert public["function"] == "public_hop"
    module, offset = private["function"].split("+")
    assert module == "lib.so"
    assert start <= int(offset, 16) < start + size
    assert (private["file"], private["line"]) == (None, None)


def test_cpp_names(frames_in, tmp_path):
    library = compile_library("hops.cpp", tmp_path / "lib.so", "-g", "-std=c++17", compiler="c++")
    assert [each["function"] for each in frames_in(library)] == [
        "public_hop",
        "demo::Worker<int>::work",
        "demo::Worker<int>::inlined",
    ]


@pytest.mark.parametrize("scheme", [[], ["-Csymbol-mangling-version=v0"]], ids=["default", "v0"])
def test_rust_names(frames_in, tmp_path, need, scheme):
    need(shutil.which("rustc"), "rustc")
    library = tmp_path / "lib.so"
    run("rustc", "--crate-type=cdylib", "-g", *scheme, "-o", library, TARGETS / "hops.rs")
    public, work = frames_in(library)
    assert public["function"] == "public_hop"
    assert work["function"] in ("hops::demo::Worker::work", "<hops::demo::Worker>::work")
    assert (work["file"], work["line"]) == (str(TARGETS / "hops.rs"), 7)


def test_vdso(system_python, start, hops):
    target = start(system_python, "activity.py", hops, "in_vdso")
    inside = [stack for stack in record(target, "-n", samples=500) if stack[-1].place == "[vdso]"]
    assert inside
    for stack in inside:
        assert in_order(["in_vdso", "spin_in_vdso", "clock_gettime"], names(stack[:-1]))
        # Some kernels keep the body in a function that has no symbol.
        assert re.fullmatch(r"(__kernel_)?clock_gettime|\[vdso\]\+0x\w+", stack[-1].function)


def test_library_loaded_where_another_was(system_python, start, background, tmp_path):
    libraries = {
        name: compile_library("hops.c", tmp_path / f"{name}.so", f"-Dhop_one={name}")
        for name in ("first", "other")
    }
    target = start(system_python, "late_library.py")
    recording = background("attach", target.pid, "-n", "-r", 500, "-f", "collapsed")
    wait_sampling(recording)
    addresses = {target.ask(f"{path} {name}") for name, path in libraries.items()}
    recording.terminate()
    stacks = parse_collapsed(recording.communicate()[0])
    assert len(addresses) == 1, "the second library should have taken the first one's place"
    seen = {frame[:2] for stack in stacks for frame in stack if frame.function in libraries}
    assert seen == {("first", "first.so"), ("other", "other.so")}


def test_threads_that_never_run_python(python, start, hops):
    target = start(python, "activity.py", hops, "sleeping_c_thread", "spinning_c_thread")
    target.wait_busy()
    wait_until(lambda: sorted(state[0] for state in target.each_status("State")) == ["R", "S", "S"])
    found = [functions(each) for each in dump(target, "-n")["threads"] if not each["name"]]
    asleep, spinning = sorted(found, key=lambda stack: stack[-1] != "pause")
    assert (asleep[-1], spinning[-1]) == ("pause", "spinning_c_thread")
    assert "sleeping_c_thread" in asleep
    assert GAP not in asleep + spinning
    assert [each["name"] for each in dump(target)["threads"]] == ["MainThread"]


@pytest.mark.pythons(test=lambda python: python.origin != "system")
@pytest.mark.parametrize(
    ("thread", "work"), [("sorter", "list_sort"), ("matcher", "sre_"), ("collector", "collect")]
)
def test_plumbing_is_hidden_and_work_is_not(python, start, hops, thread, work):
    target = start(python, "activity.py", hops, thread)
    target.wait_busy()
    stacks = record(target, "--native", samples=100)
    inside = [each[each.index(thread) + 1 :] for each in map(names, stacks) if thread in each]
    assert any(work in name for each in inside for name in each)
    shown = {name for stack in stacks for name in names(stack)}
    assert not [name for name in shown if re.search("EvalFrame|ectorcall|PyObject_Call", name)]
    assert share(record(target, "--native-all", samples=20), "_PyEval_EvalFrameDefault") == 100
