"""--subprocesses: children of every kind, as they come and go."""

import os
import re
import signal
import socket
import urllib.request
from collections import Counter
from pathlib import Path

import interpreters
import pytest
from harness import (
    TARGETS,
    compile_library,
    complaint,
    dump,
    functions,
    memspy,
    names,
    parse_collapsed,
    preloading,
    run,
    stacks_in,
    status_of,
    wait_sampling,
    wait_some_ticks,
    wait_until,
)

BUSY = "import time\ndef busy():\n  while time.process_time() < .3: pass\nbusy()\n"


def by_process(stacks, function):
    found = Counter()
    for stack, count in stacks.items():
        if function in names(stack):
            found[int(stack[0].function.split()[1])] += count
    return found


def resting(capture):
    return set(by_process(stacks_in(capture, "-s"), "rest"))


def test_children_of_every_kind_are_followed(python, tree, background):
    target = tree(python)
    recording = background("attach", target.pid, "-s", "--mode", "wall", "-o", "a.mspy")
    wait_sampling(recording)
    kinds = ["fork", "spawn", "forkserver", "subprocess", "shells", "grandchild", "thread"]
    children = {target.ask(kind) for kind in kinds}
    wait_until(lambda: children <= resting("a.mspy"), "every child")
    recording.terminate()
    assert "Left out" not in recording.communicate()[1]
    assert recording.returncode == 0
    assert not [pid for pid in children if status_of(pid)["TracerPid"] != "0"]


def test_a_search_that_was_held_up_does_not_put_off_the_next(
    system_python, tree, background, tmp_path
):
    held_up = preloading(compile_library("slow_children.c", tmp_path / "libslow.so"))
    target = tree(system_python)
    recording = background("attach", target.pid, "-s", "-o", "a.mspy", env=held_up)
    wait_some_ticks(recording)
    children = target.ask("brief 2 0.5")
    recording.terminate()
    recording.communicate()
    assert set(by_process(stacks_in("a.mspy", "-s"), "brief_work")) == set(children)

    target.ask("rest")
    said = memspy("attach", target.pid, "-d", 2, "-o", "b.mspy", env=held_up).stderr
    assert "has a Python child" in said


def test_a_child_that_is_slow_to_leave_vfork(system_python, tree, background):
    os.mkfifo("gate")
    target = tree(system_python)
    recording = background("attach", target.pid, "-s", "--mode", "wall", "-o", "a.mspy")
    wait_sampling(recording)
    target.tell("slow_vfork")
    wait_until(lambda: "and 1 more" in memspy("report", "a.mspy", "-f", "text").stdout)
    Path("gate").write_text("")
    child = target.hear()
    wait_until(lambda: child in resting("a.mspy"), "the child's own program")


def test_another_version_in_a_child(system_python, tree, need):
    others = [each for each in interpreters.selected() if each.minor != system_python.minor]
    other = need(others, "a second Python")[-1]
    target = tree(system_python)
    target.ask(f"subprocess {other.path}")
    (child,) = dump(target, "-s")["children"]
    assert child["python_version"] == other.version


def test_workers_that_live_a_tenth_of_a_second(system_python, tree, background):
    target = tree(system_python)
    recording = background("attach", target.pid, "-sn", "-f", "collapsed")
    wait_sampling(recording)
    workers = target.ask("brief 12 0.1")
    recording.terminate()
    seen = by_process(parse_collapsed(recording.communicate()[0]), "brief_work")
    # A machine that is overloaded may starve memspy for a worker's whole life.
    assert len(seen) > len(workers) / 2
    assert set(seen) <= set(workers)


def test_each_of_many_workers_has_its_own_share(system_python, tree):
    target = tree(system_python)
    sleepers = {target.ask("rest") for _ in range(62)}
    spinners = {target.ask("spin") for _ in range(2)}
    memspy("attach", target.pid, "-s", "--mode", "wall", "-d", 1, "-o", "a.mspy")
    assert resting("a.mspy") == sleepers
    assert set(by_process(stacks_in("a.mspy", "-s", "--mode", "cpu"), "spin")) == spinners
    one = spinners.pop()
    assert {stack[0].function for stack in stacks_in("a.mspy", "-s", "--process", one)} == {
        f"process {one}"
    }
    assert "<module>" in {stack[0].function for stack in stacks_in("a.mspy")}
    text = memspy("report", "a.mspy", "-f", "text", "--rows", 65).stdout
    assert re.search(rf"Process {target.pid} and 64 more,(.*\n)*.*%.* process {one} \(", text)


def test_symbols_are_loaded_once_for_all_workers(system_python, tree, background):
    target = tree(system_python)
    children = {target.ask("rest") for _ in range(5)}
    recording = background("attach", target.pid, "-sn", "--mode", "wall", "-o", "a.mspy")
    wait_sampling(recording)
    wait_until(lambda: children <= resting("a.mspy"))
    maps = Path(f"/proc/{recording.pid}/maps").read_text()
    assert maps.count(os.path.realpath(system_python.path)) == 1


def test_top_shows_each_process(system_python, tree):
    target = tree(system_python)
    child = target.ask("spin")
    text = memspy("top", target.pid, "-s", "--batch", "-d", 0.3).stdout
    assert re.search(rf"PROCESS\n.* process {child} \((.*\n)*.*FUNCTION\n.* spin \(", text)


def test_dump_is_a_tree(system_python, tree):
    target = tree(system_python)
    grandchild, behind_shells = target.ask("grandchild"), target.ask("shells")
    middle = int(status_of(grandchild)["PPid"])

    def shape(process):
        return {child["pid"]: shape(child) for child in process["children"]}

    result = dump(target, "-s")
    assert shape(result) == {middle: {grandchild: {}}, behind_shells: {}}
    assert "with_a_child" in functions(result["children"][0]["threads"][0])
    assert "children" not in dump(target)
    text = memspy("dump", target.pid, "--subprocesses").stdout
    assert f"Process {grandchild}, under {middle}: " in text


def test_a_top_that_is_not_python(system_python, launch):
    script = TARGETS / "tree.py"
    command = ["sh", "-c", '"$@"; :', "-", system_python.path, "-B", script, "child"]
    shell = launch(*command, start_new_session=True)
    child = shell.hear()
    assert "--subprocesses" in complaint("dump", shell.pid)
    result = dump(shell, "-s")
    assert (result["python_version"], result["threads"]) == (None, [])
    assert [each["pid"] for each in result["children"]] == [child]
    sleep = launch("sleep", 100)
    assert "nor is any under it" in complaint("dump", "-s", sleep.pid)
    assert "nor is any under it" in complaint("dump", "-s", "--nonblocking", sleep.pid)
    assert "no running Python" in complaint("attach", "-s", sleep.pid, "-d", 0.1)


def test_run_through_a_shell(system_python):
    script = ["sh", "-c", '"$0" -c "$1"; "$0" -c "$1"; exit 3', system_python.path, BUSY]
    assert "--subprocesses" in complaint("run", "--", *script, status=3)
    result = memspy("run", "-s", "-f", "collapsed", "--", *script, status=3)
    assert len(by_process(parse_collapsed(result.stdout), "busy")) == 2


def test_a_child_that_cannot_be_read_is_named(system_python, tree, tmp_path):
    run("cc", "-rdynamic", "-o", "impostor", TARGETS / "impostor.c")
    (tmp_path / "future").write_text(f"#!/bin/sh\nexec {tmp_path}/impostor 0x031000f0 8\n")
    (tmp_path / "future").chmod(0o755)
    target = tree(system_python)
    target.ask(f"subprocess {tmp_path}/future")
    for command in (["dump"], ["attach", "-d", 0.2, "-f", "text"]):
        messages = memspy(*command, "-s", target.pid).stderr
        assert re.search(r"Left out 1 process .*Python 3.16.0 is not supported", messages)


APP = """
import time
def application(environ, start_response):
    end = time.process_time() + 0.05
    while time.process_time() < end:
        pass
    start_response("200 OK", [])
    return [b"done"]
"""
SERVERS = {
    "gunicorn": "/usr/bin/gunicorn --workers 2 --max-requests 3 --bind 127.0.0.1:{port} app",
    "uwsgi": "/usr/bin/uwsgi_python3 --master --processes 2 --max-requests 3 "
    "--min-worker-lifetime 0 --http-socket 127.0.0.1:{port} --module app",
}


@pytest.mark.parametrize("server", SERVERS)
def test_a_server_that_replaces_its_workers(background, need, tmp_path, server):
    need(Path(SERVERS[server].split()[0]).exists(), server)
    (tmp_path / "app.py").write_text(APP)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = SERVERS[server].format(port=port).split()
    recording = background(
        "run",
        "-s",
        "-o",
        "a.mspy",
        "--",
        *command,
        stdout=None,
        stderr=None,
        start_new_session=True,
    )
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def workers_seen():
        try:
            assert direct.open(f"http://127.0.0.1:{port}/", timeout=60).read() == b"done"
        except OSError:
            return False
        return len(by_process(stacks_in("a.mspy", "-s"), "application")) >= 4

    try:
        wait_until(workers_seen, "four workers")
    finally:
        os.killpg(recording.pid, signal.SIGKILL)
