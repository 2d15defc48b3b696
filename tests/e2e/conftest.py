import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import interpreters
import pytest
from captures import sample_story
from harness import MEMSPY, TARGETS, TOOLS, Target, compile_library, compile_program, memspy, run
from terminal import Terminal

# With this set, a test that lacks a program fails instead of being skipped.
COMPLETE = bool(os.environ.get("MEMSPY_REQUIRE_ALL"))
# The sanitizers are slow, so they get one interpreter for each way of keeping frames.
SANITIZED_PYTHONS = {"system", "conda-3.10", "conda-3.14t"}
# A test that uses none of these needs no live target, browser, Go or build, and so is quick.
SLOW_FIXTURES = {"launch", "background", "python", "system_python", "chromium", "pprof", "source"}


def forget_inherited_signals():
    """nohup and a shell's `&` ignore signals, which would pass to every program of the tests."""
    for number in signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


def pytest_configure(config):
    forget_inherited_signals()
    config.addinivalue_line("markers", "plain: CI runs it without the sanitizers")
    config.addinivalue_line("markers", "quick: `scripts/test --quick` runs it, despite its target")
    config.addinivalue_line("markers", "pythons(test): only the interpreters that pass the test")
    if COMPLETE and interpreters.missing():
        raise pytest.UsageError(f"missing Python {', '.join(interpreters.missing())}")
    if COMPLETE and not all(path.exists() for path in interpreters.WITH_LOOPS):
        raise pytest.UsageError("missing the Pythons that have gevent and uvloop")
    if COMPLETE and not interpreters.WITH_SHARED_LIBRARY.exists():
        raise pytest.UsageError("missing the Python that has a shared libpython")


def pytest_generate_tests(metafunc):
    if "python" in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("pythons")
        chosen = [
            each for each in interpreters.selected() if not marker or marker.kwargs["test"](each)
        ]
        metafunc.parametrize("python", chosen, ids=str)


def part_of(item):
    values = item.callspec.params.values() if hasattr(item, "callspec") else []
    pythons = [each for each in values if isinstance(each, interpreters.Interpreter)]
    is_sanitized = all({each.origin, str(each)} & SANITIZED_PYTHONS for each in pythons)
    return "sanitized" if is_sanitized and not item.get_closest_marker("plain") else "plain"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES.isdisjoint(item.fixturenames):
            item.add_marker("quick")
    if part := os.environ.get("MEMSPY_PART"):
        items[:] = [item for item in items if part_of(item) == part]
    # These files take longest, and would otherwise keep one worker busy after the rest are done.
    items.sort(key=lambda item: item.path.name not in ("test_leaks.py", "test_pairing.py"))


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"Tested on: {', '.join(map(str, interpreters.selected()))}")
    if interpreters.missing():
        terminalreporter.write_line(
            f"Not tested, as they are not installed: Python {', '.join(interpreters.missing())}. "
            "`scripts/setup --all` adds them."
        )


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    """memspy writes to the current folder unless it is told otherwise."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def need():
    """Skips a test that lacks something that `scripts/setup --all` would have installed."""

    def check(present, what):
        if not present:
            (pytest.fail if COMPLETE else pytest.skip)(f"needs {what}")
        return present

    return check


@pytest.fixture(scope="session")
def system_python():
    return interpreters.describe("system", interpreters.SYSTEM)


@pytest.fixture(scope="session")
def data_python(need):
    path = TOOLS / "data" / "bin" / "python"
    need(path.exists(), "the Python that has pandas, Arrow, polars, torch and SQLAlchemy")
    return interpreters.describe("conda", path)


@pytest.fixture
def launch():
    """Starts any command as a target, and ends it after the test."""
    targets = []

    def launch(*command, **options):
        targets.append(Target(command, **options))
        return targets[-1]

    yield launch
    for target in targets:
        target.end()


@pytest.fixture
def start(launch):
    """Starts a script from tests/targets, and waits for its first line."""

    def start(python, script, *arguments, flags=(), env=None, prefix=(), **options):
        environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1", **(env or {})}
        command = [*prefix, python.path, *flags, TARGETS / script, *arguments]
        target = launch(*command, env=environment, **options)
        target.facts = target.hear()
        return target

    return start


@pytest.fixture
def tree(start):
    """Starts a target that makes children when it is asked."""
    return lambda python: start(python, "tree.py", start_new_session=True)


@pytest.fixture
def background():
    """Starts memspy without waiting for it."""
    processes = []

    def background(*arguments, prefix=(), **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
        processes.append(subprocess.Popen([*map(str, [*prefix, MEMSPY, *arguments])], **options))
        return processes[-1]

    yield background
    for process in processes:
        with process:
            process.kill()


@pytest.fixture(scope="session")
def hops(tmp_path_factory):
    return compile_library(
        "hops.c", tmp_path_factory.mktemp("hops") / "libhops.so", "-g", "-pthread"
    )


@pytest.fixture(scope="session")
def confine(tmp_path_factory):
    return compile_program("confine.c", tmp_path_factory.mktemp("confine") / "confine")


@pytest.fixture(scope="session")
def witness_library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("witness")
    # With frame pointers, unwinding a sleeper tempts memspy to stop it.
    return compile_library("witness.c", folder / "libwitness.so", "-fno-omit-frame-pointer")


@pytest.fixture
def witness(system_python, start, witness_library):
    def witness(*scenes, python=system_python):
        return start(python, "witness.py", witness_library, *scenes)

    return witness


@pytest.fixture(scope="session")
def stuck_library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stuck")
    return compile_library("stuck.c", folder / "libstuck.so", "-g", "-pthread")


@pytest.fixture
def hang(start, stuck_library):
    def hang(python, *scene, **options):
        target = start(python, "hung.py", stuck_library, *scene, **options)
        target.wait_asleep()
        return target

    return hang


@pytest.fixture(scope="session")
def blocks(tmp_path_factory):
    path = tmp_path_factory.mktemp("blocks") / "libblocks.so"
    return compile_library("blocks.cpp", path, "-g", compiler="c++")


@pytest.fixture
def leaky(start, system_python, blocks):
    def leaky(*settings, python=system_python, **options):
        return start(python, "leaky.py", blocks, *settings, **options)

    return leaky


@pytest.fixture
def busy(system_python, start):
    return start(system_python, "shares.py")


@pytest.fixture
def watch(background):
    """Starts a daemon in the foreground, and returns once it samples."""

    def watch(target, *options, **more):
        arguments = ["attach", target.pid, "--daemon", "--foreground", "--dir", "ring"]
        # Whether the usual limit lowers the rate would depend on the machine.
        daemon = background(*arguments, "--max-overhead", 100, *options, **more)
        assert "is watching" in daemon.stderr.readline()
        return daemon

    return watch


@pytest.fixture
def pprof(need, tmp_path):
    go = need(shutil.which("go", path=TOOLS / "web" / "bin"), "Go")
    offline = {**os.environ, "GOPROXY": "off", "GOTOOLCHAIN": "local", "CGO_ENABLED": "0"}
    offline["PPROF_TMPDIR"] = str(tmp_path)

    def pprof(*arguments):
        result = run(go, "tool", "pprof", *arguments, capture_output=True, text=True, env=offline)
        assert "error" not in result.stderr.lower()
        return result.stdout

    return pprof


@pytest.fixture
def terminal(tmp_path):
    terminal = Terminal(tmp_path / "tmux")
    yield terminal
    terminal.tmux("kill-server")


@pytest.fixture
def root():
    if os.geteuid() != 0:
        pytest.skip("needs root")


@pytest.fixture
def limit(root):
    """Puts a target under a memory limit, in a cgroup below the test's own."""
    rows = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    own = next(path for _, controllers, path in rows if controllers in ("memory", ""))
    is_v1 = any(controllers == "memory" for _, controllers, _ in rows)
    group = Path(f"/sys/fs/cgroup{'/memory' * is_v1}{own}", f"memspy-test-{os.getpid()}")
    files = ("limit_in_bytes", "swappiness") if is_v1 else ("max", "swap.max")
    targets = []
    try:
        group.mkdir()
    except OSError:
        pytest.skip("needs a writable cgroup")

    def limit(target, size):
        if not (group / f"memory.{files[0]}").exists():
            pytest.skip("needs the memory controller")
        (group / f"memory.{files[0]}").write_text(str(size))
        (group / f"memory.{files[1]}").write_text("0")
        (group / "cgroup.procs").write_text(str(target.pid))
        targets.append(target)

    yield limit
    for target in targets:
        target.end()
    group.rmdir()


@pytest.fixture
def public_folder():
    """One that other users can enter, with a copy of the targets."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(TARGETS, folder, dirs_exist_ok=True)
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.fixture(scope="session")
def story(tmp_path_factory):
    return sample_story(tmp_path_factory.mktemp("story") / "story.mspy")


@pytest.fixture(scope="module")
def chromium(need):
    # Selenium takes seconds to import under emulation.
    from browser import start_chromium

    need(shutil.which("chromium") and shutil.which("chromedriver"), "Chromium and its driver")
    driver = start_chromium()
    yield driver
    driver.quit()


@pytest.fixture
def open_page(chromium):
    """Opens a file in the browser, and afterwards checks that its console stayed empty."""
    from browser import Page

    chromium.get_log("browser")
    yield lambda path: Page(chromium, path)
    assert chromium.get_log("browser") == []


@pytest.fixture
def open_report(open_page):
    def open_report(capture, *options):
        memspy("report", capture, *options, "-o", "page.html")
        return open_page(Path("page.html")).wait_ready()

    return open_report
