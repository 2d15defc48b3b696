"""These tests change the kernel's settings and systemd's units, so they run only in a guest."""

import shutil
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parents[1]
sys.path += [str(TESTS), str(TESTS / "e2e")]

from e2e.conftest import (  # noqa: E402, F401
    background,
    in_own_folder,
    launch,
    public_folder,
    start,
    system_python,
)
from harness import MEMSPY  # noqa: E402


def pytest_sessionfinish(session):
    """A guest has all that its tests need, so a skip means that it was set up wrongly."""
    if session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session", autouse=True)
def in_guest():
    assert Path("/run-job").exists(), "run these with `scripts/test-platforms kernels`"
    shutil.copy(MEMSPY, "/usr/bin/memspy")
