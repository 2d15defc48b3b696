"""Naming uses the network only when asked, and never waits on it for long."""

import os
import shutil
import socket
import subprocess
import urllib.request

import pytest
from harness import (
    compile_library,
    dump,
    functions,
    memspy,
    parse_collapsed,
    record,
    run,
    share,
    wait_until,
)


@pytest.fixture
def target(system_python, start, tmp_path, need):
    """Parked in a stripped library, whose debug data is only in the folder `served`."""
    need(shutil.which("debuginfod"), "debuginfod")
    (tmp_path / "served").mkdir()
    whole = compile_library("hops.c", tmp_path / "served" / "lib.so", "-g")
    run("strip", "-o", tmp_path / "lib.so", whole)
    target = start(system_python, "through_c.py", tmp_path / "lib.so", "public_hop")
    target.wait_asleep()
    return target


@pytest.fixture
def silent():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        yield listener


def using(port, tmp_path):
    return {
        "PATH": os.environ["PATH"],
        "DEBUGINFOD_URLS": f"http://127.0.0.1:{port}",
        "DEBUGINFOD_CACHE_PATH": str(tmp_path / "cache"),
    }


def has_indexed(port):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"http://127.0.0.1:{port}/metrics") as answer:
            return b"found_debuginfo_total" in answer.read()
    except OSError:
        return False


def test_real_server(target, launch, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = ["debuginfod", "-p", port, "-d", tmp_path / "index", "-F", tmp_path / "served"]
    launch(
        *server, env={"PATH": os.environ["PATH"], "HOME": str(tmp_path)}, stderr=subprocess.DEVNULL
    )
    wait_until(lambda: has_indexed(port), "debuginfod")

    env = using(port, tmp_path)
    assert "inlined_inner" not in functions(dump(target, "-n", env=env)["threads"][0])
    result = memspy("dump", target.pid, "-n", "--debuginfod", env=env)
    assert "inlined_inner" in result.stdout
    assert "Asking debuginfod for lib.so" in result.stderr


def test_not_asked_without_the_option(target, silent, tmp_path):
    env = using(silent.getsockname()[1], tmp_path)
    assert "public_hop" in functions(dump(target, "-n", env=env)["threads"][0])
    assert share(record(target, "-n", "--mode", "wall", env=env), "public_hop") == 100
    with pytest.raises(BlockingIOError):
        silent.accept()


def accepted(listener):
    try:
        return listener.accept()[0]
    except BlockingIOError:
        return None


def test_silent_server_meets_the_deadline(target, silent, background, tmp_path):
    env = using(silent.getsockname()[1], tmp_path)
    lookup = background(
        "dump", target.pid, "-n", "--debuginfod", "--debuginfod-timeout", 2, env=env
    )
    with wait_until(lambda: accepted(silent)):
        assert not target.is_traced()
        text, messages = lookup.communicate()
    assert lookup.returncode == 0
    assert "public_hop" in text
    assert messages.count("Asking debuginfod") == 1
    assert "ran out of time" in messages


def test_ctrl_c_ends_a_lookup_and_keeps_the_profile(target, silent, background, tmp_path):
    env = using(silent.getsockname()[1], tmp_path)
    options = [
        "-n",
        "--mode",
        "wall",
        "-f",
        "collapsed",
        "--debuginfod",
        "--debuginfod-timeout",
        "1h",
    ]
    recording = background("attach", target.pid, *options, env=env)
    with wait_until(lambda: accepted(silent)):
        recording.terminate()
        assert parse_collapsed(recording.communicate()[0])


def test_no_server_named(target):
    assert (
        "DEBUGINFOD_URLS"
        in memspy("dump", target.pid, "-n", "--debuginfod", env={}, status=1).stderr
    )
