"""Time the merger beside `wheel unpack` twice plus `wheel pack`, and measure its memory.

    python benchmarks/merge.py [--runs N] [speed] [memory] [import]

Needs Linux or macOS, and the `tests` dependency group. Exits 1 if a target is missed.
"""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from wheel.wheelfile import WheelFile

from merge_wheels import Stamp, merge, stamp_wheel
from merge_wheels._errors import Faults
from merge_wheels._read.archive import Archive
from merge_wheels._read.wheel import open_wheel
from merge_wheels._write.wheel import write_wheel
from support.cuda_core import split_pair

Row = tuple[str, str, str, bool]  # case, figures, target, whether it is met

# A child's peak memory starts at its parent's, so a bare interpreter does the starting.
LAUNCHER = """
import os, sys, time
quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_WRONLY, 0) for fd in (1, 2)]
command = [sys.executable, *sys.argv[1:]]
start = time.perf_counter()
child = os.posix_spawn(sys.executable, command, os.environ, file_actions=quiet)
_, status, usage = os.wait4(child, 0)
peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak)
sys.exit(os.waitstatus_to_exitcode(status))
"""

TIMED_IMPORT = """
import contextlib, cuda.bindings, sys, time
for name in sys.argv[1:]:
    start = time.perf_counter()
    if name == "driver":
        with contextlib.suppress(OSError):
            sys.modules["ctypes"].CDLL("libcuda.so.1")
    else:
        __import__(name)
    print(1e3 * (time.perf_counter() - start))
"""


class Cost(NamedTuple):
    wall: float
    cpu: float
    peak: float  # bytes


def run_python(*arguments: object) -> Cost:
    """What a whole Python process costs."""
    command = [sys.executable, "-S", "-c", LAUNCHER, *map(str, arguments)]
    return Cost(*map(float, subprocess.check_output(command).split()))


def unpack_and_pack(pair: list[Path], work: Path) -> Cost:
    """What a merge script does: both builds end up in one tree, which is packed again."""
    steps = [run_python("-m", "wheel", "unpack", w, "-d", work / w.parent.name) for w in pair]
    first, second = (next((work / wheel.parent.name).iterdir()) for wheel in pair)
    (second / "cuda").rename(first / "cuda/second")
    steps.append(run_python("-m", "wheel", "pack", first, "-d", work))
    wall, cpu, peak = zip(*steps, strict=True)
    return Cost(sum(wall), sum(cpu), max(peak))


def multiplied(pair: list[Path], times: int, folder: Path) -> list[Path]:
    """The pair with `times` copies of its package. The merger checks each copy on its own."""
    wheels = []
    for path in pair:
        archive = Archive(path)
        wheel = open_wheel(archive, Faults())
        files = {f"{wheel.name.stem}.dist-info/{name}": m for name, m in wheel.info.items()}
        for copy in range(times):
            files |= {
                n.replace("cuda/core/", f"cuda/core{copy}/"): m for n, m in wheel.root.items()
            }
        wheels.append(write_wheel(folder / path.parent.name, wheel.name, files, [archive]))
    return wheels


def generated_pair(folder: Path, files: dict[str, str], big_megabytes: int = 0) -> list[Path]:
    """Two wheels of `files`, with `{major}` filled in, and a library that does not compress."""
    wheels = [folder / f"cu{major}/pkg-1.0-py3-none-any.whl" for major in (12, 13)]
    for major, path in enumerate(wheels, start=12):
        path.parent.mkdir(parents=True)
        with WheelFile(path, "w") as wheel:
            wheel.writestr("pkg-1.0.dist-info/METADATA", "Name: pkg\nVersion: 1.0\n")
            wheel.writestr("pkg-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
            for name, text in files.items():
                wheel.writestr(name, text.format(major=major))
            if big_megabytes:
                block = random.Random(major).randbytes(10**6)
                wheel.writestr(f"pkg.libs/libbig-{major}.so", block * big_megabytes)
    return wheels


def speed(work: Path, runs: int) -> Iterator[Row]:
    real = split_pair()
    run_python("-m", "wheelweld", "merge", *real, "-o", work / "warm")
    unpack_and_pack(real, work / "warm")
    for case, pair, target in (
        ("real pair", real, 8),
        ("10 x that", multiplied(real, 10, work / "large"), 20),
    ):
        timings = []
        for _ in range(runs):
            out = work / "out"
            timings.append(
                (
                    unpack_and_pack(pair, out),
                    run_python("-m", "merge_wheels", *pair, "-o", out / "a"),
                    run_python("-m", "wheelweld", "merge", *pair, "-o", out / "b"),
                )
            )
            shutil.rmtree(out)
        before, alone, through = (
            Cost(*map(median, zip(*costs, strict=True))) for costs in zip(*timings, strict=True)
        )
        for command, cost in (("merge_wheels", alone), ("wheelweld merge", through)):
            ratio = before.wall / cost.wall
            figures = f"{cost.wall:.3f} s against {before.wall:.2f} s: {ratio:.1f}x"
            figures += f" (CPU {cost.cpu:.2f} s against {before.cpu:.2f} s)"
            yield f"{case}, {command}", figures, f"{target}x", ratio >= target


def memory(work: Path, runs: int) -> Iterator[Row]:
    for case, make in (
        ("140 x the real pair", lambda: multiplied(split_pair(), 140, work / "in")),
        ("two 500 MB libraries", lambda: generated_pair(work / "in", {}, 500)),
    ):
        pair = make()
        run_python("-m", "merge_wheels", *split_pair(), "-o", work / "warm")
        size = sum(wheel.stat().st_size for wheel in pair)
        seconds, _, peak = run_python("-m", "merge_wheels", *pair, "-o", work / "in/out")
        shutil.rmtree(work / "in")
        figures = f"{peak / 1e6:.0f} MB peak for {size / 1e9:.2f} GB, in {seconds:.1f} s"
        yield case, figures, "64 MB", peak < 64e6


def import_time(work: Path, runs: int) -> Iterator[Row]:
    """Stand-in bindings import nothing. Standard modules and loading the driver are timed apart."""
    for count, bindings in ((1, True), (25, True), (1, False)):
        files = {f"pkg/m{at}.py": "MAJOR = {major}" for at in range(count)}
        files["pkg/__init__.py"] = "".join(f"from . import m{at}\n" for at in range(count))
        folder = work / f"{count}-{bindings}"
        pair = generated_pair(folder / "in", files)
        if not bindings:
            stamps = (Stamp(major, f"{major}.0", None, None) for major in (12, 13))
            pair = [
                stamp_wheel(w, s, folder / s.toolkit) for w, s in zip(pair, stamps, strict=True)
            ]
        sites = [folder / "plain", folder / "merged"]
        for site, wheel in zip(sites, (pair[1], merge(pair, folder).wheel), strict=True):
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(site)
            (site / "cuda/bindings").mkdir(parents=True)
            (site / "cuda/bindings/__init__.py").write_text("__version__ = '13.0.3'")

        timings = [[time_imports(site) for site in sites] for _ in range(10 * runs)]
        plain, merged = (median(row[at]["pkg"] for row in timings) for at in (0, 1))
        figures = f"{merged:.2f} ms against {plain:.2f} ms: {merged - plain:+.2f} ms"
        case = f"import, {count} differing" + ("" if bindings else ", by driver")
        yield case, figures, "+2 ms", merged - plain < 2
    standard = [name for name in timings[0][0] if name != "pkg"]
    costs = (f"{name} {median(row[0][name] for row in timings):.2f} ms" for name in standard)
    print(f"{'timed apart':<30} {', '.join(costs)}")


def time_imports(site: Path) -> dict[str, float]:
    names = ("importlib.machinery", "ctypes", "driver", "pkg")
    printed = subprocess.check_output([sys.executable, "-c", TIMED_IMPORT, *names], cwd=site)
    return dict(zip(names, map(float, printed.split()), strict=True))


def main() -> int:
    parts = {"speed": speed, "memory": memory, "import": import_time}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}")
    parser.add_argument("--runs", type=int, default=5, help="report the median of this many")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    missed = False
    for part in args.parts or parts:
        with tempfile.TemporaryDirectory() as work:
            # Both sides run from cached bytecode, as installed tools do.
            os.environ.update(PYTHONDONTWRITEBYTECODE="", PYTHONPYCACHEPREFIX=f"{work}/bytecode")
            for case, figures, target, met in parts[part](Path(work), args.runs):
                print(f"{case:<30} {figures:<64} target {target}: {'met' if met else 'MISSED'}")
                missed |= not met
    return missed


if __name__ == "__main__":
    sys.exit(main())
