"""Finds the interpreters to test against."""

import functools
import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness import ON_MUSL, TOOLS

RELEASES = ["3.8", "3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15"]

# scripts/platforms/musl-python builds these. The first stands in for the system's on musl.
WITH_MUSL = [TOOLS / f"python-musl-{release}" / "bin" / "python3" for release in ("3.13", "3.9")]
SYSTEM = str(WITH_MUSL[0]) if ON_MUSL else "/usr/bin/python3"
WITH_SHARED_LIBRARY = TOOLS / "python-3.9" / "bin" / "python-shared"
WITH_LOOPS = [TOOLS / f"loops-3.{minor}" / "bin" / "python" for minor in (8, 10, 12, 14)]

DESCRIBE = """
import json, platform, sys, sysconfig
print(json.dumps([platform.python_version(), sys.version_info[1], sys.prefix,
                  bool(sysconfig.get_config_var("Py_GIL_DISABLED"))]))
"""


@dataclass(frozen=True)
class Interpreter:
    origin: str
    path: str
    version: str
    minor: int
    prefix: str
    free_threaded: bool

    @property
    def release(self):
        return f"3.{self.minor}{'t' if self.free_threaded else ''}"

    def __str__(self):
        return f"{self.origin}-{self.release}"


def describe(origin, path):
    result = subprocess.run([path, "-c", DESCRIBE], capture_output=True, text=True, check=False)
    if result.returncode:
        return None
    return Interpreter(origin, str(path), *json.loads(result.stdout))


def candidates():
    if ON_MUSL:
        yield from (("musl", path) for path in WITH_MUSL)
        return
    yield "system", SYSTEM
    for release in RELEASES:
        yield "conda", TOOLS / f"python-{release}" / "bin" / "python"
    yield "shared", WITH_SHARED_LIBRARY
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for path in sorted(pyenv.glob("versions/3.*/bin/python")):
        yield "pyenv", path
    for release in RELEASES:
        path = shutil.which(f"python{release}")
        if path and pyenv not in Path(path).parents:
            yield "path", path


@functools.cache
def present():
    found = {}
    for origin, path in candidates():
        real = os.path.realpath(path)
        if real not in found and os.path.exists(real):
            found[real] = describe(origin, path)
    return [each for each in found.values() if each and each.release in RELEASES]


def selected(among=None):
    """Those present, or just the ones that MEMSPY_PYTHONS names, as in "system,conda-3.9"."""
    names = os.environ.get("MEMSPY_PYTHONS", "").split(",")
    among = present() if among is None else among
    return [each for each in among if names == [""] or {each.origin, str(each)} & set(names)]


def with_loops():
    """Those that have gevent and uvloop."""
    paths = [("system", Path(SYSTEM)), *(("conda", path) for path in WITH_LOOPS)]
    return selected([describe(origin, path) for origin, path in paths if path.exists()])


def missing():
    if ON_MUSL:
        return []
    return [each for each in RELEASES if each not in {python.release for python in present()}]
