"""Times `wheelweld check`, the whole process, on wheels that hold a package once for each major.

Beside it runs `wheel unpack`, the usual way to verify a wheel's hashes, which checks nothing else.
Run `python benchmarks/check.py`, on Linux or macOS. The exit status is 1 if a target is missed.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from wheel.wheelfile import WheelFile

from merge_wheels import Stamp, merge, stamp_wheel

SMALL, LARGE = 5_000, 50_000
MOST_SECONDS = 10.0
MOST_GROWTH = 12.0  # for ten times the members

STAMPS = (Stamp(12, "12.9", "12.9.4", "12.9.4"), Stamp(13, "13.0", "13.0.3", "13.0.3"))


def package(members: int, major: int) -> dict[str, str]:
    """Folders of modules with their stubs, .pxd files and headers. All differ between majors."""
    files = {"__init__.py": "", "py.typed": ""}
    for number in range(members // 4):
        folder, name, value = f"p{number // 25}", f"m{number}", f"{major}{number}"
        files |= {
            f"{folder}/__init__.py": "",
            f"{folder}/{name}.py": f"VALUE = {value}\n",
            f"{folder}/{name}.pyi": f"VALUE: int  # {value}\n",
            f"{folder}/{name}.pxd": f'cdef extern from "{name}.h":\n    int V{value}\n',
            f"{folder}/{name}.h": f'#include "stdio.h"\n#define V{value} 1\n',
        }
    return files


def write(folder: Path, files: dict[str, str]) -> Path:
    folder.mkdir(parents=True)
    described = {
        "METADATA": "Metadata-Version: 2.1\nName: big\nVersion: 1.0\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    with WheelFile(path := folder / "big-1.0-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(f"big/{name}", text)
        for name, text in described.items():
            wheel.writestr(f"big-1.0.dist-info/{name}", text)
    return path


def in_folders(folder: Path, members: int) -> Path:
    """As cuda-core's own script merges, with big/cu12/ and big/cu13/."""
    builds = {stamp.cuda_major: package(members // 2, stamp.cuda_major) for stamp in STAMPS}
    files = {f"cu{major}/{name}": text for major in builds for name, text in builds[major].items()}
    return write(folder, {"__init__.py": "", **files})


def welded(folder: Path, members: int) -> Path:
    builds = []
    for stamp in STAMPS:
        own = folder / str(stamp.cuda_major)
        # The merger adds visible copies of stubs, .pxd files and headers.
        plain = write(own / "plain", package(members * 2 // 7, stamp.cuda_major))
        builds.append(stamp_wheel(plain, stamp, own))
    return merge(builds, folder).wheel


def cpu_seconds(*arguments: str | Path, folder: Path, expected: str) -> float:
    before = os.times()
    command = [sys.executable, "-m", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    after = os.times()
    if expected not in done.stdout:
        raise SystemExit(done.stdout + done.stderr)
    return sum(after[2:4]) - sum(before[2:4])


def main() -> int:
    met = True
    for make in (in_folders, welded):
        seconds = {}
        for members in (SMALL, LARGE):
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name)
                wheel = make(folder / "wheel", members)
                with WheelFile(wheel) as archive:
                    count = len(archive.namelist())
                ours = cpu_seconds("wheelweld", "check", wheel, folder=folder, expected="12, 13")
                theirs = cpu_seconds("wheel", "unpack", wheel, folder=folder, expected="OK")
            seconds[members] = ours
            ratio = f"{ours / theirs:.2f}x wheel unpack"
            print(f"{make.__name__:10} {count:6} members  {ours:5.2f} CPU s  {ratio}", flush=True)
        met &= seconds[LARGE] < min(MOST_SECONDS, MOST_GROWTH * seconds[SMALL])
    print(f"targets ({MOST_SECONDS:.0f} CPU s, in step with size): {'met' if met else 'MISSED'}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
