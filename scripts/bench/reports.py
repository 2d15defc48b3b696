"""The size of a capture, and the time that its reports take."""

from __future__ import annotations

import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from tools import MEMSPY
from trial import CORES, Target

FORMATS = ["html", "svg", "collapsed", "speedscope", "pprof", "chrome", "text"]
SAMPLES_IN_AN_HOUR = 360_000
FAST_RATE = 8000
CHROMIUM_FLAGS = [
    "--headless",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--window-size=1400,1200",
]
BROWSER_START_SECONDS = 1


def run(*command: object) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout


def hourly_size(target: Target, *options: str) -> float:
    """In megabytes, from half a minute at 100 Hz. New stacks get rarer, so this errs high."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "a.mspy")
        run(MEMSPY, "attach", target.pid, "-d", 30, "-o", path, *options)
        return path.stat().st_size * 120 / 1e6


def seconds_to_write(capture: Path, output: Path, kind: str) -> float:
    output.unlink(missing_ok=True)
    start = time.monotonic()
    run(MEMSPY, "report", capture, "-f", kind, "-o", output)
    return time.monotonic() - start


def seconds_to_open(page: Path) -> float:
    """From the start of loading to the first full picture, by the page's own clock."""
    options = webdriver.ChromeOptions()
    for flag in CHROMIUM_FLAGS + ["--no-sandbox"] * (not os.geteuid()):
        options.add_argument(flag)
    pinned = os.sched_getaffinity(0)
    os.sched_setaffinity(0, CORES)
    with webdriver.Chrome(
        service=Service(shutil.which("chromedriver")), options=options
    ) as browser:
        os.sched_setaffinity(0, pinned)
        time.sleep(BROWSER_START_SECONDS)
        browser.get(page.as_uri())
        while not (ready := browser.execute_script("return document.body.dataset.ready")):
            time.sleep(0.1)
    return int(ready) / 1000


def conversion_rows(target: Target, rounds: range) -> Iterator[tuple[str, ...]]:
    """An hour's worth of samples is taken at a higher rate. Ten hours are ten copies of it."""
    with tempfile.TemporaryDirectory() as folder:
        hour, ten, output = (Path(folder, name) for name in ("hour.mspy", "ten", "output.html"))
        length = SAMPLES_IN_AN_HOUR / FAST_RATE * 1.05
        run(MEMSPY, "attach", target.pid, "-r", FAST_RATE, "-d", f"{length:.0f}", "-o", hour)
        ten.mkdir()
        for number in range(10):
            shutil.copy(hour, ten / f"ring-20260301T00000{number}.000Z.mspy")
        for kind in FORMATS:
            long = statistics.median(seconds_to_write(ten, output, kind) for _ in rounds[:3])
            short = statistics.median(seconds_to_write(hour, output, kind) for _ in rounds)
            size = f"{output.stat().st_size / 1e6:.1f} MB"
            yield kind, f"{short:.2f} s", size, f"{long:.2f} s ({long / short:.1f}×)"
            if kind == "html":
                opening = statistics.median(seconds_to_open(output) for _ in rounds[:3])
                yield "opening it in Chromium", f"{opening:.2f} s", "", ""
