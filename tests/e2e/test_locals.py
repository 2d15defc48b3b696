"""dump --locals."""

import ast
import json

from harness import dump, memspy, on_another_cpu, run


def variables(thread):
    return {
        each["function"].split(".")[-1]: each["locals"]
        for each in thread["frames"]
        if each["kind"] == "python"
    }


def wrong_values(target, result):
    (found,) = (each["hold"] for each in map(variables, result["threads"]) if "hold" in each)
    return [
        (found.get(name), text) for name, text in target.facts.items() if found.get(name) != text
    ]


def test_values_are_as_python_prints_them(python, start):
    target = start(python, "values.py")
    target.wait_asleep()
    result = dump(target, "--locals", "--native")
    found = variables(result["threads"][0])
    assert wrong_values(target, result) == []
    assert found["outer"].pop("inner").startswith("<function outer.<locals>.inner at 0x")
    assert found["outer"] == {
        "argument": "'first'",
        "shared": "'cell'",
        "rest": "(1,)",
        "more": "{'key': None}",
    }
    assert found["inner"] == {"own": "2", "shared": "'cell'"}
    assert found["generator"]["number"] == "2"
    assert (result["approximate"], result["pause_seconds"]) == (False, 0)


def test_arrays_tensors_and_frames_show_their_shapes(data_python, start):
    target = start(data_python, "arrays.py", "pandas", "torch")
    assert wrong_values(target, dump(target, "--locals")) == []


def test_arrays_of_numpy_1_live_and_in_a_core(system_python, start):
    target = start(system_python, "arrays.py", env={"OPENBLAS_NUM_THREADS": "1"})
    target.wait_asleep()
    assert wrong_values(target, dump(target, "--locals")) == []
    run("gcore", "-o", "core", target.pid, capture_output=True)
    result = memspy("dump", "--core", f"core.{target.pid}", "--json", "--locals")
    assert wrong_values(target, json.loads(result.stdout)) == []


def test_values_appear_only_when_asked_for(system_python, start):
    target = start(system_python, "values.py")
    target.wait_asleep()
    text = memspy("dump", target.pid, "--locals").stdout
    assert "    return inner(2)\n      argument = 'first'\n" in text
    assert "\x1b" not in text
    for options in [], ["--json"], ["--tasks", "--json"], ["--native"]:
        assert "ann'" not in memspy("dump", target.pid, *options).stdout


def test_values_are_of_one_moment(python, start):
    """A sleeper's variable leads to objects that another thread replaces all the time."""
    target = start(python, "values.py", "busy")
    for _ in range(20):
        result = dump(target, "--locals")
        assert not result["approximate"]
        ((size, [number], [text]),) = ast.literal_eval(
            variables(result["threads"][0])["sleep_with"]["box"]
        )
        assert (size, text) == (2, str(number))
    assert not target.is_traced()
    assert dump(target, "--locals", "--nonblocking")["approximate"]


def test_nonblocking_reads_a_stack_that_keeps_changing(python, start):
    target = start(python, "brief_calls.py", "deep")
    prefix = on_another_cpu(target)
    for _ in range(20):
        (thread,) = dump(target, "--locals", "--nonblocking", prefix=prefix)["threads"]
        assert (thread["error"], thread["frames"][0]["function"]) == (None, "<module>")
