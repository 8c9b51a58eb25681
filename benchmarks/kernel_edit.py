"""The CPU time of one edit of a kernel or C++ file, from the save to the merged `--dev` wheel.

The baseline is ninja in a kept build folder for each major, which makes no wheel. For torch, whose
link is not ninja's, it is `build_ext --inplace`, and only CUDA 13 is built, with PyPI's torch.
The exit status is 1 if a target is missed.
"""

import argparse
import shutil
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from generated import Call, cpu_of_descendants, timed, watching, wheelweld, work_folder

from kernels import (
    REQUIREMENTS,
    add_host_code,
    generate_kernels,
    plain_build,
    write_host_code,
    write_kernel,
)
from wheelweld.config.versions import Versions
from wheelweld.console import format_table
from wheelweld.environments.pythons import find_python

FILES, WIDTHS = 2, 4
MOST, MOST_WATCHING = 1.5, 1.2

Row = tuple[str, float, float, float]  # its name, our CPU time, the baseline's, and the target
Edit = Callable[[Path, int], None]  # of one tree, in a turn of that number


def edit_kernel(tree: Path, turn: int) -> None:
    write_kernel(tree, turn % FILES, WIDTHS, revision=time.time_ns() % 10**6)


def edit_host_code(tree: Path, turn: int) -> None:
    write_host_code(tree, revision=time.time_ns() % 10**6)


def compare(work: Path, backend: str, turns: int) -> Iterator[Row]:
    majors = Versions().cuda[-1:] if backend == "torch" else Versions().cuda
    trees = [generate_kernels(work / f"{backend}{c.major}", backend, FILES, WIDTHS) for c in majors]
    project = generate_kernels(work / backend, backend, FILES, WIDTHS)
    edits: dict[str, Edit] = {"a kernel": edit_kernel}
    if backend != "torch":
        edits["a C++ file"] = edit_host_code
        for tree in [*trees, project]:
            add_host_code(tree, backend)
    by_hand = [
        plain_build(t, backend, c, find_python()) for t, c in zip(trees, majors, strict=True)
    ]
    build = wheelweld("build", project, "--dev", "-o", work, *(f"--cuda={c.major}" for c in majors))
    timed(*by_hand)
    timed(build)
    if backend != "torch":
        ninja = shutil.which("ninja", path=by_hand[0].variables["PATH"])
        by_hand = [Call([ninja, "-C", "build"], call.cwd, call.variables) for call in by_hand]

    def baseline(edit: Edit, turn: int) -> float:
        for tree in trees:
            edit(tree, turn)
        return timed(*by_hand).cpu

    def command(edit: Edit, turn: int) -> float:
        edit(project, turn)
        return timed(build).cpu

    def watched(edit: Edit, turn: int, rounds: Iterator[str]) -> float:
        before = cpu_of_descendants()
        edit(project, turn)
        if " built " not in (line := next(rounds)):
            sys.exit(line)
        time.sleep(0.5)  # what a watcher does to get ready counts too
        return cpu_of_descendants() - before

    # In turns, so that a machine whose speed drifts is as slow for each.
    for name, edit in edits.items():
        times = [(baseline(edit, turn), command(edit, turn)) for turn in range(turns)]
        theirs, ours = map(statistics.median, zip(*times, strict=True))
        yield f"{name} under {backend}", ours, theirs, MOST
        with watching(build) as rounds:
            times = [(baseline(edit, turn), watched(edit, turn, rounds)) for turn in range(turns)]
        theirs, ours = map(statistics.median, zip(*times, strict=True))
        yield "the same with --watch", ours, theirs, MOST_WATCHING


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", action="append", choices=REQUIREMENTS, help="default: all")
    parser.add_argument("--edits", type=int, default=5)
    args = parser.parse_args()
    with work_folder() as work:
        rows = [r for name in args.backend or REQUIREMENTS for r in compare(work, name, args.edits)]
    cells = [(n, f"{a:.2f}", f"{b:.2f}", f"{a / b:.2f}x", f"{most}x") for n, a, b, most in rows]
    print(format_table(("", "wheelweld, CPU s", "baseline", "ratio", "at most"), cells))
    return int(any(a > most * b for _, a, b, most in rows))


if __name__ == "__main__":
    sys.exit(main())
