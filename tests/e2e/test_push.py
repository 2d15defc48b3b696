"""--push, against a stand-in for Pyroscope."""

import base64
import itertools
import os
import socket
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from daemons import metrics, status, wait_for_samples
from harness import complaint, memspy, run, stacks_in, wait_until
from leaks import wait_for_evidence
from pyroscope import Pyroscope, failure, read_pprof

OUTAGE = "unavailable: service is unavailable"


@pytest.fixture
def pyroscope():
    servers = []

    def pyroscope(certificate=None):
        servers.append(Pyroscope(certificate))
        return servers[-1]

    yield pyroscope
    for server in servers:
        server.close()
        assert server.faults == []


@pytest.fixture
def push(watch):
    def push(target, url, *options, env=(), **more):
        direct = {**os.environ, "no_proxy": "*", **dict(env)}
        return watch(target, "--push", url, "--push-interval", 1, *options, env=direct, **more)

    return push


def wait_for_uploads(server, count):
    wait_until(lambda: len(server.taken()) >= count, f"{count} uploads")
    return server.taken()


def wait_for_backlog(target):
    """Until every profile so far has been sent or dropped."""

    def is_empty():
        counts = status(target)["push"]
        return counts["sent"] and not counts["queued"]

    wait_until(is_empty, "an empty queue")


def push_error(target):
    (error,) = wait_until(lambda: status(target)["errors"], "a failure")
    return error


def test_profiles_arrive_without_gaps(busy, pyroscope, push):
    server = pyroscope()
    labels = {"env": "prod", "pod.name": "wéb 1&a=b"}
    options = [f"--label={name}={value}" for name, value in labels.items()]
    daemon = push(busy, server.url + "/", "-r", 1000, "--tenant", "team-a", *options)
    wait_for_uploads(server, 3)
    assert status(busy)["push"]["service"] == "shares"
    memspy("stop", busy.pid)
    assert daemon.wait() == 0
    uploads = server.taken()
    assert all(a.end == b.start for a, b in itertools.pairwise(uploads))
    counts = Counter()
    for each in uploads:
        assert (each.path, each.service, each.labels) == ("/ingest", "shares", labels)
        assert (each.headers["X-Scope-OrgID"], each.headers["Authorization"]) == ("team-a", None)
        assert (each.profile.types, each.profile.label_names) == (["samples", "cpu"], set())
        assert not any(str(busy.pid) in text for text in each.profile.strings)
        counts += each.profile.leaves["cpu"]
    memspy("report", "ring", "-o", "whole.pb.gz")
    assert counts == read_pprof(Path("whole.pb.gz").read_bytes()).leaves["cpu"]


def test_memory_is_pushed_too(leaky, pyroscope, push):
    server = pyroscope()
    target = leaky("malloc")
    daemon = push(target, server.url + "/prefix/ingest", "--memory", "--service", "shop/api", "-t")

    def of_memory():
        return [each for each in server.taken() if "inuse_space" in each.profile.types]

    wait_for_evidence(daemon, "ring", lambda seen: seen.is_enough(2))
    earlier = len(of_memory())
    wait_until(lambda: len(of_memory()) > earlier, "the next upload")
    uploads = of_memory()
    assert (uploads[0].path, uploads[0].service) == ("/prefix/ingest", "shop/api")
    assert all(each.start == int(each.profile.date) for each in uploads)
    assert uploads[-1].profile.label_names == {"thread_name"}
    assert uploads[-1].profile.leaves["inuse_space"].most_common(1)[0][0] == "leak"
    memspy("stop", target.pid)
    allocated = sum(each.profile.leaves["alloc_space"].total() for each in uploads)
    # Estimates of what is held can fall again, and are the only part of the total that can.
    held = max(each.profile.leaves["inuse_space"].total() for each in uploads)
    whole = stacks_in("ring", "--view", "allocated").total()
    assert 0 < allocated <= whole + held, "each byte is counted once"


def test_credentials(busy, pyroscope, push):
    server = pyroscope()
    daemon = push(busy, server.url, env={"MEMSPY_PUSH_AUTH": "123:pass:word"})
    basic = base64.b64encode(b"123:pass:word").decode()
    assert wait_for_uploads(server, 1)[0].headers["Authorization"] == f"Basic {basic}"
    memspy("stop", busy.pid)
    assert "pass" not in daemon.stderr.read()


def test_a_rotated_token_is_read_and_nothing_is_lost(busy, pyroscope, push):
    server = pyroscope()
    server.answer = lambda request: (
        (200 if request.headers["Authorization"] == "Bearer new" else 401),
        {},
        b"\x1b[2Jwho?\nmore",
    )
    Path("auth").write_text("old\n")
    daemon = push(busy, server.url, "--auth-file", "auth")
    assert push_error(busy).endswith("the server answered 401: \x1b[2Jwho?")
    assert "\x1b" not in memspy("status").stdout
    Path("next").write_text("new\n")
    os.rename("next", "auth")
    wait_for_backlog(busy)
    assert server.taken()[0].start == server.uploads[0].start
    assert status(busy)["push"]["dropped"] == 0
    memspy("stop", busy.pid)
    log = daemon.stderr.read()
    assert ("pushing works again" in log, "\x1b" in log) == (True, False)


def test_it_backs_off_and_catches_up(busy, pyroscope, push):
    server = pyroscope()
    answers = [(429, {"Retry-After": 2}, b""), (503, {}, b""), failure(422, OUTAGE)]
    server.answer = lambda _: answers.pop(0) if answers else (200, {}, b"")
    push(busy, server.url, "--listen", 0)
    wait_for_backlog(busy)
    taken = server.taken()
    waits = [b.arrived - a.arrived for a, b in itertools.pairwise(server.uploads[:4])]
    assert [wait >= least for wait, least in zip(waits, [2, 1, 2], strict=True)] == [True] * 3
    assert taken[0].start == server.uploads[0].start
    assert all(a.end == b.start for a, b in itertools.pairwise(taken))
    values = metrics(status(busy)["listen"])
    assert (values["memspy_push_failures_total"], values["memspy_push_dropped_total"]) == (3, 0)


def test_a_profile_that_keeps_failing_holds_up_no_other(busy, pyroscope, push):
    server = pyroscope()
    answers = [failure(429, "resource_exhausted: limit"), failure(422, "invalid_argument: faulty")]
    by_date = defaultdict(lambda: answers.pop(0) if answers else (200, {}, b""))
    server.answer = lambda request: by_date[request.upload.profile.date]
    daemon = push(busy, server.url)
    wait_for_backlog(busy)
    tries = Counter(each.status for each in server.uploads)
    assert (tries[429] >= 5, tries[422], tries[200] >= 4) == (True, 1, True)
    error = status(busy)["errors"][-1]
    assert error.startswith("2 profiles dropped; the last: the server answered 429")
    memspy("stop", busy.pid)
    assert "1 profile dropped; the last: the server answered 429" in daemon.stderr.read()


def test_a_large_profile_is_cut_to_fit_and_keeps_its_total(system_python, start, pyroscope, push):
    server = pyroscope()
    target = start(system_python, "long_names.py")
    daemon = push(target, server.url, "--mode", "wall", "-r", 20)
    wait_for_uploads(server, 2)
    memspy("stop", target.pid)
    assert daemon.wait() == 0
    pushed = sum((each.profile.leaves["wall"] for each in server.taken()), Counter())
    memspy("report", "ring", "-o", "whole.pb.gz")
    whole = read_pprof(Path("whole.pb.gz").read_bytes())
    assert whole.size > 2 << 20
    assert pushed["[truncated]"]
    assert pushed.total() == pytest.approx(whole.leaves["wall"].total(), rel=0.1)


def test_what_is_refused_is_dropped_and_redirects_are_not_followed(busy, pyroscope, push):
    server, elsewhere = pyroscope(), pyroscope()
    server.answer_with(307, {"Location": elsewhere.url + "/ingest"})
    push(busy, server.url, env={"MEMSPY_PUSH_AUTH": "token"})
    wait_until(lambda: status(busy)["push"]["dropped"] >= 2)
    assert server.uploads[0].end == server.uploads[1].start
    assert elsewhere.uploads == []


def test_a_silent_server_holds_up_neither_sampling_nor_the_end(busy, pyroscope, push):
    server = pyroscope()
    server.answer_with(0)
    daemon = push(busy, server.url)
    wait_until(lambda: server.uploads)
    wait_for_samples(busy)
    memspy("stop", busy.pid)
    assert "could not be pushed" in daemon.stderr.read()
    assert daemon.wait() == 0


def test_a_server_that_is_down(busy, push):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        push(busy, f"http://127.0.0.1:{unheard.getsockname()[1]}")
        assert "connect" in push_error(busy)


def certificate(name, address):
    run(
        *("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
        *("-nodes", "-subj", f"/CN={name}", "-addext", f"subjectAltName=IP:{address}"),
        *("-keyout", f"{name}.key", "-out", f"{name}.pem"),
        capture_output=True,
    )
    return f"{name}.pem", f"{name}.key"


def test_tls_is_verified(busy, pyroscope, push):
    right = pyroscope(certificate("right", "127.0.0.1"))
    misnamed = pyroscope(certificate("misnamed", "127.0.0.2"))
    for server, options in (right, []), (misnamed, ["--ca-file", "misnamed.pem"]):
        push(busy, server.url, *options)
        assert "certificate" in push_error(busy)
        memspy("stop", busy.pid)
        assert server.uploads == []
    push(busy, right.url, "--ca-file", "right.pem")
    assert wait_for_uploads(right, 1)


@pytest.mark.parametrize("option", ["--auth-file", "--ca-file"])
def test_a_missing_file_fails_at_once(busy, option):
    arguments = ["--daemon", "--dir", "ring", "--push", "http://127.0.0.1:1", option, "absent"]
    assert "cannot read absent" in complaint("attach", busy.pid, *arguments)
