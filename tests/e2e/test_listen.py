"""--listen, with Go's own pprof and a real Prometheus."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from daemons import get, metrics, status, wait_for_samples
from harness import (
    MEMSPY,
    PATIENCE,
    WITH_PRIORITY,
    complaint,
    dump,
    memspy,
    on_another_cpu,
    pprof_rows,
    run,
    wait_until,
)
from leaks import wait_for_evidence
from pyroscope import Alloy, read_pprof

PROFILE = "/debug/pprof/profile"


@pytest.fixture
def serve(watch):
    """Gives the address."""

    def serve(target, *options, on="0", **more):
        serve.daemon = watch(target, "--listen", on, *options, **more)
        return status(target)["listen"]

    return serve


def connect(address, text=b""):
    host, port = address.split(":")
    connection = socket.create_connection((host, port), timeout=PATIENCE)
    with contextlib.suppress(ConnectionError):
        connection.sendall(text)
    return connection


def answer_on(connection):
    """The status, or None if the server only hung up."""
    with connection, contextlib.suppress(ConnectionError):
        return int(connection.recv(100)[9:12] or 0) or None


def test_go_tool_pprof_takes_a_profile(busy, serve, pprof):
    address = serve(busy, "-r", 1000, prefix=[*WITH_PRIORITY, *on_another_cpu(busy)])
    assert address.startswith("127.0.0.1:")
    text = pprof("-top", "-sample_index=samples", f"http://{address}{PROFILE}?seconds=2")
    assert "Duration: 2s" in text
    counts = {name: int(row[1]) for name, row in pprof_rows(text).items()}
    assert 100 * counts["half"] / counts["<module>"] == pytest.approx(50, abs=10)
    assert "sleeper" not in counts
    with pytest.raises(subprocess.CalledProcessError) as refusal:
        pprof("-top", f"http://{address}/debug/pprof/heap")
    assert "started without --memory" in refusal.value.stderr


def test_go_tool_pprof_shows_the_leak(leaky, serve, pprof):
    address = serve(leaky("malloc"), "--memory", "--max-size", "64K")
    wait_for_evidence(serve.daemon, "ring", lambda seen: seen.is_enough(2))
    text = pprof("-top", f"http://{address}/debug/pprof/heap")
    assert "Type: inuse_space" in text
    assert next(iter(pprof_rows(text))) == "leak"
    assert get(address, "/debug/pprof/heap?seconds=5")[0] == 400


def test_scrapes_of_memory_suit_alloy_and_parca(system_python, start, serve):
    address = serve(start(system_python, "two_leaks.py"), "--memory")
    alloy, allocated, functions = Alloy(), Counter(), {}

    def scrape():
        before = time.time()
        profile = read_pprof(get(address, "/debug/pprof/allocs")[1])
        assert before - 1 < profile.date < time.time() + 1
        assert (profile.seconds, profile.label_names) == (0, set())
        for sample in profile.samples:
            for place, function in zip(sample.addresses, sample.functions, strict=True):
                assert functions.setdefault(place, function) == function
        leaves = alloy.delta(profile)
        assert leaves["inuse_space"] == profile.leaves["inuse_space"]
        allocated.update(leaves["alloc_space"])
        assert allocated == profile.leaves["alloc_space"]
        return leaves["inuse_space"]

    def scrape_until_sampled(seen):
        scrape()
        return seen.is_enough(2)

    wait_for_evidence(serve.daemon, "ring", scrape_until_sampled)
    held = scrape()
    assert held["large"] / held.total() > 0.75


def test_a_profile_spans_captures_and_is_of_its_own_time(busy, serve):
    address = serve(busy, "--mode", "wall", "--max-age", "1s")
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda n: get(address, f"{PROFILE}?seconds={n}"), [1, 3]))
    for seconds, (_, body) in zip([1, 3], answers, strict=True):
        profile = read_pprof(body)
        assert profile.label_names == set()
        assert profile.seconds == pytest.approx(seconds, abs=0.01)
        assert profile.leaves["wall"]["sleeper"] / 1e9 == pytest.approx(seconds, rel=0.15)


def test_those_who_wait_are_answered_at_the_end(busy, serve):
    address = serve(busy)
    request = f"GET {PROFILE}?seconds=600 HTTP/1.0\r\n\r\n".encode()
    waiting = [connect(address, request) for _ in range(8)]
    wait_for_samples(busy)
    assert get(address, f"{PROFILE}?seconds=1")[0] == 429
    waiting.pop().close()
    wait_until(lambda: get(address, f"{PROFILE}?seconds=1")[0] == 200, "its place to be free")
    dump(busy)
    busy.process.kill()
    assert [answer_on(each) for each in waiting] == [200] * 7
    assert serve.daemon.wait() == 0


def test_prometheus_scrapes_it(busy, serve, launch, need):
    need(shutil.which("prometheus"), "Prometheus")
    Path("token").write_text("s3cret\n")
    address = serve(busy, "--token-file", "token")
    text = get(address, "/metrics", Authorization="Bearer s3cret")[1]
    run("promtool", "check", "metrics", input=text)
    job = {
        "job_name": "memspy",
        "scrape_interval": "200ms",
        "authorization": {"credentials_file": "token"},
        "static_configs": [{"targets": [address]}],
    }
    Path("prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    with socket.create_server(("127.0.0.1", 0)) as spare:
        own = f"127.0.0.1:{spare.getsockname()[1]}"
    launch(
        *("prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"),
        *(f"--web.listen-address={own}", "--log.level=error"),
    )

    def query(expression):
        with contextlib.suppress(ConnectionError, json.JSONDecodeError):
            return json.loads(get(own, f"/api/v1/query?query={expression}")[1])["data"]["result"]

    wait_until(lambda: query("increase(memspy_samples_total[1m])>0"), "a rising count")
    assert query("memspy_processes")[0]["value"][1] == "1"


def test_a_token_guards_every_route(busy, serve):
    address = serve(busy, env={**os.environ, "MEMSPY_LISTEN_TOKEN": "s3cret"})
    for path in "/", "/metrics", f"{PROFILE}?seconds=1", "/debug/pprof/heap", "/absent":
        assert get(address, path)[0] == 401
    for wrong in "Bearer ", "Bearer s3cre", "Bearer s3crets3cret", "Basic s3cret", "s3cret":
        assert get(address, "/metrics", Authorization=wrong)[0] == 401
    values = metrics(address, Authorization="bearer s3cret", Host="memspy.example")
    assert values['memspy_http_requests_total{code="401"}'] == 10


@pytest.mark.parametrize(
    "text",
    ["\ufeffs3cret\r\n", "  s3cret \t\n", "\n\u00a0s3cret\u200b", "Bearer s3cret\n"],
    ids=ascii,
)
def test_what_surrounds_a_token_is_no_part_of_it(busy, serve, text):
    Path("token").write_bytes(text.encode())
    address = serve(busy, "--token-file", "token")
    as_it_stands = b"Bearer " + text.strip("\r\n").encode()
    for right in "Bearer s3cret", as_it_stands:
        assert get(address, "/metrics", Authorization=right)[0] == 200
    for wrong in "Bearer s3cre", "Bearer Bearer", b"Bearer \xef\xbb\xbf":
        assert get(address, "/metrics", Authorization=wrong)[0] == 401


def test_every_address_is_served_with_a_token(busy, serve, root):
    """In a network of its own, which has no way out."""
    Path("token").write_text("s3cret")
    arguments = ["--daemon", "--foreground", "--dir", "ring", "-d", 0.2, "--token-file", "token"]
    result = memspy("attach", busy.pid, "--listen", ":6060", *arguments, prefix=["unshare", "-n"])
    assert "at http://0.0.0.0:6060/" in result.stderr


def test_bad_requests_are_refused_and_sampling_goes_on(busy, serve):
    address = serve(busy)
    for seconds in "0", "601", "-1", "1.5", "", "x", "9" * 30:
        assert get(address, f"{PROFILE}?seconds={seconds}")[0] == 400
    assert get(address, "/absent")[0] == get(address, "/../metrics")[0] == 404
    assert get(address, "/metrics", "POST")[0] == 405
    assert get(address, "/metrics", Host="rebound.example:80")[0] == 403
    assert get(address, "/metrics", "HEAD") == (200, b"")
    start = b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n"
    for request, refusals in [
        (start + b"Content-Length: 1000000000\r\n\r\n", [413]),
        (start + b"Transfer-Encoding: chunked\r\n\r\n", [413]),
        (start + b"Long: " + b"x" * 100_000 + b"\r\n\r\n", [431, None]),
        (b"GET /" + b"x" * 100_000 + b" HTTP/1.1\r\n\r\n", [414, None]),
        (start + b"no colon\r\n\r\n", [400]),
        (b"GET / HTTP/9.9\r\n\r\n", [505]),
        (b"\x16\x03\x01\0\xff" * 50 + b"\r\n\r\n", [400, None]),
    ]:
        assert answer_on(connect(address, request)) in refusals, request[:70]
    wait_for_samples(busy)
    assert status(busy)["errors"] == []


def test_slow_clients_keep_no_one_else_out(busy, serve):
    address = serve(busy)
    trickler = connect(address, b"GET /metrics HTTP/1.1\r\nSlow: ")
    trickler.settimeout(0.05)

    def is_cut_off():
        with contextlib.suppress(ConnectionError):
            trickler.send(b"x")
        with contextlib.suppress(TimeoutError):
            return trickler.recv(100)

    assert wait_until(is_cut_off, "a refusal").startswith(b"HTTP/1.1 408")
    silent = [connect(address) for _ in range(120)]
    assert get(address, f"{PROFILE}?seconds=1")[0] == 200
    assert {answer_on(each) for each in silent} == {408}
    assert status(busy)["errors"] == []


def test_it_fails_before_sampling(busy, tmp_path):
    def reason(*options):
        return complaint("attach", busy.pid, "--daemon", "--dir", "ring", "--listen", *options)

    with socket.create_server(("127.0.0.1", 0)) as other:
        assert "Address already in use" in reason(other.getsockname()[1])
    assert "cannot read absent" in reason(0, "--token-file", "absent")
    for text, cause in [("\n", "is empty"), ("s3cret\nmore", "one line"), ("x" * 9000, "too long")]:
        Path("token").write_text(text)
        line = reason(0, "--token-file", "token")
        assert cause in line
        assert "s3cret" not in line
    Path("token").write_text("s3cret", encoding="utf-16")
    assert "is in UTF-16" in reason(0, "--token-file", "token")
    assert not Path("ring").exists()


def test_the_network_libraries_are_loaded_only_when_asked_for(busy, watch):
    daemon = watch(busy)
    assert (status(busy)["listen"], status(busy)["push"]) == (None, None)
    loaded = Path(f"/proc/{daemon.pid}/maps").read_text()
    assert MEMSPY in loaded
    assert [name for name in ["curl", "microhttpd", "libssl", "gnutls"] if name in loaded] == []


@pytest.mark.parametrize(
    ("library", "option", "package"),
    [
        ("libmicrohttpd.so.12", "--listen=0", "libmicrohttpd12"),
        ("libcurl.so.4", "--push=http://127.0.0.1:1", "libcurl4"),
    ],
)
def test_a_missing_library_is_named(busy, tmp_path, library, option, package):
    run("cc", "-shared", "-o", library, "-xc", "/dev/null")
    lacking = {**os.environ, "LD_LIBRARY_PATH": str(tmp_path)}
    line = complaint("attach", busy.pid, "--daemon", "--dir", "ring", option, env=lacking)
    assert f"needs {library}, from the package {package}" in line
    assert dump(busy, env=lacking)["threads"]
