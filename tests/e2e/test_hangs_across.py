"""Waits that lead to other processes, and the verdicts on pools, executors and event loops."""

import json
import re
import time
from pathlib import Path

import interpreters
import pytest
from harness import TARGETS, memspy, run, status_of, wait_until

# Each scene's verdict, and a part of its sentence.
HUNG = {
    "full_pipe": ("deadlock", "[head], which waits for a full pipe to be read by process"),
    "full_pipe_in_thread": ("deadlock", '"request"'),
    "full_socket": ("deadlock", "a full Unix socket"),
    "undrained_queue": ("deadlock", "drain the queue before the join"),
    "process_locks": ("deadlock", "a multiprocessing lock held by process"),
    "file_locks": ("deadlock", "b.lock held by process"),
    "dead_worker": ("lost result", "a worker has probably died"),
    "dead_sender": ("lost result", "no other living process can write"),
    "dead_holder": ("abandoned lock", "its holder has probably died"),
    "stopped_worker": ("stopped process", "is stopped by a signal"),
    "held_across_fork": ("abandoned lock", "at the fork"),
    "nested_futures": ("deadlock", "the queue of their own executor"),
    "own_loop": ("blocked loop", "only its own event loop can run"),
    "loop_and_worker": ("deadlock", "to be run by the event loop of"),
    "full_pipe_after_shell": ("deadlock", "[cat], which waits for a full pipe to be read by"),
    "both_pipes_full": ("deadlock", "[cat], which waits for a full pipe to be read by"),
    "unflushed_request": ("deadlock", "[cat], which waits for an empty pipe"),
    "full_pipe_and_heartbeat": ("deadlock", "read the output before waiting"),
    "full_pipe_with_alarm": ("deadlock", "an alarm may yet end the wait"),
    "joined_with_alarm": ("deadlock", "an alarm may yet end the wait"),
    "idle_workers": ("deadlock", "an empty pipe"),
    "dead_sibling": ("lost result", "writers are all idle; its child "),
    "dead_sibling_reaped": ("lost result", "one of its children has died"),
    "dead_consumer": ("lost result", "no other living process can read"),
    "dead_consumer_of_three": ("lost result", "readers are all idle; its child "),
    "dead_consumer_with_backlog": ("lost result", "no other living process can read"),
    "fork_with_heartbeat": ("abandoned lock", "at the fork"),
    "nested_futures_and_thread": ("deadlock", "another thread may yet cancel the future"),
    "nested_thread_pool": ("deadlock", "tasks in the queue of their own ThreadPool"),
}
# These verdicts are facts, and all others start with "probable".
CERTAIN = {
    "full_pipe",
    "full_socket",
    "file_locks",
    "stopped_worker",
    "nested_futures",
    "own_loop",
    "loop_and_worker",
    "full_pipe_after_shell",
    "both_pipes_full",
    "nested_thread_pool",
}
# Whether this one is depends on which threads are seen to refer to the pipe.
EITHER = {"undrained_queue"}
# The mark of the line to blame, where it is not the scene's name. A cycle among the threads of one
# process leaves its lines to their stacks.
MARKS = {
    "full_pipe_in_thread": "full_pipe",
    "full_pipe_with_alarm": "full_pipe",
    "dead_sibling_reaped": "dead_sibling",
    "dead_consumer_of_three": "dead_consumer",
    "dead_consumer_with_backlog": "dead_consumer",
    "nested_futures_and_thread": "nested_futures",
    "loop_and_worker": None,
    "joined_with_alarm": None,
}
HEALTHY = [
    "slow_reader",
    "busy_pool",
    "slow_input",
    "slow_callback",
    "idle_pools",
    "awaits_order",
    "full_queue",
    "living_holder",
    "acquired_after_fork",
    "queued_future",
    "released_in_block",
    "reader_on_stdin",
    "reader_in_for",
    "idle_until_interrupt",
    "cancelled_later",
    "begun_after_fork",
    "gate_of_thread",
    "gate_of_process",
    "slow_consumer",
    "consumer_thread",
    "busy_thread_pool",
    "thread_pool_callback",
]


def family(pid):
    children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    return [pid, *(each for child in children.split() for each in family(int(child)))]


def wait_at_rest(pid):
    def look():
        threads = [path for each in family(pid) for path in Path(f"/proc/{each}/task").iterdir()]
        statuses = [status_of(path.parent.parent.name, path.name) for path in threads]
        return [(each["State"][0], each["voluntary_ctxt_switches"]) for each in statuses]

    def at_rest():
        try:
            before = look()
            time.sleep(0.1)
            return all(state in "STZ" for state, _ in before) and before == look()
        except (FileNotFoundError, ProcessLookupError):
            return False

    wait_until(at_rest, "every process to sleep")


@pytest.fixture
def scenes(start):
    def scenes(python, *names, method="fork"):
        target = start(python, "hung_tree.py", method, *names, start_new_session=True)
        wait_at_rest(target.pid)
        return target

    return scenes


def dump(pid, *options):
    return json.loads(memspy("dump", pid, "--json", *options).stdout)


def verdicts_under(process):
    children = process.get("children", [])
    return process["verdicts"] + [each for child in children for each in verdicts_under(child)]


def verdicts_by_scene(target):
    children = {each["pid"]: each for each in dump(target.pid, "-s")["children"]}
    return {scene: verdicts_under(children[pid]) for scene, pid in target.facts.items()}


def marked_line(mark):
    lines = (TARGETS / "hung_tree.py").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"# {mark}"))


def check(scene, verdicts):
    kind, words = HUNG[scene]
    assert [each["kind"] for each in verdicts] == [kind], scene
    assert words in verdicts[0]["text"], scene
    assert verdicts[0]["inferred"] == (scene not in CERTAIN) or scene in EITHER, scene
    if mark := MARKS.get(scene, scene):
        assert f"hung_tree.py:{marked_line(mark)})" in verdicts[0]["text"], scene


def check_all(target):
    for scene, verdicts in verdicts_by_scene(target).items():
        if scene in HUNG:
            check(scene, verdicts)
        else:
            assert verdicts == [], scene


def test_hung_programs_get_a_verdict_and_healthy_ones_none(python, scenes):
    check_all(scenes(python, *HUNG, *HEALTHY))


@pytest.mark.plain
@pytest.mark.parametrize("method", ["spawn", "forkserver"])
@pytest.mark.pythons(test=lambda python: str(python) in ("system-3.11", "conda-3.14"))
def test_children_that_do_not_share_their_parents_memory(python, scenes, method):
    hung = ["undrained_queue", "process_locks", "dead_worker", "dead_holder", "stopped_worker"]
    check_all(scenes(python, *hung, "busy_pool", "living_holder", method=method))


def test_the_other_processes_are_found_without_being_asked_for(system_python, scenes):
    target = scenes(system_python, *HUNG, *HEALTHY)
    for scene, pid in target.facts.items():
        if scene in HUNG:
            check(scene, dump(pid)["verdicts"])
        else:
            assert dump(pid)["verdicts"] == [], scene


def test_peers_are_named(system_python, scenes):
    facts = scenes(system_python, "full_pipe", "full_socket", "file_locks", "living_holder").facts
    for scene in "full_pipe", "full_socket":
        parent, writer = family(facts[scene])
        result = dump(parent)
        (child,) = result["other_children"]
        assert [peer["pid"] for peer in result["threads"][0]["wait"]["peers"]] == [writer]
        assert (child["pid"], child["python"], child["command"][:7]) == (writer, False, "head -c")
        (descriptor,) = child["wait"]["descriptors"]
        assert descriptor["state"] == "full"
        assert [peer["pid"] for peer in descriptor["peers"]] == [parent]
        assert result["verdicts"][0]["processes"] == [parent, writer]
        assert not result["verdicts"][0]["inferred"]
    for scene, words in ("file_locks", "locked by"), ("living_holder", "held by"):
        parent, holder = family(facts[scene])
        assert f"{words} process {holder} " in dump(parent)["threads"][0]["wait"]["text"]

    text = memspy("dump", facts["full_pipe"]).stdout
    assert text.startswith("deadlock: process ")
    assert re.search(
        r"\nChild \d+ \(not Python, idle\): head -c 1000000 /dev/zero\n"
        r"  Waits in write on fd 1 \(pipe:\[\d+\], full, its other end in process \d+ ",
        text,
    )


def test_a_peer_on_standard_input_is_named(system_python, scenes):
    parent, cat = family(scenes(system_python, "both_pipes_full").facts["both_pipes_full"])
    (descriptor,) = dump(parent)["threads"][0]["wait"]["descriptors"]
    assert [(peer["pid"], peer["fd"]) for peer in descriptor["peers"]] == [(cat, 0)]


def test_the_dead_child_is_named(system_python, scenes):
    parent, *workers = family(scenes(system_python, "dead_sibling").facts["dead_sibling"])
    (dead,) = (pid for pid in workers if status_of(pid, pid)["State"].startswith("Z"))
    (verdict,) = dump(parent)["verdicts"]
    assert f"its child {dead} has died" in verdict["text"]
    assert verdict["processes"] == [parent]


def test_a_socket_in_another_network_namespace(root, system_python, start):
    arguments = ["hung_tree.py", "fork", "full_socket"]
    target = start(system_python, *arguments, prefix=["unshare", "-n"], start_new_session=True)
    wait_at_rest(target.pid)
    check_all(target)


def test_children_in_another_pid_namespace(root, system_python, start):
    prefix = ["unshare", "--pid", "--fork"]
    arguments = ["hung_tree.py", "fork", "full_pipe", "dead_worker"]
    target = start(system_python, *arguments, prefix=prefix, start_new_session=True)
    wait_at_rest(target.pid)
    kinds = [each["kind"] for each in verdicts_under(dump(target.pid, "-s"))]
    assert sorted(kinds) == ["deadlock", "lost result"]


def test_an_inference_is_not_worded_as_a_fact(system_python, scenes):
    text = memspy("dump", scenes(system_python, "process_locks").facts["process_locks"]).stdout
    assert text.startswith("probable deadlock: ")


def test_uvloop_waits_for_itself(need, scenes):
    path = need(interpreters.WITH_LOOPS[2].exists() and interpreters.WITH_LOOPS[2], "uvloop")
    target = scenes(interpreters.describe("conda", path), "own_uvloop")
    check("own_loop", dump(target.facts["own_uvloop"])["verdicts"])


def test_an_executor_in_a_core(system_python, scenes):
    pid = scenes(system_python, "nested_futures").facts["nested_futures"]
    run("gcore", pid, capture_output=True)
    result = json.loads(memspy("dump", "--core", f"core.{pid}", "--json").stdout)
    check("nested_futures", result["verdicts"])


def test_identical_workers_are_folded(system_python, scenes):
    pid = scenes(system_python, "idle_pools").facts["idle_pools"]
    text = memspy("dump", pid, "-s").stdout
    # One of the four reads the queue of tasks, and the others wait for its lock.
    assert len(re.findall(rf"\n3 processes \(\d+, \d+, \d+\), under {pid}: ", text)) == 1
    assert text.count(", in worker\n") == 2
    assert text.count(" frames from before the fork; --json has them]\n") == 3
    assert len(dump(pid, "-s")["children"]) == 5
    assert memspy("dump", pid, "-s", "--locals").stdout.count(", in worker\n") == 4
    assert "\nNot shown: 5 Python processes under it " in memspy("dump", pid).stdout
