"""The peak memory of one edit beside 300 MB of package data, from the save to the merged wheel.

It is that of the largest process, the compiler included. The module is in C, as Cython alone takes
210 MB to parse the bindings' declarations. The exit status is 1 if the target is missed.
"""

import os
import shutil
import sys
from pathlib import Path

from generated import timed, wheelweld, work_folder

DATA_MB, MOST_MB = 300, 150
SAMPLE = Path(__file__).parents[1] / "tests/projects/c-module"
SETUP = """
from setuptools import Extension, setup

extensions = [Extension("bench.demo", ["demo.c"])]
setup(packages=["bench"], package_data={"bench": ["*.bin"]}, ext_modules=extensions)
"""


def main() -> int:
    with work_folder() as work:
        shutil.copytree(SAMPLE, project := work / "project")
        (project / "setup.py").write_text(SETUP)
        (project / "bench").mkdir()
        (project / "bench/__init__.py").touch()
        with (project / "bench/weights.bin").open("wb") as data:
            data.writelines(os.urandom(10**6) for _ in range(DATA_MB))
        timed(build := wheelweld("build", project, "--dev", "-o", work / "dist"))
        with (project / "demo.c").open("a") as source:
            source.write("\nint edited;\n")
        edit = timed(build)
        (wheel,) = work.glob("dist/*.whl")
        size = wheel.stat().st_size / 10**6
    print(
        f"{edit.peak_mb:.0f} MB, at most {MOST_MB}; {edit.wall:.1f} s for a wheel of {size:.0f} MB"
    )
    return int(edit.peak_mb > MOST_MB or size < DATA_MB)


if __name__ == "__main__":
    sys.exit(main())
