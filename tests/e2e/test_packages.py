"""Every package is made from the tarball, put somewhere new, and used on a real process."""

import os
import re
import shutil
import subprocess
import tarfile
from collections import Counter
from pathlib import Path

import pytest
from harness import NO_PID, ROOT, in_order, names, parse_collapsed, run, wait_until

pytestmark = pytest.mark.plain

PLAIN = {
    name: value
    for name, value in os.environ.items()
    if name not in ("BUILD", "SANITIZE", "MAKEFLAGS")
}


def make(folder, *arguments):
    run("make", "-sj2", "-C", folder, "CFLAGS=-O0", *arguments, env=PLAIN)


def output(*command, **options):
    return run(*command, capture_output=True, text=True, **options).stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    make(ROOT, "dist", f"BUILD={folder}")
    (tarball,) = folder.glob("memspy-*.tar.gz")
    run("tar", "-xf", tarball, "-C", folder)
    unpacked = folder / tarball.name.removesuffix(".tar.gz")
    make(unpacked)
    return unpacked


@pytest.fixture(scope="module")
def installed(source, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    make(source, "install", f"PREFIX={prefix}")
    return prefix


def check_profiles(target, *program):
    stacks = Counter()

    def has_enough():
        text = output(*program, "attach", target.pid, "--native-all", "-d", 0.3, "-f", "collapsed")
        stacks.update(parse_collapsed(text))
        return stacks.total() >= 50

    wait_until(has_enough, "50 samples")
    assert any(in_order(["Py_BytesMain", "half"], names(each)) for each in stacks)
    assert '"sleeper" (idle)' in output(*program, "dump", target.pid, "--locals")
    assert "<canvas" in output(*program, "heap", target.pid, "-f", "html", "-o", "-")


def files_under(folder):
    return {str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file()}


def test_the_tarball_has_the_whole_source(source):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a checkout")
    with tarfile.open(f"{source}.tar.gz") as archive:
        packed = {each.name.split("/", 1)[1] for each in archive if each.isfile()}
    tracked = set(output("git", "-C", ROOT, "ls-files").splitlines())
    assert {name for name in tracked - packed if (ROOT / name).exists()} == set()


def test_install_and_uninstall(source, busy, tmp_path):
    stage = tmp_path / "a stage"
    (stage / "opt" / "bin").mkdir(parents=True)
    (stage / "opt" / "bin" / "other").touch()
    make(source, "install", f"DESTDIR={stage}", "PREFIX=/opt")
    assert files_under(stage / "opt") > {
        "share/man/man1/memspy.1",
        "lib/systemd/system/memspy@.service",
        "share/doc/memspy/docs/memory.md",
    }
    check_profiles(busy, stage / "opt/bin/memspy")
    version = output(stage / "opt/bin/memspy", "--version").strip()
    assert f'"{version}"' in (stage / "opt/share/man/man1/memspy.1").read_text()
    make(source, "uninstall", f"DESTDIR={stage}", "PREFIX=/opt")
    assert files_under(stage) == {"opt/bin/other"}


def test_deb(source, busy, tmp_path):
    make(source, "deb")
    (package,) = source.glob("build/memspy_*.deb")
    depends = output("dpkg-deb", "--field", package, "Depends")
    assert "libdw1" in depends
    assert not re.search("curl|microhttpd", depends)
    assert "Inst memspy" in output("apt-get", "--simulate", "--reinstall", "install", package)
    (tmp_path / "root/var/lib/dpkg").mkdir(parents=True)
    dpkg = ["dpkg", f"--root={tmp_path}/root", "--log=log", "--force-depends,not-root,bad-path"]
    output(*dpkg, "--install", package)
    check_profiles(busy, tmp_path / "root/usr/bin/memspy")
    output(*dpkg, "--purge", "memspy")
    assert files_under("root/usr") == set()


@pytest.fixture
def static(source, tmp_path):
    make(source, "static")
    return shutil.copy(source / "build/memspy-static", tmp_path / "memspy")


def test_static(static, busy, terminal):
    check_profiles(busy, static)
    notices = output(static, "--licenses")
    assert notices.startswith((ROOT / "COPYING").read_text())
    for name in ["glibc", "elfutils", "libunwind", "libiberty", "jansson", "ncurses", "protobuf-c"]:
        assert f", from {name} " in notices
    assert "GNU LESSER GENERAL PUBLIC LICENSE" in notices
    with pytest.raises(subprocess.CalledProcessError) as refusal:
        output(static, "attach", busy.pid, "--daemon", "--dir", "ring", "--listen", 0)
    assert "this is the static memspy" in refusal.value.stderr
    terminal.open(static, "top", busy.pid)
    terminal.wait_for("long_third")


def test_static_needs_no_other_file(static, busy, root, tmp_path):
    (tmp_path / "proc").mkdir()
    alone = ["unshare", f"--root={tmp_path}", "--mount-proc", "/memspy"]
    check_profiles(busy, *alone)


SHELLS = {
    "bash": "bash --norc",
    "zsh": "zsh -f",
    "fish": "fish --private",
}
PREPARATIONS = {
    "bash": "source /usr/share/bash-completion/bash_completion",
    "zsh": "fpath+=({}/share/zsh/site-functions); autoload compinit; compinit -uD",
    "fish": "set -g fish_autosuggestion_enabled 0",
}


@pytest.mark.parametrize("shell", SHELLS)
def test_completions(shell, installed, terminal, busy, need, tmp_path):
    need(shutil.which(shell) and Path("/usr/share/bash-completion").exists(), shell)
    (tmp_path / "yesterday.mspy").touch()
    (tmp_path / "tomorrow.py").touch()
    settings = f"HOME={tmp_path} PATH={installed}/bin:/usr/bin XDG_DATA_DIRS={installed}/share"
    terminal.open("env", *settings.split(), *SHELLS[shell].split())
    terminal.press("-l", PREPARATIONS[shell].format(installed) + "; echo is''ready\n")
    terminal.wait_for("isready")
    for typed, completed in [
        ("att", "attach"),
        ("dump --loc", "dump --locals"),
        (f"attach {NO_PID} --mode wa", f"attach {NO_PID} --mode wall"),
        (f"attach {NO_PID} -f spee", f"attach {NO_PID} -f speedscope"),
        (f"heap {NO_PID} --format=snap", f"heap {NO_PID} --format=snapshot"),
        (f"attach {NO_PID} --push-i", f"attach {NO_PID} --push-interval"),
        ("report yest", "report yesterday.mspy"),
        (f"top -p {NO_PID} --na", f"top -p {NO_PID} --native"),
        ("run tomorr", "run tomorrow.py"),
        ("run -n -- realpa", "run -n -- realpath"),
    ]:
        terminal.press("-l", f"memspy {typed}\t")
        terminal.wait_for(f"memspy {completed}")
        terminal.press("-l", "\x05\x15")
    terminal.press("-l", f"memspy dump {str(busy.pid)[:-1]}\t\t")
    terminal.wait_for(str(busy.pid))
