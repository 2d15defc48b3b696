"""Python frames sit under the native frame that runs them, in every sample."""

import pytest
from harness import (
    GAP,
    OUTERMOST,
    dump,
    functions,
    in_order,
    names,
    record,
    stripped_copy,
    thread_named,
)

EVALUATOR = "_PyEval_EvalFrameDefault"
SAMPLES = 10_000


def landmarks(stack, wanted):
    """The frames that the target listed, without the trace function on top."""
    found = [name for name in names(stack) if name in (*wanted, "on_event")]
    return found[:-1] if found[-1:] == ["on_event"] else found


def is_in_order(stack, wanted):
    found = landmarks(stack, wanted)
    return bool(found) and found == wanted[: len(found)]


def has_one_activation_each(stack):
    """Every call in the loop comes from C. Only the newest activation may lack its frame."""
    marks = "".join(
        "E" if frame.function == EVALUATOR else "P"
        for frame in stack
        if frame.function == EVALUATOR or (frame.place or "").endswith(".py")
    )
    return marks.removesuffix("E") == "EP" * marks.count("P")


def record_loop(python, start, hops, *arguments):
    target = start(python, "call_loop.py", hops, *arguments)
    stacks = record(target, "--native-all", samples=SAMPLES, rate=6000)
    in_loop = {stack: count for stack, count in stacks.items() if "say" not in names(stack)}
    assert [stack for stack in in_loop if not is_in_order(stack, target.facts)] == []
    assert any(landmarks(stack, target.facts) == target.facts for stack in in_loop)
    assert [stack for stack in in_loop if GAP in names(stack)] == []
    return in_loop


@pytest.mark.parametrize("hook", [(), ("profile",)], ids=["plain", "setprofile"])
def test_no_sample_is_out_of_order(python, start, hops, hook):
    stacks = record_loop(python, start, hops, *hook)
    # Without a symbol table the evaluator's cold part has no name to check by.
    if python.origin != "system":
        assert [stack for stack in stacks if not has_one_activation_each(stack)] == []


@pytest.mark.pythons(test=lambda python: python.origin in ("system", "conda"))
def test_order_with_no_symbols_under_settrace(python, start, hops, tmp_path):
    record_loop(stripped_copy(python, tmp_path), start, hops, "trace")


def test_frames_beyond_a_gap_are_shown(python, start, hops):
    target = start(python, "through_c.py", hops, "hop_without_tables")
    target.wait_asleep()
    (thread,) = dump(target, "--native")["threads"]
    found = functions(thread)
    assert functions(thread, "python") == ["<module>", "outer", "caller", "called_back", "listen"]
    at = found.index(GAP)
    assert found[at - 1 : at + 2] == ["caller", GAP, "hop_without_tables"]
    assert found.count(GAP) == 1
    assert in_order(["hop_without_tables", "called_back"], found)
    # From 3.10 an anchor lets the unwind go on.
    assert (OUTERMOST in found) == (python.minor >= 10)


def test_signal_handler(python, start, hops):
    target = start(python, "through_c.py", hops, "hop_through_signal")
    target.wait_asleep()
    found = functions(dump(target, "--native")["threads"][0])
    assert in_order(
        ["caller", "hop_through_signal", "raise", "signal_handler", "called_back"], found
    )
    assert GAP not in found


def test_throw_keeps_its_callers_in_place(python, start):
    target = start(python, "parked.py")
    target.wait_asleep()
    found = functions(thread_named(dump(target, "--native-all"), "throw"))
    found = [each for each in found if each in (EVALUATOR, "thrown_into", "delegating", "catching")]
    at = found.index("catching")
    # 3.8 does not link the generators that delegate, and 3.9 links one but loses its callers.
    callers = {8: ["thrown_into"], 9: ["delegating"]}.get(
        python.minor, ["thrown_into", "delegating", "delegating"]
    )
    nearest = found[at - len(callers) - 1 : at]
    assert sorted(nearest) == sorted([*callers, EVALUATOR])
    assert nearest[0] == "thrown_into" or python.minor == 9
    assert found[at + 1 :].count(EVALUATOR) == (python.minor <= 10)
