"""--tasks, for dump and for recordings."""

import json
from collections import Counter

import interpreters
import pytest
from harness import GAP, TARGETS, dump, functions, memspy, names, parse_collapsed, record

AWAITERS = {
    "leaf": ["direct-1", "direct-2"],
    "gathered": ["gatherer"],
    "shielded": ["gatherer"],
    "waited": ["waiter"],
    "timed": ["timer"],
    "member": ["group"],
}
WITH_LOOPS = pytest.mark.parametrize("with_loops", interpreters.with_loops(), ids=str)


def places(task):
    return [[each["function"], each["file"], each["line"]] for each in task["frames"]]


def short(task):
    return [name.split(".")[-1] for name in functions(task)]


def check_variety(target):
    target.wait_asleep()
    result = dump(target, "--tasks", "--locals")
    tasks = {each["name"]: each for each in result["tasks"]}
    assert sorted(each["name"] for each in result["tasks"]) == sorted(target.facts)
    # Python's own attributes end at a wrapper, and do not go into a running coroutine.
    longer = {
        "main": ["variety", "call_block", "block", "listen"],
        "wrapper": ["await_it", "fetch", "sleep"],
        "generating": ["await_it", "__await__", "fetch", "sleep"],
        "iterator": ["iterate", "rows", "fetch", "sleep"],
    }
    assert {name: short(tasks[name]) for name in longer} == longer
    for name in tasks.keys() - {*longer, "reader"}:
        assert places(tasks[name]) == target.facts[name], name
    assert short(tasks["reader"])[:2] == ["await_it", "sock_recv"]
    assert {
        name: task["state"] for name, task in tasks.items() if task["state"] != "suspended"
    } == {
        "main": "running",
        "new": "new",
    }
    assert tasks["main"]["tid"] == target.pid
    awaiters = {name: [each["name"] for each in task["awaited_by"]] for name, task in tasks.items()}
    assert {name: each for name, each in awaiters.items() if each} == {
        name: each for name, each in AWAITERS.items() if each[0] in tasks
    }
    assert tasks["leaf"]["frames"][0]["locals"] == {"row": "'row 7'"}
    assert result["notes"] == []


@pytest.mark.parametrize("kind", ["c", "python"])
def test_tasks_are_as_asyncio_has_them(python, start, kind):
    check_variety(start(python, "tasks.py", "variety", kind))


@WITH_LOOPS
def test_uvloop(with_loops, start):
    check_variety(start(with_loops, "tasks.py", "variety", "uvloop"))


@pytest.mark.parametrize("kind", ["c", "python"])
def test_unusual_tasks(python, start, kind):
    result = dump(start(python, "tasks.py", "oddities", kind), "--tasks")
    tasks = {each["name"]: each for each in result["tasks"]}
    assert short(tasks["traced"]) == ["fetch", "sleep"]
    assert places(tasks["hidden"]) == [["__main__.Traced", "<opaque coroutine>", None]]
    assert [each["name"] for each in tasks["collected"]["awaited_by"]] == ["collector"]
    assert len(tasks["popular"]["awaited_by"]) == 200
    assert (tasks["woken"]["state"], tasks["left"]["state"]) == ("ready", "abandoned")


@WITH_LOOPS
def test_a_bare_import_of_greenlet_gets_no_warning(with_loops, launch):
    code = "import common, greenlet; common.say(); common.listen()"
    target = launch(with_loops.path, "-Bc", code, cwd=TARGETS)
    target.hear()
    assert dump(target, "--tasks")["notes"] == []


def test_an_await_under_a_lock_of_threads(python, start):
    target = start(python, "tasks.py", "blocked")
    target.wait_asleep()
    result, main = dump(target, "--tasks"), f'"MainThread" ({target.pid})'
    assert [each["text"] for each in result["verdicts"]] == [
        f'{main} waits for a lock held by the task "first" in the loop of {main} (inferred)'
    ]
    assert result["threads"][0]["wait"]["owner_task"] == "first"


def test_text(system_python, start):
    target = start(system_python, "tasks.py", "variety")
    text = memspy("dump", target.pid, "--tasks").stdout
    assert f'\nTask "main" (running on thread {target.pid}), most recent call last:\n' in text
    assert '    return await future\n  Awaited by "direct-1", "direct-2"\n' in text
    assert "Task " not in memspy("dump", target.pid).stdout
    assert "tasks" not in dump(target)
    other = start(system_python, "values.py")
    assert memspy("dump", other.pid, "--tasks").stdout.endswith("greenlet was found.\n")


def test_ten_thousand_beside_a_busy_loop(python, start):
    target = start(python, "tasks.py", "busy")
    result = dump(target, "--tasks")
    assert (result["approximate"], result["notes"]) == (False, [])
    stacks = Counter(tuple(short(each)) for each in result["tasks"] if each["name"][:4] == "job-")
    assert stacks == {("await_it", "fetch", "sleep"): 10000}
    assert [each["error"] for each in result["tasks"] if each["error"]] == []
    assert not target.is_traced()


def test_more_tasks_than_the_first_read_keeps_pages_for(system_python, start):
    target = start(system_python, "tasks.py", "throng")
    text = memspy("dump", target.pid, "--tasks").stdout
    assert '\n60000 tasks: "job-0" to "job-59999" (suspended), most recent call last:\n' in text
    assert "approximate" not in text
    assert "could not be read" not in text


@pytest.mark.parametrize("options", [[], ["--locals", "-s"]], ids=str)
def test_json_is_indented_throughout(system_python, start, options):
    target = start(system_python, "tasks.py", "variety")
    target.wait_asleep()
    text = memspy("dump", target.pid, "--tasks", "--json", *options).stdout
    assert text == json.dumps(json.loads(text), indent=2) + "\n"


def test_ten_thousand_are_folded_and_not_woken(system_python, start):
    target = start(system_python, "tasks.py", "idle")
    target.wait_asleep()
    before = target.each_status("voluntary_ctxt_switches")
    text = memspy("dump", target.pid, "--tasks").stdout
    assert '\n10000 tasks: "job-0" to "job-9999" (suspended), most recent call last:\n' in text
    assert len(text.splitlines()) < 50
    assert target.each_status("voluntary_ctxt_switches") == before


def test_a_recording_shows_where_tasks_wait(python, start):
    target = start(python, "tasks.py", "shares")
    before = target.ask()
    memspy("attach", target.pid, "--tasks", "--mode", "wall", "-r", 500, "-d", 1, "-o", "t.mspy")
    spent = {name: seconds - before[name] for name, seconds in target.ask().items()}
    stacks = parse_collapsed(memspy("report", "t.mspy", "-f", "collapsed", "-t").stdout)
    counts = Counter()
    for stack, count in stacks.items():
        if stack[0].function.startswith("task "):
            counts[tuple(names(stack)[:3])] += count
    steps = {step: sum(n for key, n in counts.items() if key[-1] == step) for step in spent}
    assert steps["long"] / sum(steps.values()) == pytest.approx(
        spent["long"] / sum(spent.values()), abs=0.1
    )
    idle = sum(n for key, n in counts.items() if key[0] == "task idle")
    assert sum(steps.values()) == pytest.approx(5 * idle, rel=0.1)
    events = json.loads(memspy("report", "t.mspy", "-f", "chrome", "-o", "-").stdout)["traceEvents"]
    tracks = {each["tid"] for each in events if each["name"].startswith("alternate")}
    assert len(tracks - {target.pid}) == 5


@WITH_LOOPS
def test_parked_greenlets(with_loops, start):
    target = start(with_loops, "greenlets.py")
    target.wait_asleep()
    result = dump(target, "--tasks", "--locals")
    assert {(each["kind"], each["error"]) for each in result["tasks"]} == {("greenlet", None)}
    tasks = {each["name"]: each for each in result["tasks"]}
    assert {name: places(tasks[name]) for name in target.facts} == target.facts
    assert tasks["job"]["frames"][0]["locals"] == {"table": "'orders'"}
    assert "query" in short(tasks["patched"])
    assert sum("query" in short(each) for each in result["tasks"]) == 203
    assert sum(short(each).count("deep_in_c") for each in result["tasks"]) == 6
    assert '\n201 greenlets: "Greenlet" × 200, "plain" (parked)' in (
        memspy("dump", target.pid, "--tasks").stdout
    )
    stacks = record(target, "--tasks", rate=100)
    assert any(names(stack)[0] == "through_c" for stack in stacks)


@WITH_LOOPS
def test_native_frames_inside_a_greenlet(with_loops, start):
    target = start(with_loops, "greenlets.py", "busy")
    stacks = record(target, "--native", samples=500)
    working = {stack: n for stack, n in stacks.items() if "crunch" in names(stack)}
    assert sum(working.values()) > 250
    for stack in working:
        assert "greenlet" in (stack[0].place + stack[0].function).lower(), stack
        assert GAP not in names(stack)
        between = names(stack)[names(stack).index("work") : names(stack).index("crunch")]
        assert any("sort" in each for each in between) or with_loops.origin == "system", stack
        assert names(stack).count("deep_in_c") in (1, 4)
        assert not {"<module>", "run_callbacks"} & set(names(stack))
