"""The includes follow the layers of docs/architecture.md, and form no cycle."""

import graphlib
import re
from functools import cache

from harness import ROOT

HEADERS = ROOT / "include/memspy"
FILES = [*ROOT.glob("src/*/*.c"), *HEADERS.glob("*/*.h")]

# What a sample, a dump and a heap snapshot are, without the code that reads them from a target.
SAMPLE_TYPES = "sample/stats.h sample/sizes.h memory/terms.h"
DUMP_TYPES = "dump/findings.h sample/sample.h sample/label.h python/place.h target/descriptions.h"
HEAP_TYPES = "heap/snapshot.h"

# Each layer may also include base, and itself.
MAY_INCLUDE = {
    "base": "",
    "target": "",
    "python": "target",
    "native": "target",
    "alloc": "target python",
    "sample": "target python native",
    "memory": "target python native alloc sample",
    "dump": "target python native sample",
    "heap": "target python alloc",
    "profile": f"{SAMPLE_TYPES} {DUMP_TYPES}",
    "analysis": f"profile {SAMPLE_TYPES} {HEAP_TYPES}",
    "report": f"profile analysis heap/snapshot_file.h {SAMPLE_TYPES} {DUMP_TYPES} {HEAP_TYPES}",
    "top": f"profile analysis report {SAMPLE_TYPES}",
    "net": "",
    "record": "target python native sample memory dump profile",
    "daemon": "target python native sample memory dump profile analysis record report net",
    "cli": "target python native sample memory dump heap profile analysis report top net record "
    "daemon",
}


@cache
def includes(path):
    return {HEADERS / name for name in re.findall(r'#include "memspy/(.*)"', path.read_text())}


def all_includes(path):
    return includes(path).union(*map(all_includes, includes(path)))


def name_of(path):
    return f"{path.parent.name}/{path.name}"


def module_of(path):
    """A source file with no header of its own is a part of the module that declares its code."""
    own = HEADERS / path.parent.name / f"{path.stem}.h"
    defined = re.findall(r"^(?!static)\w[^(\n]*\b(ms_\w+)\(", path.read_text(), re.MULTILINE)
    candidates = sorted(all_includes(path)) if defined and not own.exists() else []
    declaration = rf"^\w[^(\n]*\b({'|'.join(defined)})\("
    declaring = [each for each in candidates if re.search(declaration, each.read_text(), re.M)]
    return name_of([*declaring, path][0].with_suffix(""))


def test_includes_follow_the_layers():
    assert {path.parent.name for path in FILES} == set(MAY_INCLUDE)
    forbidden = [
        f"{name_of(path)} includes {name_of(header)}"
        for path in FILES
        for header in all_includes(path)
        if not {header.parent.name, name_of(header)}
        & {"base", path.parent.name, *MAY_INCLUDE[path.parent.name].split()}
    ]
    assert forbidden == []


def test_modules_form_no_cycle():
    uses = {}
    for path in FILES:
        module = module_of(path)
        uses.setdefault(module, set()).update({*map(module_of, includes(path))} - {module})
    assert len([*graphlib.TopologicalSorter(uses).static_order()]) == len(uses)
