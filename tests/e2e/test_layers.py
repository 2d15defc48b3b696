"""Includes point up the picture in docs/architecture.md, never down."""

import re

from harness import ROOT

MAY_INCLUDE = {
    "base": "",
    "target": "base",
    "python": "base target",
    "native": "base target",
    "sample": "base target python native",
    "memory": "base target python native sample",
    "explain": "base target python native sample",
    "profile": "base target/sources.h python/plumbing.h native sample memory/terms.h memory/news.h "
    "explain/findings.h",
    "heap": "base target python native",
    "report": "base profile heap/findings.h heap/snapshot.h",
    "top": "base profile report",
    "daemon": "base target",
    "net": "base",
    "cli": "base target native/debuginfod.h sample memory explain heap profile report top "
    "daemon net",
}


def test_includes_follow_the_layers():
    files = [*ROOT.glob("src/*/*.c"), *ROOT.glob("include/memspy/*/*.h")]
    assert files
    strays = [
        f"{path.relative_to(ROOT)} includes {layer}/{name}"
        for path in files
        for layer, name in re.findall(r'#include "memspy/(\w+)/(.*)"', path.read_text())
        if not {layer, f"{layer}/{name}"}
        & {path.parent.name, *MAY_INCLUDE[path.parent.name].split()}
    ]
    assert strays == []
