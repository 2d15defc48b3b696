"""--memory and heap read the malloc of old and new releases of glibc, whose layouts differ."""

from pathlib import Path

import interpreters
import pytest
import test_leaks
from harness import TOOLS, compile_library, dump, functions, run, thread_named
from heaps import exact_snapshot, heap_snapshot
from leaks import MAPPED, Evidence, finish, holders, wait_for_evidence
from pytest import approx

pytestmark = pytest.mark.plain
check_leak = test_leaks.check_leak

GLIBCS = ["2.17", "2.28", "2.34", "sid"]
# With a fixed threshold, malloc goes on mapping large blocks after one is freed.
MAPPING = {"MALLOC_MMAP_THRESHOLD_": "131072"}
LARGE = ["size=140000", "rate=6e6"]
# The first few samples of a rare line come from random probes, which cannot count its blocks.
MAPPED_SAMPLES = 15
# The main arena then takes mappings instead of using brk, even if no huge page is reserved.
HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=2"}


@pytest.fixture(scope="module")
def blocks(tmp_path_factory):
    """Without libstdc++, which needs a glibc as new as this machine's."""
    folder = tmp_path_factory.mktemp("blocks")
    (folder / "new.cpp").write_text(
        "#include <cstdlib>\n"
        "void *operator new[](size_t size) { return malloc(size); }\n"
        "void operator delete[](void *block) noexcept { free(block); }\n"
    )
    return compile_library("blocks.cpp", folder / "libblocks.so", "-g", folder / "new.cpp")


@pytest.fixture(scope="module")
def under(need):
    """The options that start a target through the loader of another glibc."""
    # conda-forge's earlier Pythons crash when the loader of 2.17 is run as a program.
    path = TOOLS / "python-3.14" / "bin" / "python"
    need(path.exists(), "conda-forge's Python 3.14")
    python = interpreters.describe("conda", path)

    def under(glibc, **env):
        loader = TOOLS / f"glibc-{glibc}" / "ld-linux-x86-64.so.2"
        need(loader.exists(), f"glibc {glibc}")
        prefix = [loader, "--library-path", loader.parent]
        # This machine's locales are in the format of its own glibc.
        return {"python": python, "prefix": prefix, "env": {"LC_ALL": "C", **env}}

    return under


@pytest.fixture
def arenas(start, under):
    def arenas(glibc, **env):
        target = start(script="arenas.py", **under(glibc, **env))
        assert f"/glibc-{glibc}/libc" in Path(f"/proc/{target.pid}/maps").read_text()
        return target

    return arenas


@pytest.fixture
def huge_pages():
    if "Hugepagesize" not in Path("/proc/meminfo").read_text():
        pytest.skip("needs a kernel with huge pages")
    return HUGE_PAGES


@pytest.mark.parametrize("glibc", GLIBCS)
def test_small_blocks_that_a_thread_leaks(leaky, under, check_leak, glibc):
    verdict = check_leak(leaky("malloc", "thread=1", **under(glibc)))
    assert "most bytes are in malloc blocks" in verdict
    assert "Not seen" not in verdict


@pytest.mark.parametrize(
    ("glibc", "kind"), [*((glibc, "malloc") for glibc in GLIBCS), ("sid", "aligned")]
)
def test_mapped_blocks_that_a_thread_leaks(leaky, under, check_leak, glibc, kind):
    target = leaky(kind, "thread=1", *LARGE, **under(glibc, **MAPPING))
    verdict = check_leak(target, mappings=MAPPED_SAMPLES)
    assert [each.function for each in holders(verdict)] == ["leak"], verdict
    assert "most bytes are in mappings" in verdict
    assert "Not seen" not in verdict
    sites = Evidence(Path(test_leaks.CAPTURE).read_bytes()).sites
    assert any(site.oldest_freed for (_, bucket), site in sites.items() if bucket == MAPPED)


@pytest.mark.parametrize("glibc", GLIBCS)
def test_heap_counts_the_bytes_in_use_and_no_cached_ones(arenas, glibc):
    target = arenas(glibc)
    before = exact_snapshot(target)["resident"]
    kept = target.ask()
    after = exact_snapshot(target)["resident"]
    # One thread's tcache holds 230 kB or more, and one arena's fast bins 560 kB.
    assert after["native_heap"] - before["native_heap"] == approx(kept, abs=100_000)


def test_python_is_found_through_the_loader_live_and_in_a_core(arenas):
    target = arenas("2.17")
    target.ask()
    live = exact_snapshot(target)["resident"]
    assert "listen" in functions(thread_named(dump(target, "--native"), "MainThread"))
    run("gcore", "-o", "core", target.pid, capture_output=True)
    core = Path(f"core.{target.pid}")
    result = heap_snapshot(f"--core={core}")
    core.unlink()
    assert not result["partial"], result["notes"]
    assert result["resident"]["native_heap"] == approx(live["native_heap"], rel=0.02)


def test_heap_says_that_heaps_cannot_be_found(arenas, huge_pages):
    result = heap_snapshot(arenas("sid", **huge_pages))
    assert result["partial"]
    assert any("of malloc's heaps could not be read" in note for note in result["notes"])


def test_no_line_is_blamed_for_heaps_that_cannot_be_found(leaky, under, huge_pages, background):
    target = leaky("malloc", "rate=3e6", **under("sid", MALLOC_ARENA_MAX="1", **huge_pages))
    recording = background("attach", target.pid, "--memory", "-o", test_leaks.CAPTURE)
    wait_for_evidence(
        recording, test_leaks.CAPTURE, lambda seen: seen.seconds() >= 2 and len(seen.readings) > 8
    )
    verdict = finish(recording, test_leaks.CAPTURE)
    assert "Not seen: malloc's heaps" in verdict
    assert holders(verdict) == [], verdict
