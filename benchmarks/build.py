"""Time `wheelweld build` beside the usual double build, on a generated Cython package.

The usual way is `python -m build --wheel` for each major, then `wheel unpack` and `wheel pack`.
It does the same work whatever has changed, so it is timed once.
"""

import argparse
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from wheelweld.config.versions import Versions
from wheelweld.console import format_table
from wheelweld.cuda.toolkit import provide_toolkit

PYPROJECT = """\
[build-system]
requires = ["setuptools", "cython", "cuda-bindings"]
build-backend = "setuptools.build_meta"

[project]
name = "bench"
version = "1.0"
"""
SETUP = """\
from Cython.Build import cythonize
from setuptools import Extension, setup

extensions = [Extension("*", ["bench/*.pyx"], language="c++")]
setup(packages=["bench"], ext_modules=cythonize(extensions, language_level=3))
"""
COMMON = """\
from cuda.bindings cimport cydriver

cdef inline int check(cydriver.CUresult status) except -1:
    if status != cydriver.CUDA_SUCCESS:
        raise RuntimeError(f"CUDA error {<int>status}")
    return 0
"""
MODULE = """\
from libc.stdint cimport uintptr_t
from cuda.bindings cimport cydriver
from bench.common cimport check

REVISION = {revision}

cdef class Stream{index}:
    cdef cydriver.CUstream handle

    def __init__(self, unsigned int flags=0):
        check(cydriver.cuStreamCreate(&self.handle, flags))

    def __repr__(self):
        return f"<Stream{index} {{<uintptr_t>self.handle:#x}}>"

    def synchronize(self):
        cdef cydriver.CUresult status
        with nogil:
            status = cydriver.cuStreamSynchronize(self.handle)
        check(status)

    def allocate(self, sizes):
        cdef cydriver.CUdeviceptr pointer
        for size in sizes:
            check(cydriver.cuMemAllocAsync(&pointer, size, self.handle))
            yield pointer

    def close(self):
        check(cydriver.cuStreamDestroy(self.handle))
"""


class Timing(NamedTuple):
    wall: float
    cpu: float


def generate(project: Path, modules: int) -> None:
    (project / "bench").mkdir(parents=True)
    (project / "pyproject.toml").write_text(PYPROJECT)
    (project / "setup.py").write_text(SETUP)
    (project / "bench/__init__.py").touch()
    (project / "bench/common.pxd").write_text(COMMON)
    for index in range(modules):
        write_module(project, index, revision=0)


def write_module(project: Path, index: int, revision: int) -> None:
    (project / f"bench/m{index}.pyx").write_text(MODULE.format(index=index, revision=revision))


def timed(*arguments: str | Path, **variables: str) -> Timing:
    """Run `python -m ARGUMENTS`. CPU time is that of the process and all that it starts."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", *arguments], env=os.environ | variables, capture_output=True
    )
    wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode:
        sys.exit((done.stdout + done.stderr).decode())
    return Timing(wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


def the_usual_way(project: Path, work: Path) -> Timing:
    steps = []
    for cuda in Versions().cuda:
        toolkit = provide_toolkit(cuda, ["profiler"])
        source = shutil.copytree(project, work / f"cu{cuda.major}")
        (pin := work / "pin.txt").write_text(toolkit.bindings_requirement)
        variables = {"CPATH": str(toolkit.root / "include"), "PIP_CONSTRAINT": str(pin)}
        steps.append(timed("build", "--wheel", source, **variables))
        steps.append(timed("wheel", "unpack", *source.glob("dist/*.whl"), "-d", source))
    for cuda in Versions().cuda:
        package = work / f"cu{cuda.major}/bench-1.0/bench"
        shutil.move(package, work / f"joined/bench/cu{cuda.major}")
    shutil.move(package.with_name("bench-1.0.dist-info"), work / "joined")
    steps.append(timed("wheel", "pack", work / "joined", "-d", work))
    return Timing(*map(sum, zip(*steps, strict=True)))


def median(timings: list[Timing]) -> Timing:
    return Timing(*map(statistics.median, zip(*timings, strict=True)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--modules", type=int, default=40)
    modules = parser.parse_args().modules
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        # Neither side is timed on fetching the toolkit, and neither has a compiler cache.
        os.environ |= {"WHEELWELD_CACHE_DIR": str(work / "cache"), "CCACHE_DISABLE": "1"}
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        generate(project := work / "project", modules)
        (work / "joined/bench").mkdir(parents=True)
        usual = the_usual_way(project, work)

        build = ("wheelweld", "build", project, "-o", work / "dist")
        cold = timed(*build)
        unchanged = median([timed(*build) for _ in range(5)])
        edits = []
        for index in range(3):
            write_module(project, index, revision=1)
            edits.append(timed(*build))
        edited = median(edits)

    ratios = (cold.cpu / usual.cpu, usual.wall / edited.wall, usual.wall / unchanged.wall)
    rows = [
        ("the usual way", usual, ""),
        ("wheelweld, cold", cold, f"{ratios[0]:.2f}x the CPU time (target: at most 0.8x)"),
        ("wheelweld, one edit", edited, f"{ratios[1]:.0f}x faster (target: 20x)"),
        ("wheelweld, no change", unchanged, f"{ratios[2]:.0f}x faster (target: 100x)"),
    ]
    cells = [(n, f"{t.wall:.2f}", f"{t.cpu:.2f}", f"{t.cpu / t.wall:.2f}", r) for n, t, r in rows]
    print(format_table(("", "wall s", "CPU s", "cores busy", ""), cells))
    return 0 if ratios[0] <= 0.8 and ratios[1] >= 20 and ratios[2] >= 100 else 1


if __name__ == "__main__":
    sys.exit(main())
