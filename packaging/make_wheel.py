"""make_wheel.py STATIC VERSION CPU: packs a static memspy as a wheel, in the same folder.

The wheel has no Python code. Installers put the program itself among the environment's scripts.
"""

import base64
import hashlib
import stat
import sys
import zipfile
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent
# The file needs no libc, so these are the oldest tags that both CPUs have. pip before 20.3 knows
# only the first.
PLATFORMS = ["manylinux2014", "manylinux_2_17", "musllinux_1_1"]


def metadata(version: str) -> str:
    return f"""\
Metadata-Version: 2.1
Name: memspy
Version: {version}
Summary: A profiler for Python processes that are already running
License: MIT; the libraries in the program have their own, some of them LGPL
Classifier: Environment :: Console
Classifier: Operating System :: POSIX :: Linux
Classifier: Topic :: Software Development :: Debuggers
Description-Content-Type: text/markdown

{(SOURCE / "README.md").read_text(encoding="utf-8")}
## In this wheel

{(SOURCE / "packaging/lacks.txt").read_text(encoding="utf-8")}"""


def description(platforms: list[str]) -> str:
    tags = "".join(f"Tag: py3-none-{each}\n" for each in platforms)
    return f"Wheel-Version: 1.0\nGenerator: memspy\nRoot-Is-Purelib: false\n{tags}"


def record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
    return f"{name},sha256={digest.decode()},{len(content)}\n"


def make_wheel(static: Path, version: str, cpu: str) -> Path:
    platforms = [f"{each}_{cpu}" for each in PLATFORMS]
    data, info = f"memspy-{version}.data", f"memspy-{version}.dist-info"
    program = f"{data}/scripts/memspy"
    files = {
        program: static.read_bytes(),
        f"{data}/data/share/man/man1/memspy.1": (SOURCE / "man/memspy.1").read_bytes(),
        f"{info}/licenses/NOTICES": Path(f"{static}.licences").read_bytes(),
        f"{info}/METADATA": metadata(version).encode(),
        f"{info}/WHEEL": description(platforms).encode(),
    }
    record = "".join(record_line(*each) for each in files.items()) + f"{info}/RECORD,,\n"
    files[f"{info}/RECORD"] = record.encode()

    wheel = static.with_name(f"memspy-{version}-py3-none-{'.'.join(platforms)}.whl")
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (stat.S_IFREG | (0o755 if name == program else 0o644)) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return wheel


if __name__ == "__main__":
    print("Made", make_wheel(Path(sys.argv[1]), sys.argv[2], sys.argv[3]))
