"""The peak memory of one edit beside 300 MB of package data, from the save to the merged wheel.

It is that of the largest process, Cython and the compiler included. The module cimports the
bindings. The exit status is 1 if the target is missed.
"""

import os
import sys

from generated import generate, timed, wheelweld, work_folder, write_module

DATA_MB, MOST_MB = 300, 150


def main() -> int:
    with work_folder() as work:
        generate(project := work / "project", 1)
        with (project / "pyproject.toml").open("a") as pyproject:
            pyproject.write('\n[tool.setuptools.package-data]\nbench = ["*.bin"]\n')
        with (project / "bench/weights.bin").open("wb") as data:
            data.writelines(os.urandom(10**6) for _ in range(DATA_MB))
        timed(build := wheelweld("build", project, "--dev", "-o", work / "dist"))
        write_module(project, 0, revision=1)
        edit = timed(build)
        (wheel,) = work.glob("dist/*.whl")
        size = wheel.stat().st_size / 10**6
    print(
        f"{edit.peak_mb:.0f} MB, at most {MOST_MB}; {edit.wall:.1f} s for a wheel of {size:.0f} MB"
    )
    return int(edit.peak_mb > MOST_MB or size < DATA_MB)


if __name__ == "__main__":
    sys.exit(main())
