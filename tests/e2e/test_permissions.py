"""Ordinary users, and the real cause of each refusal."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import AS_NOBODY, MEMSPY, PERF_EVENT_OPEN, SYSCALLS, memspy

PTRACE, PROCESS_VM_READV = SYSCALLS["ptrace"], SYSCALLS["vm_readv"]


@pytest.fixture
def as_nobody(root, public_folder):
    copy = shutil.copy(MEMSPY, public_folder)

    def as_nobody(*arguments):
        command = [*AS_NOBODY, copy, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, check=False, cwd="/")

    return as_nobody


def test_an_ordinary_user_profiles_their_own_process(
    system_python, start, as_nobody, public_folder
):
    target = start(system_python, public_folder / "shares.py", prefix=AS_NOBODY)
    assert "half (" in as_nobody("attach", target.pid, "-n", "-d", 0.5, "-f", "text").stdout
    assert "function(deadline)" in as_nobody("dump", target.pid, "-n").stdout
    assert as_nobody("doctor", target.pid).returncode == 0
    assert "Python objects" in as_nobody("heap", target.pid).stdout
    assert (
        "<module> (<string>)"
        in as_nobody("run", "-f", "text", system_python.path, "-c", "sum(range(10**7))").stdout
    )


def test_another_users_process(system_python, start, as_nobody):
    target = start(system_python, "shares.py")
    failure, diagnosis = as_nobody("dump", target.pid), as_nobody("doctor", target.pid)
    assert (failure.returncode, diagnosis.returncode) == (1, 1)
    assert "belongs to another user, root; run memspy with sudo" in failure.stderr
    assert failure.stderr.removeprefix("memspy: ") in diagnosis.stdout


def test_root_in_a_container_without_the_capability(root, system_python, start, public_folder):
    target = start(system_python, public_folder / "shares.py", prefix=AS_NOBODY)
    message = memspy(
        "dump", target.pid, prefix=["setpriv", "--bounding-set=-sys_ptrace"], status=1
    ).stderr
    assert "lacks CAP_SYS_PTRACE" in message
    assert "--cap-add SYS_PTRACE" in message
    assert "Kubernetes" in message


def test_root_with_nothing_but_the_capability(root, system_python, start, public_folder):
    target = start(system_python, public_folder / "shares.py", prefix=AS_NOBODY)
    prefix = ["setpriv", "--bounding-set=-all,+sys_ptrace"]
    text = memspy("dump", target.pid, "--native", prefix=prefix).stdout
    assert "time.sleep(1e6)" in text
    assert "half (" in memspy("attach", target.pid, "-d", 0.5, "-f", "text", prefix=prefix).stdout


@pytest.mark.parametrize("action", ["refuse", "kill"])
@pytest.mark.parametrize(
    ("number", "name"), [(PTRACE, "ptrace"), (PROCESS_VM_READV, "process_vm_readv")]
)
def test_seccomp(system_python, start, confine, action, number, name):
    target = start(system_python, "shares.py")
    # LeakSanitizer uses ptrace itself.
    options = {
        "prefix": [confine, action, number],
        "env": {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"},
    }
    assert f"seccomp filter bars {name}" in memspy("dump", target.pid, status=1, **options).stderr
    assert (
        f"FAIL  seccomp: a seccomp filter bars {name}"
        in memspy("doctor", status=1, **options).stdout
    )
    memspy("dump", target.pid, "--nonblocking", status=int(number != PTRACE), **options)


@pytest.mark.parametrize("action", ["refuse", "kill"])
def test_memory_without_perf_events(system_python, start, confine, action):
    target = start(system_python, "shares.py")
    for command in (["attach", "-f", "text"], ["top"]):
        barred = [confine, action, PERF_EVENT_OPEN]
        result = memspy(*command, target.pid, "--memory", "-d", 1.5, prefix=barred)
        assert "No leak seen" in result.stdout
        assert "Not seen: single allocations and page faults" in result.stdout


def test_an_ordinary_user_samples_allocations(system_python, start, as_nobody, public_folder):
    target = start(system_python, public_folder / "hoarder.py", prefix=AS_NOBODY)
    arguments = ["attach", target.pid, "--memory", "--view", "allocated", "-f", "collapsed", "-d"]
    result = as_nobody(*arguments, 2)
    assert "<module> (" in result.stdout, result.stderr


@pytest.fixture
def in_user_namespace(root, system_python, launch, public_folder):
    """A target of user 1000 in a namespace of its own, and a prefix for the root of that."""
    as_user = ["setpriv", "--reuid=1000", "--regid=1000", "--clear-groups"]
    holder = launch("unshare", "--user", "sh", "-c", "echo null; read end")
    holder.hear()
    for name in ("uid_map", "gid_map"):
        Path(f"/proc/{holder.pid}/{name}").write_text("0 100000 2000")
    enter = ["nsenter", "--user", "--target", str(holder.pid)]
    target = launch(*enter, *as_user, system_python.path, "-B", public_folder / "hoarder.py")
    target.hear()
    copy = shutil.copy(MEMSPY, public_folder)

    def as_its_root(*arguments, prefix=()):
        command = [*enter, *prefix, copy, *map(str, arguments), str(target.pid)]
        return subprocess.run(command, capture_output=True, text=True, check=False, cwd="/")

    return as_its_root


def test_the_root_of_a_user_namespace_samples_allocations(in_user_namespace):
    options = ["--memory", "--view", "allocated", "-f", "collapsed", "-d", 2]
    result = in_user_namespace("attach", *options)
    assert "<module> (" in result.stdout, result.stderr


def test_doctor_tries_a_breakpoint_for_the_targets_user(in_user_namespace):
    assert "ok    breakpoints for --memory" in in_user_namespace("doctor").stdout
    cannot_change_user = ["setpriv", "--bounding-set=-setuid"]
    text = in_user_namespace("doctor", prefix=cannot_change_user).stdout
    assert "note  breakpoints for --memory: they work only for the process's own user" in text
    coarse = in_user_namespace(
        "attach", "--memory", "-d", 1, "-f", "text", prefix=cannot_change_user
    )
    assert "Not seen: single allocations, for want of hardware breakpoints" in coarse.stdout


def test_doctor_on_perf_events(confine):
    text = memspy("doctor", prefix=[confine, "refuse", PERF_EVENT_OPEN]).stdout
    assert "seccomp filter bars perf_event_open" in text
    assert "FAIL" not in text


@pytest.mark.parametrize("level", [2, 3, 4])
def test_perfmon_alone_is_not_advised_above_level_2(root, confine, level):
    """The setting is a stand-in, in a mount namespace: the kernel's own stays as it is."""
    script = f"""
        mount -t tmpfs none /proc/sys/kernel &&
        echo {level} > /proc/sys/kernel/perf_event_paranoid && exec "$@"
    """
    barred = ["unshare", "--mount", "sh", "-c", script, "sh", confine, "refuse", PERF_EVENT_OPEN]
    text = memspy("doctor", prefix=barred).stdout
    assert "--cap-add PERFMON" in text
    assert ("SYS_ADMIN" in text) == ("perf_event_paranoid=2" in text) == (level > 2)


@pytest.mark.parametrize(
    ("scope", "status", "remedy"), [(1, 0, "memspy run"), (2, 0, "SYS_PTRACE"), (3, 1, "restarts")]
)
def test_doctor_on_yama(root, scope, status, remedy):
    """The setting is a stand-in, in a mount namespace: the kernel's own stays as it is."""
    script = f"""
        mount -t tmpfs none /proc/sys/kernel && mkdir /proc/sys/kernel/yama &&
        echo {scope} > /proc/sys/kernel/yama/ptrace_scope &&
        exec setpriv --bounding-set=-sys_ptrace "$@"
    """
    text = memspy(
        "doctor", prefix=["unshare", "--mount", "sh", "-c", script, "sh"], status=status
    ).stdout
    (line,) = [each for each in text.splitlines() if "Yama:" in each]
    assert f"ptrace_scope = {scope}" in line
    assert remedy in line


def test_paths_from_the_target_reach_only_what_it_could_read(
    root, system_python, start, public_folder
):
    (public_folder / "private").mkdir(mode=0o700)
    for name, mode in [("open.py", 0o644), ("closed.py", 0o600), ("private/open.py", 0o644)]:
        (public_folder / name).write_text("visible" if name == "open.py" else "SECRET")
        (public_folder / name).chmod(mode)
    (public_folder / "link.py").symlink_to(public_folder / "closed.py")
    (public_folder / "loop.py").symlink_to("loop.py")
    os.mkfifo(public_folder / "fifo.py", 0o666)
    claims = [
        public_folder / each
        for each in ["open.py", "closed.py", "private/open.py", "link.py", "loop.py", "fifo.py"]
    ]
    claims += ["/dev/zero", "/proc/version", f"/proc/{os.getpid()}/root{public_folder}/closed.py"]
    target = start(
        system_python, public_folder / "disguises.py", "named_after", *claims, prefix=AS_NOBODY
    )
    for prefix in ([], ["setpriv", "--bounding-set=-setuid,-setgid"]):
        text = memspy("dump", target.pid, prefix=prefix).stdout
        assert text.count("in claims") == len(claims)
        assert "visible" in text
        assert "SECRET" not in text
        assert "Linux version" not in text


def test_paths_from_the_target_stay_inside_its_root(root, system_python, start, tmp_path):
    (tmp_path / "outside.py").write_text("SECRET")
    jail = tmp_path / "jail"
    jail.mkdir()
    (jail / "inside.py").write_text("visible")
    (jail / "absolute.py").symlink_to(tmp_path / "outside.py")
    (jail / "relative.py").symlink_to("../outside.py")
    claims = [
        "/../inside.py",
        "/absolute.py",
        "/relative.py",
        "/../outside.py",
        "../outside.py",
        tmp_path / "outside.py",
    ]
    target = start(system_python, "disguises.py", "named_after", *claims, env={"JAIL": str(jail)})
    text = memspy("dump", target.pid).stdout
    assert "visible" in text
    assert "SECRET" not in text
