"""The CPU time of a first optimised build for 2 majors, and how much of it observing takes.

A plain build is `python -m build --wheel --no-isolation` for each major, with its environment made
beforehand. The toolkits are already fetched. The exit status is 1 if the target is missed.
"""

import argparse
import sys

from generated import by_hand, generate, timed, wheelweld, work_folder

from wheelweld.config.versions import Versions
from wheelweld.environments.pythons import find_python

MOST = 1.15


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--modules", type=int, default=40)
    modules = parser.parse_args().modules
    with work_folder() as work:
        calls = []
        for cuda in Versions().cuda:
            generate(tree := work / f"cu{cuda.major}", modules)
            calls.append(by_hand(tree, cuda, find_python(), "-m", "build", "-wn"))
        plain = timed(*calls)
        generate(project := work / "project", modules)
        ours = timed(wheelweld("build", project, "-o", work))
    ratio = ours.cpu / plain.cpu
    print(f"{ours.cpu:.0f} CPU s, beside {plain.cpu:.0f}: {ratio:.2f}x, at most {MOST}x")
    print(f"the observer's own processes: {ours.observer_cpu:.1f} CPU s")
    return int(ratio > MOST)


if __name__ == "__main__":
    sys.exit(main())
