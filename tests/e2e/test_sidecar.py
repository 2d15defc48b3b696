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
    pairs = (each.split("=", 1) for each in sidecar["args"])
    arguments = [f"{name}={here.pop(name, value)}" for name, value in pairs]
    assert here == {}
    added = sidecar["securityContext"]["capabilities"]["add"]
    watcher = [
        *("unshare", "--mount", "setpriv", "--no-new-privs"),
        "--bounding-set=-all," + ",".join(f"+{each.lower()}" for each in added),
        *(EXAMPLE / "sidecar", *arguments, "--push-interval=1"),
    ]
    application = [
        *("unshare", "--mount", "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"),
        *(system_python.path, "-B", public_folder / "shares.py", "gunicorn"),
    ]
    Path("pod").write_text(
        f"{shlex.join(map(str, watcher))} &\nsleep 0.3\n{shlex.join(map(str, application))}\n"
    )
    settings = {each["name"]: each.get("value", "") for each in sidecar["env"]}
    settings.update(PATH=f"{Path(MEMSPY).parent}:{os.environ['PATH']}", no_proxy="*")
    process = launch(
        *("unshare", "--pid", "--kill-child", "--mount-proc", "sh", "pod"),
        env={**os.environ, **settings},
        stderr=subprocess.PIPE,
    ).process
    with process.stderr as log:
        assert b"is watching" in log.readline()
        address = re.search(r"http://(.*)/", log.readline().decode())[1]
        upload = wait_until(server.taken, "an upload")[0]
        assert (upload.service, upload.labels) == ("web", {"pod": "web-0"})
        assert metrics(address, Authorization="Bearer s3cret")["memspy_processes"] == 1
    server.close()
