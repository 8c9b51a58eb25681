"""Time one edit of a generated Cython package, from the save to the merged wheel, with `--dev`.

The baseline is an expert's: a kept tree for each major, built in place and side by side with the
same flags. The expert makes no wheel. The exit status is 1 if a target is missed.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from generated import (
    TIME_TO_THINK,
    Call,
    Timing,
    by_hand,
    generate,
    median,
    timed,
    watching,
    wheelweld,
    work_folder,
    write_module,
)

from wheelweld.config.versions import Versions
from wheelweld.console import format_table
from wheelweld.environments.pythons import find_python

EDITS = 7


def expert(work: Path, modules: int) -> list[Call]:
    calls = []
    for cuda in Versions().cuda:
        generate(tree := work / f"cu{cuda.major}", modules)
        command = ["setup.py", "build_ext", "--inplace"]
        calls.append(by_hand(tree, cuda, find_python(), *command, CPPFLAGS="-g0 -O0"))
    return calls


def edit(trees: list[Path], index: int) -> None:
    time.sleep(TIME_TO_THINK)
    for tree in trees:
        write_module(tree, index, revision=time.time_ns() % 10**6)


def edited(trees: list[Path], index: int, *calls: Call) -> Timing:
    edit(trees, index)
    return timed(*calls)


def watched(project: Path, index: int, rounds: Iterator[str]) -> Timing:
    edit([project], index)
    started = time.perf_counter()
    if " built " not in (line := next(rounds)):
        sys.exit(line)
    return Timing(time.perf_counter() - started, 0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--modules", type=int, default=40)
    parser.add_argument("--scale", type=int, default=10, help="of the larger package; 0 for none")
    args = parser.parse_args()
    modules = args.modules
    with work_folder() as work:
        by_expert = expert(work, modules)
        trees = [call.cwd for call in by_expert]
        generate(small := work / "small", modules)
        build = wheelweld("build", small, "--dev", "-o", work)
        sides = [(trees, by_expert), ([small], [build])]
        if args.scale:
            generate(large := work / "large", args.scale * modules, name="large")
            sides.append(([large], [wheelweld("build", large, "--dev", "-o", work)]))
        for _, calls in sides:
            timed(*calls)
        unchanged = [median(timed(*calls) for _ in range(EDITS)) for calls in (by_expert, [build])]
        # In turns, so that a machine whose speed drifts is as slow for each.
        turns = [
            [edited(folders, turn % modules, *calls) for folders, calls in sides]
            for turn in range(EDITS)
        ]
        theirs, ours, *larger = map(median, zip(*turns, strict=True))
        with watching(build) as rounds:
            turns = [
                [edited(trees, turn % modules, *by_expert), watched(small, turn % modules, rounds)]
                for turn in range(EDITS)
            ]
        theirs_meanwhile, warm = map(median, zip(*turns, strict=True))

    rows = [
        ("one edit", ours, theirs, 1.0),
        ("one edit, --watch", warm, theirs_meanwhile, 0.5),
        ("no change", unchanged[1], unchanged[0], 1.0),
    ]
    for timing in larger:
        name = f"one edit of {args.scale * modules} modules, beside our own of {modules}"
        rows.append((name, timing, ours, 1.5))
    cells = [
        (name, f"{a.wall:.2f}", f"{b.wall:.2f}", f"{a.wall / b.wall:.2f}x", f"{most}x")
        for name, a, b, most in rows
    ]
    print(format_table(("", "wheelweld, s", "baseline, s", "ratio", "at most"), cells))
    return int(any(a.wall > most * b.wall for _, a, b, most in rows))


if __name__ == "__main__":
    sys.exit(main())
