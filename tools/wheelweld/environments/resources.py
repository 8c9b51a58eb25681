"""The cores and the memory that this process may use."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

# For cgroup v2 and v1: the controller, its file with the limit, and the line of memory.stat that
# counts what cannot be freed.
_CGROUPS = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}


def usable_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def available_memory(root: Path = Path("/")) -> int | None:
    """In bytes, or None if unknown. In a container the limit counts, and not the machine's size."""
    if sys.platform == "win32":
        import ctypes

        status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX, which starts with its own size
        return int(status[2]) if ctypes.windll.kernel32.GlobalMemoryStatusEx(status) else None
    try:
        on_machine = _number_in(root / "proc/meminfo", "MemAvailable:") * 1024
    except (OSError, ValueError):
        return None
    return min([on_machine, *_left_in_cgroups(root)])


def _left_in_cgroups(root: Path) -> Iterator[int]:
    """Of the process's own and each one above it. A container may see only the topmost."""
    memberships = root / "proc/self/cgroup"
    for line in memberships.read_text("utf-8").splitlines() if memberships.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller not in _CGROUPS:
            continue
        limit, used = _CGROUPS[controller]
        own = PurePosixPath(path.lstrip("/"))
        for group in (own, *own.parents):
            folder = root / "sys/fs/cgroup" / controller / group
            with suppress(OSError, ValueError):  # it has no limit
                most = int((folder / limit).read_text("ascii"))
                yield max(most - _number_in(folder / "memory.stat", used), 0)


def _number_in(file: Path, key: str) -> int:
    match = re.search(rf"^{key} +(\d+)", file.read_text("ascii"), re.MULTILINE)
    return int(match[1] if match else "")
