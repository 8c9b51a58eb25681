"""The CPU time of a cold build of a CMake package that is mostly kernels, for several Pythons.

A plain build is `python -m build --wheel --no-isolation` for each Python, with its environment made
beforehand. All are for CUDA 13 and sm_80. The exit status is 1 if a target is missed.
"""

import argparse
import shutil
import sys

from generated import timed, wheelweld, work_folder

from kernels import generate_kernels, plain_build
from wheelweld.config.versions import Versions
from wheelweld.console import format_table
from wheelweld.environments.cache import cache_folder
from wheelweld.environments.pythons import find_pythons

WIDTHS = 24
VERSIONS = "cuda:\n  13: {{toolkit: '{}', architectures: [sm_80]}}\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pythons", nargs=4, metavar="PYTHON", help="a version or a path")
    parser.add_argument("--files", type=int, default=12)
    args = parser.parse_args()
    pythons, cuda = find_pythons(args.pythons), Versions().cuda[-1]
    with work_folder() as work:
        plain, ours = 0.0, {}
        for python in pythons:
            tree = generate_kernels(work / python.tag, "CMake", args.files, WIDTHS)
            plain += timed(plain_build(tree, "CMake", cuda, python)).cpu
        project = generate_kernels(work / "project", "CMake", args.files, WIDTHS)
        (project / "ci").mkdir()
        (project / "ci/versions.yml").write_text(VERSIONS.format(cuda.toolkit))
        for count in (1, 3, 4):
            shutil.rmtree(cache_folder("builds"))
            chosen = [f"--python={python.executable}" for python in pythons[:count]]
            ours[count] = timed(wheelweld("build", project, "-o", work, *chosen)).cpu
    rows = [
        ("three Pythons, beside our own of one", ours[3], ours[1], 1.6),
        ("four Pythons, beside plain builds", ours[4], plain, 0.4),
    ]
    cells = [(n, f"{a:.0f}", f"{b:.0f}", f"{a / b:.2f}x", f"{most}x") for n, a, b, most in rows]
    print(format_table(("", "wheelweld, CPU s", "baseline", "ratio", "at most"), cells))
    return int(any(a > most * b for _, a, b, most in rows))


if __name__ == "__main__":
    sys.exit(main())
