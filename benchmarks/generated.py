"""The generated Cython package that builds are timed on, and the plain ways to build it."""

import ctypes
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from wheelweld.config.versions import Cuda
from wheelweld.cuda.toolkit import provide_toolkit
from wheelweld.environments.pythons import Python
from wheelweld.environments.virtual import Environment

TIME_TO_THINK = 2.5  # seconds between two saves, in which a watcher gets ready
_SET_CHILD_SUBREAPER = 36

PYPROJECT = """\
[build-system]
requires = ["setuptools", "cython", "cuda-bindings"]
build-backend = "setuptools.build_meta"

[project]
name = "{name}"
version = "1.0"
"""
SETUP = """\
from Cython.Build import cythonize
from setuptools import Extension, setup

extensions = [Extension("*", ["bench/*.pyx"], language="c++"{limited})]
setup(packages=["bench"], ext_modules=cythonize(extensions, language_level=3){tagged})
"""
ABI3 = {
    "limited": ', py_limited_api=True, define_macros=[("Py_LIMITED_API", "0x030B0000")]',
    "tagged": ', options={"bdist_wheel": {"py_limited_api": "cp311"}}',
}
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
    observer_cpu: float = 0.0  # which is part of `cpu`
    peak_mb: float = 0.0  # of the largest process


def generate(project: Path, modules: int, *, name: str = "bench", abi3: bool = False) -> None:
    (project / "bench").mkdir(parents=True)
    (project / "pyproject.toml").write_text(PYPROJECT.format(name=name))
    (project / "setup.py").write_text(SETUP.format(**(ABI3 if abi3 else dict.fromkeys(ABI3, ""))))
    (project / "bench/__init__.py").touch()
    (project / "bench/common.pxd").write_text(COMMON)
    for index in range(modules):
        write_module(project, index, revision=0)


def write_module(project: Path, index: int, revision: int) -> None:
    (project / f"bench/m{index}.pyx").write_text(MODULE.format(index=index, revision=revision))


@contextmanager
def work_folder() -> Iterator[Path]:
    """With an empty cache in it. Neither side has a compiler cache."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"WHEELWELD_CACHE_DIR": f"{folder}/cache", "CCACHE_DISABLE": "1"}
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        yield Path(folder)


class Call(NamedTuple):
    argv: Sequence[str | Path]
    cwd: Path | None = None
    variables: Mapping[str, str] = {}


def wheelweld(*arguments: str | Path) -> Call:
    return Call([sys.executable, "-P", "-m", "wheelweld", *arguments])


def by_hand(tree: Path, cuda: Cuda, python: Python, *arguments: str, **variables: str) -> Call:
    """A call of Python in `tree`, with the build requirements installed and the toolkit fetched."""
    toolkit = provide_toolkit(cuda, ["profiler"])
    environment = Environment.create(tree.with_name(f"{tree.name}-env"), python)
    requirements = ["build", "setuptools", "cython", toolkit.bindings_requirement]
    environment.install(requirements, "--compile-bytecode", purpose="install the build tools")
    variables["CPATH"] = str(toolkit.root / "include")
    return Call([environment.python, *arguments], tree, variables)


def timed(*calls: Call) -> Timing:
    """Run them side by side. CPU time is that of the processes and all that they start."""
    # An observer leaves its parent, and would be counted nowhere if it did not come to us.
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    started, usages = time.perf_counter(), {}
    with tempfile.TemporaryFile() as log:
        running = [
            subprocess.Popen(argv, cwd=cwd, env={**os.environ, **more}, stdout=log, stderr=log)
            for argv, cwd, more in calls
        ]
        for process in running:
            _, process.returncode, usages[process.pid] = os.wait4(process.pid, 0)
        wall = time.perf_counter() - started
        if any(process.returncode for process in running):
            log.seek(0)
            sys.exit(log.read().decode())
    orphans = list(_ended_orphans())
    peak = max(usage.ru_maxrss for usage in (*usages.values(), *orphans)) * 1024 / 10**6
    return Timing(wall, _cpu(usages.values()) + _cpu(orphans), _cpu(orphans), peak)


@contextmanager
def watching(build: Call) -> Iterator[Iterator[str]]:
    """The line of each round."""
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*build.argv, "--watch"], text=True, **output) as process:
        try:
            process.stdout.readline()
            time.sleep(TIME_TO_THINK)
            yield process.stdout
        finally:
            process.terminate()


def cpu_of_descendants() -> float:
    """So far, of those that still run too."""
    parents, ticks = {}, {}
    for file in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields, pid = file.read_text().rpartition(") ")[2].split(), int(file.parent.name)
            parents[pid], ticks[pid] = int(fields[1]), sum(map(int, fields[11:15]))

    def below(pid: int) -> int:
        return sum(ticks[child] + below(child) for child in parents if parents[child] == pid)

    return below(os.getpid()) / os.sysconf("SC_CLK_TCK")


def _ended_orphans() -> Iterator[resource.struct_rusage]:
    time.sleep(0.1)  # an observer ends just after the last process that it follows
    with suppress(ChildProcessError):
        while (ended := os.wait4(-1, os.WNOHANG))[0]:
            yield ended[2]


def _cpu(usages: Iterable[resource.struct_rusage]) -> float:
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def median(timings: Iterable[Timing]) -> Timing:
    return Timing(*map(statistics.median, zip(*timings, strict=True)))
