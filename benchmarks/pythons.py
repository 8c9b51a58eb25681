"""The CPU time of a cold build for 2 majors and several Pythons, beside plain builds.

A plain build is `python -m build --wheel --no-isolation` for each major and Python, with its
environment made beforehand. The exit status is 1 if a target is missed.
"""

import argparse
import sys
from pathlib import Path

from generated import by_hand, generate, timed, wheelweld, work_folder

from wheelweld.config.versions import Versions
from wheelweld.console import format_table
from wheelweld.environments.pythons import Python, find_pythons

MOST = {"plain": 0.6, "abi3": 0.3}


def plain_builds(work: Path, pythons: list[Python], modules: int, *, abi3: bool) -> float:
    seconds = 0.0
    for cuda in Versions().cuda:
        for python in pythons:
            generate(tree := work / f"cu{cuda.major}-{python.tag}", modules, abi3=abi3)
            seconds += timed(by_hand(tree, cuda, python, "-m", "build", "-wn")).cpu
    return seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pythons", nargs=4, metavar="PYTHON", help="a version or a path")
    parser.add_argument("--modules", type=int, default=40)
    args = parser.parse_args()
    pythons, seconds = find_pythons(args.pythons), {}
    for kind in MOST:
        with work_folder() as work:
            theirs = plain_builds(work, pythons, args.modules, abi3=kind == "abi3")
            generate(project := work / "project", args.modules, abi3=kind == "abi3")
            chosen = [f"--python={python.executable}" for python in pythons]
            seconds[kind] = timed(wheelweld("build", project, "-o", work, *chosen)).cpu, theirs
    cells = [
        (kind, f"{ours:.0f}", f"{theirs:.0f}", f"{ours / theirs:.2f}x", f"{MOST[kind]}x")
        for kind, (ours, theirs) in seconds.items()
    ]
    print(format_table(("", "wheelweld, CPU s", "plain builds", "ratio", "at most"), cells))
    return int(any(ours > MOST[kind] * theirs for kind, (ours, theirs) in seconds.items()))


if __name__ == "__main__":
    sys.exit(main())
