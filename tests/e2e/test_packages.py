"""Every package is made from the tarball, put somewhere new, and used on a real process."""

import importlib.util
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tarfile
import threading
from collections import Counter
from contextlib import closing
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
from daemons import metrics
from harness import (
    NO_PID,
    ROOT,
    TOOLS,
    compile_library,
    in_order,
    names,
    parse_collapsed,
    run,
    wait_until,
)
from pyroscope import Pyroscope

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


@pytest.fixture
def alone(static, root, tmp_path):
    """The command for the static file in a root that has nothing else."""
    (tmp_path / "proc").mkdir()
    return ["unshare", f"--root={tmp_path}", "--mount-proc", "/memspy"]


def test_static_has_its_notices(static):
    notices = output(static, "--licenses")
    assert notices.startswith((ROOT / "COPYING").read_text())
    sources = (
        "glibc elfutils libunwind libiberty jansson ncurses protobuf-c curl openssl libmicrohttpd"
    )
    assert [name for name in sources.split() if f", from {name} " not in notices] == []
    assert "GNU LESSER GENERAL PUBLIC LICENSE" in notices
    assert "so it lacks:" in notices


def test_static_needs_no_other_file(alone, busy, terminal):
    check_profiles(busy, *alone)
    terminal.open(*alone, "top", busy.pid)
    terminal.wait_for("long_third")
    shell = terminal.ask("#{pane_pid}")
    os.kill(int(Path(f"/proc/{shell}/task/{shell}/children").read_text()), signal.SIGKILL)
    wait_until(terminal.is_as_a_shell_wants_it, "the terminal to be restored")


def test_static_serves_and_pushes_on_another_distribution(alone, busy, launch):
    """Its authorities are where RHEL has them, and only a module would look up its hosts."""
    authorities = Path("etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem")
    authorities.parent.mkdir(parents=True)
    Path("etc/nsswitch.conf").write_text("hosts: resolve\n")
    Path("etc/hosts").write_text("127.0.0.1 profiles.test\n")
    output(
        *("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
        *("-nodes", "-subj", "/CN=profiles.test", "-keyout", "key", "-out", authorities),
    )
    with closing(Pyroscope((authorities, "key"))) as server:
        # libcurl decodes this unasked, so its library must not be among those left out.
        server.answer_with(200, {"Transfer-Encoding": "br", "Connection": "close"}, b"\x06")
        daemon = launch(
            *(*alone, "attach", busy.pid, "--daemon", "--foreground", "--dir=ring", "--listen=0"),
            *(f"--push=https://profiles.test:{server.server_port}", "--push-interval=1"),
            env={"PATH": os.environ["PATH"]},
            stderr=subprocess.PIPE,
        ).process
        with daemon.stderr as log:
            assert b"is watching" in log.readline()
            address = re.search(r"http://(.*)/", log.readline().decode())[1]
            wait_until(lambda: len(server.taken()) >= 2, "two uploads")
            assert "long_third" in server.taken()[1].profile.strings
            assert metrics(address)["memspy_processes"] == 1


def test_static_has_its_own_debuginfod_client(static, start, system_python, tmp_path):
    whole = compile_library("hops.c", tmp_path / "whole.so", "-g", "-Wl,--build-id=0x5eed5eed")
    run("strip", "-o", "lib.so", whole)
    Path("right/buildid/5eed5eed").mkdir(parents=True)
    Path(whole).rename("right/buildid/5eed5eed/debuginfo")
    target = start(system_python, "through_c.py", tmp_path / "lib.so", "public_hop")
    target.wait_asleep()
    dump = [static, "dump", target.pid, "--native", "--debuginfod"]
    with HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        env = {"PATH": "/none", "HOME": str(tmp_path), "DEBUGINFOD_URLS": f"{url}/wrong"}
        assert "inlined_inner" not in output(*dump, env=env)
        both = {**env, "DEBUGINFOD_URLS": f"{url}/wrong  {url}/right/"}
        assert "inlined_inner" in output(*dump, env=both)
        assert files_under(".cache") == {"debuginfod_client/5eed5eed/debuginfo"}
        assert "inlined_inner" in output(*dump, env=env)
        server.shutdown()


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    make(source, "wheel")
    (made,) = source.glob("build/memspy-*.whl")
    return shutil.copy(made, tmp_path_factory.mktemp("wheel"))


def test_pip_installs_the_wheel(wheel, busy, need):
    need(importlib.util.find_spec("pip"), "pip")
    run(sys.executable, "-m", "venv", "--without-pip", "env")
    pip = [sys.executable, "-m", "pip", "--isolated", "--python", "env/bin/python"]
    output(*pip, "install", "--no-index", wheel)
    assert '"sleeper" (idle)' in output("env/bin/memspy", "dump", busy.pid)
    (notices,) = Path("env").rglob("memspy-*.dist-info/licenses/NOTICES")
    assert notices.read_text() == output("env/bin/memspy", "--licenses")


def test_uv_runs_the_wheel_and_takes_it_for_musl(wheel, busy, need, tmp_path):
    uvx = need(shutil.which("uvx", path=TOOLS / "uv/bin"), "uv")
    env = {"HOME": str(tmp_path), "UV_PYTHON": sys.executable, "UV_OFFLINE": "1"}
    stacks = output(uvx, "--from", wheel, "memspy", "dump", busy.pid, env=env)
    assert '"sleeper" (idle)' in stacks
    musl = ["--python-platform", f"{os.uname().machine}-unknown-linux-musl"]
    output(TOOLS / "uv/bin/uv", "pip", "install", *musl, "--target", "site", wheel, env=env)
    assert output("site/bin/memspy", "--version").startswith("memspy ")


def test_image(source, busy, root, need, tmp_path):
    need(shutil.which("buildah"), "buildah")
    buildah = ["buildah", f"--root={tmp_path}/images", f"--runroot={tmp_path}/run"]
    buildah.append("--storage-driver=vfs")
    make(source, "image", f"IMAGE_BUILDER={shlex.join(buildah)}")
    name = output(source / "build/memspy", "--version").strip().replace(" ", ":")
    assert f"image: {name}\n" in (ROOT / "examples/kubernetes/deployment.yaml").read_text()
    settings = json.loads(output(*buildah, "inspect", "--type=image", name))["OCIv1"]["config"]
    assert settings["Entrypoint"] == ["/memspy"]
    container = output(*buildah, "from", "--pull-never", name).strip()
    inside = [*buildah, "run", "--isolation=chroot", "--cap-add=CAP_SYS_PTRACE", container, "--"]
    assert "Py_BytesMain" in output(*inside, "memspy", "dump", busy.pid, "--native-all")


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
