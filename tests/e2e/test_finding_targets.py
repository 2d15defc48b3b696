"""`memspy ps`, a word or a port in place of a process id, top's list, and `memspy run app.py`."""

import json
import os
import re
import shutil
import sysconfig
from pathlib import Path

import interpreters
import pytest
from harness import (
    AS_NOBODY,
    MEMSPY,
    ROOT,
    TARGETS,
    complaint,
    memspy,
    run,
    status_of,
    wait_until,
)

LIBPYTHON = Path(sysconfig.get_config_var("LIBDIR"), sysconfig.get_config_var("INSTSONAME"))
NEW_CONTAINER = ["unshare", "--net", "--pid", "--fork"]


class Machine:
    """Namespaces in which memspy sees no process and no port but the test's own."""

    def __init__(self, launch, python):
        self.launch, self.python = launch, python
        namespaces = ["--pid", "--net", "--mount-proc", "--kill-child"]
        outer = launch("unshare", *namespaces, "sh", "-c", "echo null; exec cat")
        outer.hear()
        first = Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text().strip()
        self.enter = ["nsenter", "-t", first, "--pid", "--net", "--mount", f"--wd={Path.cwd()}"]

    def start(self, *command):
        return self.launch(*self.enter, *command)

    def serve(self, *words, prefix=(), python=None, script=TARGETS / "server.py"):
        """Returns the ids of a server and of its workers."""
        return self.start(*prefix, python or self.python, "-B", script, *words).hear()

    def memspy(self, *arguments, prefix=(), **options):
        return memspy(*arguments, prefix=[*self.enter, *prefix], **options)

    def ps(self):
        return json.loads(self.memspy("ps", "--json").stdout)["processes"]

    def dumped(self, target, **options):
        whole = json.loads(self.memspy("dump", target, "--json", **options).stdout)
        return [whole["pid"], *sorted(child["pid"] for child in whole.get("children", []))]

    def refusal(self, *arguments, **options):
        """Returns the message, and the ids of the candidates that it lists."""
        result = self.memspy(*arguments, status=1, **options)
        assert result.stdout == ""
        return result.stderr, ids_in(result.stderr)


def ids_in(table):
    return [int(each) for each in re.findall(r"^ *(\d+)  ", table, re.MULTILINE)]


@pytest.fixture
def machine(root, launch, system_python):
    return Machine(launch, system_python.path)


def test_ps_shows_trees_with_their_ports_and_containers(machine, system_python):
    master, *workers = machine.serve("port=8000", "port6=8443", "workers=2", "retitle")
    machine.serve("port=9000", prefix=NEW_CONTAINER)
    program = "import os; data = b'x' * 2**26; print(os.getpid(), flush=True)\nwhile True: pass"
    busy = machine.start(system_python.path, "-c", program).hear()

    first, second, third, contained, spinning = machine.ps()
    assert [(each["pid"], each["parent"], each["ports"]) for each in (first, second, third)] == [
        (master, None, [8000, 8443]),
        (workers[0], master, [8000, 8443]),
        (workers[1], master, [8000, 8443]),
    ]
    assert (first["python_version"], first["user"]) == (system_python.version, "root")
    assert first["container"] is None
    assert (contained["ns_pid"], contained["ports"]) == (1, [9000])
    assert contained["container"].startswith("pid:")
    assert spinning["pid"] == busy
    assert first["cpu_percent"] < spinning["cpu_percent"] < 110
    assert first["resident"] < 2**26 < spinning["resident"] < 2**27

    text = machine.memspy("ps").stdout
    assert ids_in(text) == [master, *workers, contained["pid"], busy]
    assert re.search(r":8000,:8443 +- +pool \\x1b\[31m\\xff$", text, re.MULTILINE)


def test_ps_knows_every_release(machine):
    for python in interpreters.selected():
        machine.serve(python=python.path)
    assert [(each["python_version"], each["free_threaded"]) for each in machine.ps()] == [
        (python.version, python.free_threaded) for python in interpreters.selected()
    ]


def test_ps_goes_by_what_a_process_runs_and_not_by_its_name(machine, system_python):
    machine.start(
        shutil.copy("/bin/sh", "./python3"), "-c", "echo null; read line", "server.py"
    ).hear()
    editor = [f"LD_PRELOAD={LIBPYTHON}", "sh", "-c", "echo null; read line", "server.py"]
    machine.start("env", *editor).hear()
    renamed = machine.serve(python=shutil.copy(system_python.path, "./shop"))
    program = "import os; print(os.getpid(), flush=True); input()"
    without_extensions = machine.start("./shop", "-S", "-c", program).hear()
    run("cc", "-rdynamic", "-o", "future", TARGETS / "impostor.c")
    machine.start(shutil.copy("future", "./python3.16"), "0x031000f0", 8).hear()

    result = machine.memspy("ps")
    *known, future = ids_in(result.stdout)
    assert known == [*renamed, without_extensions]
    assert f"Process {future}: Python 3.16.0 is not supported" in result.stderr
    assert machine.dumped("server.py") == renamed


def test_ps_does_not_wake_a_process(machine, system_python):
    outer = machine.start(system_python.path, "-B", TARGETS / "server.py")
    outer.hear()
    pid = int(Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text())
    wait_until(lambda: Path(f"/proc/{pid}/syscall").read_text().split()[1:2] == ["0x0"])
    before = status_of(pid)["voluntary_ctxt_switches"]
    assert system_python.version in machine.memspy("ps").stdout
    assert status_of(pid)["voluntary_ctxt_switches"] == before


def test_a_process_that_blocks_its_readers_is_named_and_passed_over(machine, need, system_python):
    need(os.access("/dev/fuse", os.W_OK), "FUSE")
    os.mkdir("mount")
    script = TARGETS / "dead_file_server.py"
    stuck = machine.serve(Path("mount").absolute(), script=script)
    healthy = machine.serve("shop")

    result = machine.memspy("ps")
    assert re.search(rf"^ *{stuck}  root +\? ", result.stdout, re.MULTILINE)
    assert re.search(rf"^ *{healthy[0]}  root +{system_python.version}", result.stdout, re.M)
    assert f"Process {stuck}: no answer" in result.stderr
    said = machine.memspy("dump", "shop").stderr
    assert f"'shop' is process {healthy[0]} " in said
    assert re.search(rf"Process {stuck} .* may match too", said)


def test_what_permission_hides_is_said(machine, public_folder):
    theirs = machine.serve("port=8000", "shop")
    mine = machine.serve("shop", prefix=AS_NOBODY, script=public_folder / "server.py")
    copy = shutil.copy(MEMSPY, public_folder)

    def as_nobody(*arguments):
        command = [*machine.enter, *AS_NOBODY, "sh", "-c", '"$@" 2>&1; echo status $?', "sh", copy]
        return run(*command, *arguments, capture_output=True, text=True).stdout

    listing = as_nobody("ps")
    assert re.search(rf"^ *{theirs[0]}  root +\? .*%  \? ", listing, re.MULTILINE)
    assert re.search(rf"^ *{mine[0]}  nobody +3\.", listing, re.MULTILINE)
    assert f"Process {theirs[0]}: no permission" in listing
    assert "whether 1 other process runs Python" in listing
    assert re.search(r"port 8000, but .* sudo\nstatus 1", as_nobody("dump", ":8000"))
    assert ids_in(as_nobody("dump", "shop")) == theirs + mine
    run(*machine.enter, "mount", "-o", "remount,hidepid=2", "/proc")
    assert "/proc hides the processes of other users" in as_nobody("ps")


def test_a_word_means_one_tree_or_nothing(machine):
    web = machine.serve("web", "shop", "workers=2")
    jobs = machine.serve("jobs", "shop", "workers=2", "retitle")
    lone = machine.serve("my_cron.py")

    assert machine.dumped("web") == web
    assert machine.dumped(" Web\n") == web
    assert machine.dumped("jobs") == jobs, "the workers' titles lack the word"
    assert machine.dumped("my_cron") == lone
    message, listed = machine.refusal("attach", "shop")
    assert "not one tree" in message
    assert listed == [*web, jobs[0]]
    message, listed = machine.refusal("dump", "pool")
    assert f"All are under process {jobs[0]}" in message
    assert listed == jobs[1:]
    message, listed = machine.refusal("dump", "cron.py")
    assert "no Python process has the word 'cron.py'" in message
    assert listed == lone
    assert os.listdir() == []


def test_whatever_started_memspy_does_not_match(machine, system_python):
    program = "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))"
    wrapper = [system_python.path, "-c", program]
    assert "started this memspy" in machine.refusal("dump", "shop", prefix=wrapper)[0]
    shop = machine.serve("shop")
    assert machine.dumped("shop", prefix=wrapper) == shop


def test_a_port_means_its_listeners(machine):
    web = machine.serve("port=8000", "port6=8443", "workers=2")
    apart = machine.serve("port=8001", "workers=2", "own_sockets")
    machine.serve("port=8002", prefix=NEW_CONTAINER)

    assert machine.dumped(":8000") == machine.dumped(":8443") == web
    assert machine.refusal("dump", ":8001")[1] == apart[1:]
    assert "(1 in its namespace)" in machine.memspy("dump", ":8002").stdout
    assert "nothing listens on TCP port 800;" in machine.refusal("dump", ":800")[0]
    assert "a port is given as :8000" in machine.refusal("dump", "localhost:8000")[0]
    machine.serve("port=8000", prefix=NEW_CONTAINER)
    assert len(machine.refusal("dump", ":8000")[1]) == len(web) + 1


def test_a_port_of_another_program(machine, system_python):
    def listen_as(name, port, *words):
        program = (
            "import os, socket, sys\n"
            f"server = socket.create_server(('', {port}))\n"
            "server.set_inheritable(True)\n"
            "os.execv('/bin/sh', [sys.argv[1], '-c', 'echo $$; read line', *sys.argv[2:]])"
        )
        return machine.start(system_python.path, "-c", program, name, *words).hear()

    nginx = listen_as("nginx", 80)
    message = machine.refusal("dump", ":80")[0]
    assert re.search(rf"belongs to process {nginx} \(nginx.*not Python", message)
    machine.serve("port=80", "port6=8000", prefix=NEW_CONTAINER)
    message, listed = machine.refusal("dump", ":80")
    assert (listed[0], len(listed)) == (nginx, 2)
    listen_as("/usr/bin/docker-proxy", 8000, "-host-port", 8000, "-container-port", 8000)
    assert machine.dumped(":8000") == listed[1:]


def test_every_command_takes_a_target(machine):
    master, worker = machine.serve("shop", "port=8000", "workers=1")
    machine.serve("other")
    briefly = ["-d", 0.2, "--mode", "wall"]
    assert f"process {worker}" in machine.memspy("top", ":8000", *briefly).stdout
    assert f"process {worker}" in machine.memspy("attach", "-p", "shop", *briefly).stdout
    assert f"ok    process {master}" in machine.memspy("doctor", "shop").stdout
    heap = json.loads(machine.memspy("heap", ":8000", "--json").stdout)
    assert {each["pid"] for each in heap["processes"]} == {master, worker}
    leak = json.loads(machine.memspy("leak", "shop", "-d", 0.5, "--json").stdout)
    assert leak["workers"]["count"] == 2

    def watched(*target):
        daemons = json.loads(machine.memspy("status", *target, "--json").stdout)["daemons"]
        return [each["target_pid"] for each in daemons]

    machine.memspy("attach", worker, "--daemon", "--dir", "ring")
    assert (watched("shop"), watched("other")) == ([worker], [])
    assert "no daemon" in machine.refusal("stop", "other")[0]
    machine.memspy("stop", ":8000")
    assert watched() == []


def test_heap_tells_a_snapshot_from_a_word(machine):
    (pid,) = machine.serve("app.py", "shop", "saved", "gone.mheap")
    Path("app.py").write_text("pass")
    os.mkdir("shop")
    shutil.copy(next((ROOT / "tests" / "captures").rglob("*.mheap")), "saved")

    def command(operand):
        return json.loads(machine.memspy("heap", operand, "--json").stdout)["command"]

    assert command("app.py") == command("shop") != command("saved")
    assert "cannot read gone.mheap" in machine.refusal("heap", "gone.mheap")[0]
    assert f"is process {pid} " in machine.memspy("heap", "-p", "saved").stderr
    Path("notes").write_text("text")
    assert "notes is not a heap snapshot" in machine.refusal("heap", "notes")[0]
    assert "needs --core" in machine.refusal("dump", "notes")[0]


def test_a_bare_top_offers_the_list(machine, terminal):
    machine.serve("first")
    master, _ = machine.serve("second", "workers=1")
    terminal.open(*machine.enter, MEMSPY, "top", "--mode", "wall")
    assert len(ids_in(terminal.wait_for("q quit"))) == 3
    terminal.press("/", "second", "Enter", "Down", "Up", "Enter")
    terminal.wait_for(f"^Process {master} and 1 more")
    terminal.press("q")
    terminal.wait_for("status 0")
    assert terminal.is_as_a_shell_wants_it()


def test_leaving_the_list_restores_the_terminal(machine, terminal):
    terminal.open(*machine.enter, MEMSPY, "top")
    terminal.wait_for("No Python process was found")
    (pid,) = machine.serve()
    terminal.press("Enter", "r")
    terminal.wait_for(f"^ *{pid}  root")
    terminal.press("q")
    terminal.wait_for("status 0")
    assert terminal.is_as_a_shell_wants_it()


SCRIPT = "import sys, time\nprint(sys.executable, *sys.argv)\ntime.sleep(0.1)\nsys.exit(7)\n"


@pytest.mark.parametrize(
    ("name", "first_line", "mode", "expected"),
    [
        ("app.py", "", 0o644, "env/bin/python"),
        ("./app.py", "", 0o755, "env/bin/python"),
        ("./app.py", "#!/usr/bin/python3\n", 0o644, "env/bin/python"),
        ("./app.py", "#!/usr/bin/python3\r\n", 0o755, "env/bin/python"),
        ("app.py", "#!/usr/bin/python3\n", 0o755, "env/bin/python"),
        ("./app.py", "#!/usr/bin/python3\n", 0o755, "/usr/bin/python3"),
    ],
)
def test_run_starts_a_script_with_python(system_python, name, first_line, mode, expected):
    Path("env/bin").mkdir(parents=True)
    Path("env/bin/python").symlink_to(system_python.path)
    Path(name).write_text(first_line + SCRIPT)
    Path(name).chmod(mode)
    environment = {**os.environ, "VIRTUAL_ENV": str(Path("env").absolute()), "PATH": "/usr/bin"}
    result = memspy("run", "-o", "a.mspy", name, "-o", "b", status=7, env=environment)
    assert result.stdout == f"{Path(expected).absolute()} {name} -o b\n"


def test_run_finds_python_and_scripts_on_the_path(system_python):
    os.mkdir("bin")
    Path("app.py").write_text(SCRIPT)
    path = {"env": {"PATH": str(Path("bin").absolute())}}
    assert "cannot run python3" in complaint("run", "app.py", status=127, **path)
    assert "cannot run absent.py" in complaint("run", "absent.py", status=127, **path)
    Path("bin/python").symlink_to(system_python.path)
    assert "/bin/python app.py" in memspy("run", "app.py", status=7, **path).stdout
    Path("bin/app.py").write_text(f"#!{system_python.path}\n{SCRIPT}")
    Path("bin/app.py").chmod(0o755)
    assert "/bin/app.py" in memspy("run", "app.py", status=7, **path).stdout
