"""Small wheels with one fault each, for the tests of `wheelweld check`."""

import struct
import subprocess
import tempfile
import zipfile
from functools import cache, partial
from pathlib import Path

from support import wheels
from wheelweld.checking.flow import check

LINUX = "cp311-cp311-manylinux_2_28_x86_64"
WINDOWS = "cp311-cp311-win_amd64"
SO = ".cpython-311-x86_64-linux-gnu.so"
PYD = ".cp311-win_amd64.pyd"

# Stored, so that a test can find a member's bytes and damage them.
make_wheel = partial(wheels.make_wheel, tag=LINUX, compression=zipfile.ZIP_STORED)


def findings(wheel, *args, **options):
    """The code of each finding, with each of its files."""
    (report,) = check([wheel], *args, **options)
    assert all(finding.message and finding.fix for finding in report.findings)
    return [(finding.code, file) for finding in report.findings for file in finding.files]


@cache
def elf(*needed, exports="PyInit__ext", imports="", rpath="", runpath="", soname=""):
    """A shared library from the real linker. `exports` and `imports` are lists of words."""
    source = "".join(f"void {name}(void);" for name in imports.split())
    calls = "".join(f"{name}();" for name in imports.split())
    source += "".join(f"void {name}(void) {{{calls}}}" for name in exports.split())
    command = ["gcc", "-shared", "-fPIC", "-nostdlib", "-o", "out", "-xc", "-", "-xnone"]
    command += [f"-Wl,-soname,{soname}"] if soname else []
    command += [f"-Wl,--disable-new-dtags,-rpath,{rpath}"] if rpath else []
    command += [f"-Wl,--enable-new-dtags,-rpath,{runpath}"] if runpath else []
    with tempfile.TemporaryDirectory() as folder:
        for index, name in enumerate(needed):
            Path(folder, f"{index}.so").write_bytes(elf(exports="", soname=name))
            command += ["-Wl,--no-as-needed", f"{index}.so"]
        subprocess.run(command, input=source, text=True, cwd=folder, check=True)
        return Path(folder, "out").read_bytes()


def pe(*needed, exports="PyInit__ext", machine=0x8664):
    """A DLL with tables and no code, where there is no MinGW. The wine tier links real ones.

    Each of `needed` is a DLL's name, and then the words that are imported from it.
    """
    base, data = 0x1000, bytearray()

    def put(content):
        address = base + len(data)
        data.extend(content + bytes(-len(content) % 8))
        return address

    def text(string, hint=b""):
        return put(hint + string.encode() + b"\0")

    descriptors = b""
    for dll, *symbols in map(str.split, needed):
        names = [text(symbol, hint=b"\0\0") for symbol in symbols or ["something"]]
        thunks = struct.pack(f"<{len(names) + 1}Q", *names, 0)
        descriptors += struct.pack("<5I", put(thunks), 0, 0, text(dll), put(thunks))
    imports = (put(descriptors + bytes(20)), len(descriptors) + 20) if needed else (0, 0)

    names = [text(name) for name in sorted(exports.split())]
    count = len(names)
    tables = [
        put(struct.pack(f"<{count}I", *names)),  # Any distinct addresses will do for the code.
        put(struct.pack(f"<{count}I", *names)),
        put(struct.pack(f"<{count}H", *range(count))),
    ]
    exported = put(struct.pack("<12x7I", text("x.dll"), 1, count, count, *tables)), 40

    data.extend(bytes(-len(data) % 0x200))
    header = b"MZ" + struct.pack("<58xI", 64) + b"PE\0\0"
    header += struct.pack("<HH12xHH", machine, 1, 240, 0x2022)
    header += struct.pack(
        "<H22xQII16xII44xI", 0x20B, 1 << 32, base, 0x200, base + len(data), 0x200, 16
    )
    header += struct.pack("<4I112x", *exported, *imports)
    header += struct.pack("<8s4I12xI", b".rdata", len(data), base, len(data), 0x200, 0x40000040)
    return header.ljust(0x200, b"\0") + bytes(data)
