"""Every binary must be one that the machines and Pythons of the wheel's tags can load."""

import re
from collections.abc import Iterator

from wheelweld.checking import known_names
from wheelweld.checking.findings import Code, Finding
from wheelweld.checking.module_names import misnamed_modules
from wheelweld.checking.subject import Subject

_EXTENSION_MODULE = re.compile(r"\.(?:cpython-[^./]+|abi3t?)\.so$|\.pyd$")


def bad_binaries(subject: Subject) -> Iterator[Finding]:
    archive, fix = subject.archive, "build it again, for the wheel's platform"
    if any(platform.startswith(("macosx", "ios", "pyodide")) for platform in archive.platforms):
        return
    machines = {
        machine
        for ending, machine in known_names.MACHINES.items()
        if any(platform.endswith(ending) for platform in archive.platforms)
    }
    known = machines or archive.platforms == ["any"]
    misnamed = dict(m for view in subject.wheel.views for m in misnamed_modules(archive, view))
    for member in archive.members:
        binary = archive.binary(member)
        if why := archive.unreadable.get(member):
            yield Finding(Code.BAD_BINARY, member, f"cannot be loaded: {why}", fix)
        elif binary is None and _EXTENSION_MODULE.search(member):
            message = "is named as an extension module but is no shared library"
            yield Finding(Code.BAD_BINARY, member, message, fix)
        elif binary and binary.is_module and known and binary.machine not in machines:
            message = f"is for {binary.machine}, and the wheel for {archive.platforms[0]}"
            yield Finding(Code.BAD_BINARY, member, message, fix)
        elif why := misnamed.get(member):
            retag = "build it with the wheel's Python, or correct the wheel's tags"
            yield Finding(Code.BAD_BINARY, member, why, retag)
