"""The CPU time of one edit of a kernel, from the save to the merged wheel, with `--dev`.

The baseline is ninja in a kept build folder for each major, which makes no wheel. For torch, whose
link is not ninja's, it is `build_ext --inplace`, and only CUDA 13 is built, with PyPI's torch.
The exit status is 1 if a target is missed.
"""

import argparse
import shutil
import statistics
import sys
import time
from pathlib import Path

from generated import Call, cpu_of_descendants, timed, watching, wheelweld, work_folder

from kernels import REQUIREMENTS, generate_kernels, plain_build, write_kernel
from wheelweld.config.versions import Versions
from wheelweld.console import format_table
from wheelweld.environments.pythons import find_python

FILES, WIDTHS = 2, 4
MOST, MOST_WATCHING = 1.5, 1.2


def edit(trees: list[Path], turn: int) -> None:
    for tree in trees:
        write_kernel(tree, turn % FILES, WIDTHS, revision=time.time_ns() % 10**6)


def compare(work: Path, backend: str, edits: int) -> list[tuple[str, float, float, float]]:
    majors = Versions().cuda[-1:] if backend == "torch" else Versions().cuda
    trees = [generate_kernels(work / f"{backend}{c.major}", backend, FILES, WIDTHS) for c in majors]
    by_hand = [
        plain_build(t, backend, c, find_python()) for t, c in zip(trees, majors, strict=True)
    ]
    project = generate_kernels(work / backend, backend, FILES, WIDTHS)
    build = wheelweld("build", project, "--dev", "-o", work, *(f"--cuda={c.major}" for c in majors))
    timed(*by_hand)
    timed(build)
    if backend != "torch":
        ninja = shutil.which("ninja", path=by_hand[0].variables["PATH"])
        by_hand = [Call([ninja, "-C", "build"], call.cwd, call.variables) for call in by_hand]

    # In turns, so that a machine whose speed drifts is as slow for each.
    theirs, ours, theirs_meanwhile, watched = [], [], [], []
    for turn in range(edits):
        edit([*trees, project], turn)
        theirs.append(timed(*by_hand).cpu)
        ours.append(timed(build).cpu)
    with watching(build) as rounds:
        for turn in range(edits):
            edit(trees, turn)
            theirs_meanwhile.append(timed(*by_hand).cpu)
            before = cpu_of_descendants()
            edit([project], turn)
            if " built " not in (line := next(rounds)):
                sys.exit(line)
            time.sleep(0.5)  # what a watcher does to get ready counts too
            watched.append(cpu_of_descendants() - before)
    median = statistics.median
    return [
        (backend, median(ours), median(theirs), MOST),
        (f"{backend}, --watch", median(watched), median(theirs_meanwhile), MOST_WATCHING),
    ]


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
