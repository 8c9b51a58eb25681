"""Time a release of one Python from an empty cache, and again after one edit.

Undoing the edit is an edit too, after which the bytes must be the cold run's. With
`--builder cibuildwheel` it needs Docker.
"""

import argparse
import sys
from pathlib import Path
from typing import NamedTuple

from generated import generate, timed, wheelweld, work_folder, write_module

from wheelweld.building.builders.sysroot.pythons import oldest_system_python
from wheelweld.config.platforms import host_platform
from wheelweld.config.settings import BUILDERS, SYSROOT
from wheelweld.config.targets import Target
from wheelweld.config.versions import Versions
from wheelweld.console import Progress, format_table
from wheelweld.cuda.toolkit import provide_toolkit

# A container is no child of ours, so its CPU time is read from a control group of its own.
GROUP = "wheelweldbenchmark.slice"
PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


class Run(NamedTuple):
    wall: float
    cpu: float
    wheels: dict[str, bytes]


def container_seconds() -> float:
    if (usage := Path("/sys/fs/cgroup/cpuacct", GROUP, "cpuacct.usage")).exists():
        return int(usage.read_text()) / 1e9
    if (usage := Path("/sys/fs/cgroup", GROUP, "cpu.stat")).exists():
        return int(usage.read_text().split()[1]) / 1e6
    return 0


def release(project: Path, builder: str, output: Path) -> Run:
    command = wheelweld("release", "--builder", builder, "--python", PYTHON, "-o", output)
    engine, before = f"docker; create_args: --cgroup-parent={GROUP}", container_seconds()
    here = timed(command._replace(cwd=project, variables={"CIBW_CONTAINER_ENGINE": engine}))
    if not (inside := container_seconds() - before) and builder != SYSROOT:
        sys.exit("the containers' CPU time cannot be read: Docker must run on this Linux machine")
    return Run(here.wall, here.cpu + inside, {w.name: w.read_bytes() for w in output.glob("*.whl")})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--modules", type=int, default=40)
    parser.add_argument("--builder", choices=BUILDERS, default=SYSROOT)
    args = parser.parse_args()
    with work_folder() as work:
        for cuda in Versions().cuda:  # or the cold run would be timed on fetching them
            provide_toolkit(cuda, ["profiler"])
        if args.builder == SYSROOT:
            oldest_system_python(Target(host_platform(), PYTHON), Progress())
        generate(project := work / "project", args.modules)
        (project / "MANIFEST.in").write_text("recursive-include bench *.pyx *.pxd\n")
        cold = release(project, args.builder, work / "cold")
        write_module(project, 0, revision=1)
        edited = release(project, args.builder, work / "edited")
        write_module(project, 0, revision=0)
        undone = release(project, args.builder, work / "undone")

    same = undone.wheels == cold.wheels != edited.wheels
    wall, cpu = edited.wall / cold.wall, edited.cpu / cold.cpu
    rows = [
        ("cold", cold, ""),
        ("one edit", edited, f"{wall:.2f} of the time (target: 0.20), {cpu:.2f} of the CPU time"),
        ("the edit undone", undone, "the cold run's bytes" if same else "OTHER BYTES"),
    ]
    cells = [(name, f"{run.wall:.0f}", f"{run.cpu:.0f}", said) for name, run, said in rows]
    print(format_table(("", "wall s", "CPU s", ""), cells))
    return 0 if same and wall <= 0.2 else 1


if __name__ == "__main__":
    sys.exit(main())
