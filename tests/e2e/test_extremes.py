"""Very many threads, very deep stacks, and programs that never stop making code."""

import os
import resource
from pathlib import Path

import pytest
from harness import (
    GAP,
    dump,
    functions,
    names,
    parse_collapsed,
    record,
    status_of,
    thread_named,
    wait_sampling,
)

DEPTH_LIMIT = 100_000


def few_files():
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))


@pytest.mark.pythons(test=lambda python: python.origin == "system" or python.minor in (9, 15))
def test_five_thousand_threads(python, start):
    target = start(python, "extremes.py", "threads", 5000)
    target.wait_asleep()
    threads = dump(target, "--native", preexec_fn=few_files)["threads"][1:]
    assert {each["name"] for each in threads} == {f"worker-{number}" for number in range(5000)}
    assert {functions(each, "python")[-1] for each in threads} == {"parked"}
    assert not any(GAP in functions(each) for each in threads)


def test_twenty_thousand_frames(python, start):
    target = start(python, "extremes.py", "depth", 20_000)
    target.wait_asleep()
    found = functions(thread_named(dump(target, "--native"), "deep"))
    assert found.count("descend") == 20_000
    assert "start_thread" in found
    assert not {GAP, "[truncated]"} & set(found)
    assert (
        max(names(stack).count("descend") for stack in record(target, "--mode", "wall")) == 20_000
    )


@pytest.mark.pythons(test=lambda python: python.minor in (10, 11, 14))
def test_deeper_than_the_limit_is_marked(python, start):
    target = start(python, "extremes.py", "depth", DEPTH_LIMIT + 500)
    target.wait_asleep()
    for options in ((), ("--native",)):
        thread = thread_named(dump(target, *options), "deep")
        assert functions(thread)[0] == "[truncated]"
        assert functions(thread, "python") == ["descend"] * (DEPTH_LIMIT - 1) + ["parked"]


def footprint(pid):
    return {
        "descriptors": len(os.listdir(f"/proc/{pid}/fd")),
        "mappings": len(Path(f"/proc/{pid}/maps").read_text().splitlines()),
        "kilobytes": int(status_of(pid)["RssAnon"].split()[0]),
    }


def test_memspy_stays_bounded(system_python, start, background, hops, tmp_path):
    rounds = int(os.environ.get("MEMSPY_ROUNDS", "800"))
    target = start(system_python, "ever_new.py", hops, tmp_path)
    # Quarantined memory would pass for growth.
    env = {**os.environ, "ASAN_OPTIONS": "quarantine_size_mb=0"}
    recording = background("attach", target.pid, "-nt", "-r", 1000, "-f", "collapsed", env=env)
    wait_sampling(recording)
    target.ask("400")
    early = footprint(recording.pid)
    target.ask(str(rounds))
    late = footprint(recording.pid)
    recording.terminate()
    stacks = parse_collapsed(recording.communicate()[0])
    print(f"{early} and, {rounds} rounds later, {late}")

    assert late["descriptors"] < 200
    assert late["mappings"] < early["mappings"] + 100
    # The profile itself grows, by a few new frames each round, until it reaches its limit.
    assert late["kilobytes"] < early["kilobytes"] + min(20_000 + 4 * rounds, 150_000)
    made = [stack for stack in stacks if stack[-1].function.startswith("made_")]
    assert len(made) > 50
    for stack in made:
        libraries = {
            frame.place
            for frame in stack
            if frame.place and frame.place.endswith(".so") and frame.place[3].isdigit()
        }
        assert libraries <= {f"lib{stack[-1].function.removeprefix('made_')}.so"}
