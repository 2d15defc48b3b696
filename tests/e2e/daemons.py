"""Asks after daemons, through `memspy status` and over HTTP."""

import http.client
import json

from harness import PATIENCE, memspy, wait_until


def status(target):
    daemons = json.loads(memspy("status", "--json").stdout)["daemons"]
    return next((each for each in daemons if each["target_pid"] == target.pid), None)


def wait_for_samples(target, more=20):
    before = status(target)["samples"]
    wait_until(lambda: status(target)["samples"] >= before + more, "the daemon to sample")


def get(address, path, method="GET", body=None, **headers):
    connection = http.client.HTTPConnection(address, timeout=PATIENCE)
    connection.request(method, path, body, headers)
    response = connection.getresponse()
    return response.status, response.read()


def metrics(address, **headers):
    lines = get(address, "/metrics", **headers)[1].decode().splitlines()
    return {line.split()[0]: float(line.split()[1]) for line in lines if line[0] != "#"}
