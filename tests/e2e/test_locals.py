"""dump --locals."""

import ast

from harness import dump, memspy


def variables(thread):
    return {
        each["function"].split(".")[-1]: each["locals"]
        for each in thread["frames"]
        if each["kind"] == "python"
    }


def test_values_are_as_python_prints_them(python, start):
    target = start(python, "values.py")
    target.wait_asleep()
    result = dump(target, "--locals", "--native")
    found = variables(result["threads"][0])
    wrong = {name: (found["hold"].get(name), text) for name, text in target.facts.items()}
    assert [pair for pair in wrong.values() if pair[0] != pair[1]] == []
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
