"""The Kubernetes example's own command, capabilities and namespaces, without a cluster."""

import importlib
import importlib.util
import os
import re
import shlex
import subprocess
from pathlib import Path

from daemons import metrics
from harness import MEMSPY, ROOT, wait_until
from pyroscope import Pyroscope

EXAMPLE = ROOT / "examples" / "kubernetes"


def test_the_sidecar_waits_for_its_application(root, need, launch, system_python, public_folder):
    need(importlib.util.find_spec("yaml"), "PyYAML")
    deployment = importlib.import_module("yaml").safe_load(
        (EXAMPLE / "deployment.yaml").read_text()
    )
    pod = deployment["spec"]["template"]["spec"]
    sidecar = pod["containers"][1]
    assert pod["shareProcessNamespace"]
    server = Pyroscope()
    Path("token").write_text("s3cret")
    here = {
        "--dir": "captures",
        "--listen": "0",
        "--token-file": "token",
        "--push": server.url,
        "--label": "pod=web-0",
    }
    parts = (each.partition("=") for each in sidecar["args"])
    arguments = [f"{name}{sign}{here.pop(name, value)}" for name, sign, value in parts]
    assert here == {}
    added = sidecar["securityContext"]["capabilities"]["add"]
    watcher = [
        *("unshare", "--mount", "setpriv", "--no-new-privs"),
        "--bounding-set=-all," + ",".join(f"+{each.lower()}" for each in added),
        *(MEMSPY, *arguments, "--push-interval=1"),
    ]
    application = [
        *("unshare", "--mount", "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"),
        *(system_python.path, "-B", public_folder / "shares.py", "gunicorn"),
    ]
    Path("pod").write_text(
        f"{shlex.join(map(str, watcher))} &\nread go\n{shlex.join(map(str, application))}\n"
    )
    process = launch(
        *("unshare", "--pid", "--kill-child", "--mount-proc", "sh", "pod"),
        env={**os.environ, "no_proxy": "*"},
        stderr=subprocess.PIPE,
    ).process
    with process.stderr as log:
        assert b"waiting for one" in log.readline()
        process.stdin.write(b"\n")
        assert b"'gunicorn' is process" in log.readline()
        assert b"is watching" in log.readline()
        address = re.search(r"http://(.*)/", log.readline().decode())[1]
        upload = wait_until(server.taken, "an upload")[0]
        assert (upload.service, upload.labels) == ("web", {"pod": "web-0"})
        assert metrics(address, Authorization="Bearer s3cret")["memspy_processes"] == 1
    server.close()
