"""memspy finds Python wherever it runs."""

import os
import re
import runpy
import shutil
import sysconfig
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import interpreters
import pytest
from harness import (
    GAP,
    TARGETS,
    compile_library,
    dump,
    functions,
    in_order,
    is_in_call,
    memspy,
    names,
    record,
    run,
    stripped_copy,
    wait_until,
)

LIBPYTHON = Path(sysconfig.get_config_var("LIBDIR"), sysconfig.get_config_var("INSTSONAME"))
CALLS = ["<module>", "outer", "caller", "called_back", "listen"]
NATIVE_CALLS = ["caller", "public_hop", "private_hop", "called_back"]
copyable = pytest.mark.pythons(test=lambda python: python.origin in ("system", "conda"))


def only_thread(target, **options):
    wait_until(lambda: is_in_call(target.pid, "read", 0), "the target to read")
    (thread,) = dump(target, "--native", **options)["threads"]
    return thread


def assert_whole_stack(target, native=NATIVE_CALLS, **options):
    thread = only_thread(target, **options)
    assert functions(thread, "python") == CALLS
    assert in_order(native, functions(thread))
    assert GAP not in functions(thread)
    return thread


CONTAINER = """
set -e
folder=$1 python=$2 prefix=$3 targets=$4 library=$5 entry=$6
mount -t tmpfs none "$folder"
if [ "$entry" = chroot ]; then
    mkdir "$folder/root"
    mount --rbind / "$folder/root"
    mount -t tmpfs none "$folder/root$folder"
    enter="chroot $folder/root" inside=$folder/root$folder
else
    inside=$folder
fi
mkdir "$inside/bin"
ln -s "$prefix/lib" "$inside/lib"
cp "$python" "$inside/bin/python"
cp "$targets/common.py" "$targets/through_c.py" "$library" "$inside"
exec $enter "$folder/bin/python" -B "$folder/through_c.py" "$folder/libhops.so" public_hop
"""


@copyable
@pytest.mark.parametrize("entry", ["mounts", "chroot"])
def test_container(root, python, launch, hops, tmp_path, entry):
    namespaces = ["--user", "--map-root-user", "--mount", "--pid", "--fork", "--kill-child"]
    wrapper = launch(
        "unshare",
        *namespaces,
        "sh",
        "-c",
        CONTAINER,
        "sh",
        tmp_path,
        python.path,
        python.prefix,
        TARGETS,
        hops,
        entry,
    )
    wrapper.hear()
    assert list(tmp_path.iterdir()) == []

    hint = memspy("dump", wrapper.pid, status=1).stderr
    target = SimpleNamespace(pid=int(re.search(r"its child (\d+) is", hint)[1]))
    # Without this capability, files are reached by their paths alone.
    no_map_files = ["setpriv", "--bounding-set=-sys_admin,-checkpoint_restore"]
    thread = assert_whole_stack(target, ["private_hop", "inlined_inner"], prefix=no_map_files)
    assert (thread["tid"], thread["ns_tid"], thread["name"]) == (target.pid, 1, "MainThread")
    text = memspy("dump", target.pid).stdout
    assert f"Process {target.pid} (1 in its namespace)" in text
    assert "list(map(outer, [0]))" in text


@pytest.mark.parametrize("fate", ["deleted", "replaced"])
def test_files_gone_from_disk(system_python, start, tmp_path, fate):
    python = stripped_copy(system_python, tmp_path)
    library = compile_library("hops.c", tmp_path / "lib.so", "-g")
    target = start(python, "through_c.py", library, "public_hop")
    for path in (Path(python.path), library):
        path.unlink()
        if fate == "replaced":
            compile_library(
                "hops.c", path, "-g", "-Dprivate_hop=impostor", "-Dpublic_hop=impostor2"
            )

    unprivileged = []
    if os.geteuid() == 0:
        assert_whole_stack(target)
        unprivileged = ["setpriv", "--bounding-set=-sys_admin,-checkpoint_restore"]
    thread = assert_whole_stack(target, ["public_hop"], prefix=unprivileged)
    assert not [name for name in functions(thread) if "impostor" in name]


def test_interpreter_mapped_more_than_once(python, start):
    thread = only_thread(start(python, "disguises.py", "mapped_twice"))
    assert functions(thread, "python") == ["<module>", "parked", "listen"]
    assert GAP not in functions(thread)


def test_second_runtime_that_never_started(system_python, start, tmp_path):
    python = stripped_copy(system_python, tmp_path)
    renamed = Path(python.path).rename(tmp_path / "bin" / "server")
    target = start(replace(python, path=renamed), "disguises.py", "second_runtime", LIBPYTHON)
    assert functions(only_thread(target), "python") == ["<module>", "parked", "listen"]


def test_linked_by_lld(system_python, start, tmp_path, need):
    need(shutil.which("ld.lld"), "lld")
    archive = Path(sysconfig.get_config_var("LIBPL"), sysconfig.get_config_var("LIBRARY"))
    libraries = [*sysconfig.get_config_var("MODLIBS").split(), "-lm"]
    run(
        "cc",
        "-fuse-ld=lld",
        "-no-pie",
        "-rdynamic",
        "-o",
        tmp_path / "app",
        TARGETS / "embed.c",
        archive,
        *libraries,
    )
    library = compile_library("hops.c", tmp_path / "lib.so", "-fuse-ld=lld")
    assert_whole_stack(
        start(replace(system_python, path=tmp_path / "app"), "through_c.py", library, "public_hop")
    )


@copyable
def test_no_exported_symbols(python, start, hops, tmp_path):
    """The names are struck from the target's memory, once its extensions have been linked."""
    python = stripped_copy(python, tmp_path)
    target = start(python, "through_c.py", hops, "public_hop")
    maps = Path(f"/proc/{target.pid}/maps").read_text()
    start_at, end = (
        int(each, 16) for each in re.search(rf"(\w+)-(\w+) .*{python.path}", maps).groups()
    )
    with open(f"/proc/{target.pid}/mem", "r+b", buffering=0) as memory:
        headers = os.pread(memory.fileno(), end - start_at, start_at)
        assert b"_PyRuntime\0" in headers
        os.pwrite(memory.fileno(), re.sub(rb"Py(?=\w{4})", b"Zz", headers), start_at)
    assert_whole_stack(target)
    assert dump(target)["python_version"] == python.version


def test_debug_build(start, hops, need):
    path = need(shutil.which("python3-dbg"), "python3-dbg")
    assert_whole_stack(
        start(interpreters.describe("debug", path), "through_c.py", hops, "public_hop")
    )


def test_uwsgi(launch, hops, tmp_path, need):
    server = need(shutil.which("uwsgi_python3"), "uwsgi-plugin-python3")
    options = ["--socket", tmp_path / "socket", "--honour-stdin", "--pythonpath", TARGETS]
    options += ["--wsgi-file", TARGETS / "through_c.py", "--pyargv", f"{hops} public_hop"]
    target = launch(server, *options, env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"})
    target.hear()
    assert_whole_stack(target)


def test_child_of_a_fork_made_in_c(python, start):
    parent = start(python, "disguises.py", "forked_in_c")
    thread = only_thread(SimpleNamespace(pid=parent.facts))
    assert thread["tid"] == parent.facts != parent.pid
    assert functions(thread, "python") == ["<module>", "parked", "listen"]


def test_starting_up(python, launch):
    """Attached to at once, and through a launcher."""
    allow_tracing = runpy.run_path(TARGETS / "common.py")["allow_tracing"]
    launcher = ["sh", "-c", 'exec "$@"', "sh"]
    target = launch(*launcher, python.path, "-B", TARGETS / "shares.py", preexec_fn=allow_tracing)
    assert dump(target, "--native")["python_version"] == python.version


def test_shutting_down(python, start):
    thread = only_thread(start(python, "disguises.py", "shutting_down"))
    assert functions(thread, "python") == ["parked", "listen"]


def test_from_first_instruction_to_last(python, tmp_path):
    # Start-up and shutdown are sampled as they come, but a busy machine may miss any short import.
    (tmp_path / "slow.py").write_text("import decimal, time\ntime.sleep(0.3)")
    result = memspy(
        "run",
        "-nt",
        "-r",
        10000,
        "--mode",
        "wall",
        "-f",
        "collapsed",
        python.path,
        "-c",
        "import slow",
    )
    assert "_find_and_load" in result.stdout


def assert_exact_under_generated_code(target):
    stacks = [stack for stack in record(target, "--native", samples=500) if "outer" in names(stack)]
    for stack in stacks:
        python = [frame for frame in stack if (frame.place or "").endswith("hot_loop.py")]
        assert names(python) == ["<module>", "outer", "inner"][: len(python)]
        for frame in python[1:]:
            assert frame.line is None or 0 <= frame.line - target.facts[frame.function] <= 3
        assert "__libc_start_main" in names(stack)
        if "inner" in names(stack):
            assert in_order(["outer", "hop_one", "inner"], names(stack))
    return stacks


@pytest.mark.pythons(test=lambda python: python.minor >= 12 and not python.free_threaded)
def test_perf_trampolines(python, start, hops):
    target = start(python, "hot_loop.py", hops, flags=["-X", "perf"])
    Path(f"/tmp/perf-{target.pid}.map").unlink()
    assert not [stack for stack in assert_exact_under_generated_code(target) if GAP in names(stack)]
    assert "[perf trampoline]" in functions(dump(target, "--native-all")["threads"][0])


@pytest.mark.pythons(
    test=lambda python: python.origin == "conda" and python.minor >= 13 and not python.free_threaded
)
def test_jit(python, start, hops):
    target = start(python, "hot_loop.py", hops, env={"PYTHON_JIT": "1"})
    assert any(
        "[generated code]" in names(stack) for stack in assert_exact_under_generated_code(target)
    )


@pytest.mark.parametrize("kept", ["c-file", "debug-data", "symbols"])
def test_cython(system_python, launch, tmp_path, need, kept):
    source = Path(shutil.copy(TARGETS / "shapes.pyx", tmp_path))
    run(need(shutil.which("cython3"), "cython3"), "-3", source)
    flags = [
        f"-I{sysconfig.get_paths()['include']}",
        "-O1",
        "-fno-inline" if kept == "symbols" else "-g",
    ]
    compile_library(tmp_path / "shapes.c", tmp_path / "shapes.so", *flags)
    if kept != "c-file":
        (tmp_path / "shapes.c").unlink()
    program = "import shapes, common; shapes.go_it(lambda: common.say() or common.listen())"
    target = launch(
        system_python.path, "-B", "-c", program, env={"PYTHONPATH": f"{tmp_path}:{TARGETS}"}
    )
    target.hear()

    frames = [each for each in only_thread(target)["frames"] if each.get("module") == "shapes.so"]
    expected = ["go_it", "first", "walk.tree", "Grid.walk_all", "Grid.visit"]
    assert [each["function"] for each in frames] == expected
    if kept == "c-file":
        lines = source.read_text().splitlines()
        assert {each["file"] for each in frames} == {str(source)}
        assert [lines[each["line"] - 1].split("line: ")[1] for each in frames] == expected
