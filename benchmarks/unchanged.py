"""The CPU time of `wheelweld build` when nothing has changed, for each backend and at scale.

It needs cargo, and fetches PyPI's torch. The exit status is 1 if a target is missed.
"""

import shutil
import subprocess
import sys
from pathlib import Path

from generated import Call, Timing, generate, median, timed, wheelweld, work_folder

from wheelweld.console import format_table

RUNS = 7
SAMPLES = Path(__file__).parents[1] / "tests/projects"
BACKENDS = {
    "CMake": ["kernel", "overlays/kernel-cmake"],
    "Meson": ["kernel", "overlays/kernel-meson"],
    "torch": ["torch-extension"],
    "maturin": ["maturin"],
}
MOST_BESIDE_CYTHON, MOST_SECONDS = 2.0, 1.5
FILES, PACKAGES = 20_000, 30


def sample(project: Path, *names: str) -> Path:
    for name in names:
        shutil.copytree(SAMPLES / name, project, dirs_exist_ok=True)
    return project


def unchanged(project: Path, *options: str) -> Timing:
    """Commits the project, builds it, and times the builds after that."""
    identity = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "Start"]):
        timed(Call(["git", *arguments], project))
    build = wheelweld("build", project, "-o", f"{project}-dist", *options)
    timed(build)
    if " done in " in (said := subprocess.run(build.argv, capture_output=True, text=True).stderr):
        sys.exit(f"{project.name} is not up to date:\n{said}")
    return median(timed(build) for _ in range(RUNS))


def many_files(project: Path) -> Path:
    """As a package that holds a copy of a large header library."""
    for index in range(FILES):
        header = project / f"vendor/{index // 100}/{index}.h"
        header.parent.mkdir(parents=True, exist_ok=True)
        header.write_text(f"int function_{index}(void);\n" * 50)
    return sample(project, "c-module")


def many_packages(project: Path) -> Path:
    for index in range(PACKAGES):
        pyproject = sample(project / f"packages/demo{index}", "c-module") / "pyproject.toml"
        pyproject.write_text(pyproject.read_text().replace('"demo"', f'"demo{index}"'))
    return project


def main() -> int:
    with work_folder() as work:
        generate(work / "cython", 1)
        cython = unchanged(work / "cython", "--cuda=13", "--dev").cpu
        backends = {
            name: unchanged(sample(work / name, *names), "--cuda=13", "--dev").cpu
            for name, names in BACKENDS.items()
        }
        files = unchanged(many_files(work / "files")).cpu
        packages = unchanged(many_packages(work / "packages")).wall

    rows = [(name, cpu, MOST_BESIDE_CYTHON * cython) for name, cpu in backends.items()]
    rows += [(f"{FILES} files", files, MOST_SECONDS)]
    rows += [(f"{PACKAGES} packages, wall time", packages, MOST_SECONDS)]
    cells = [(name, f"{s:.2f}", f"{s / cython:.2f}x", f"{most:.2f}") for name, s, most in rows]
    print(format_table(("", "CPU s", f"beside Cython's {cython:.2f}", "at most, s"), cells))
    return int(any(seconds > most for _, seconds, most in rows))


if __name__ == "__main__":
    sys.exit(main())
