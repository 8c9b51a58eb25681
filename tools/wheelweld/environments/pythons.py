"""Finding the interpreter that `--python` names."""

import json
import re
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from wheelweld import process
from wheelweld.environments import describe_python
from wheelweld.errors import UsageError, WheelweldError


@dataclass(frozen=True)
class Python:
    executable: Path
    version: str  # 3.13 or 3.14t
    build: str  # sys.version, which tells two builds of one version apart
    base: Path  # the installed interpreter, where `executable` is in a virtual environment
    cc: str  # the compilers that it was built with, which setuptools uses by default
    cxx: str

    @property
    def tag(self) -> str:
        return "cp" + self.version.replace(".", "")


def find_python(wanted: str | None = None) -> Python:
    """The interpreter of a version or at a path; by default, the running one."""
    if wanted and not re.fullmatch(r"\d+\.\d+(\.\d+)?t?", wanted):
        return _describe(_named_interpreter(wanted))
    running = _describe(Path(sys.executable))
    return running if wanted in (None, running.version) else _describe(_locate(str(wanted)))


def find_pythons(wanted: Sequence[str]) -> list[Python]:
    """Oldest first, since its abi3 wheel serves the others. The free-threaded come last."""
    found: dict[str, Python] = {}
    pythons = [find_python(name) for name in wanted] if wanted else [find_python()]
    for python in pythons:
        if (other := found.setdefault(python.version, python)).base != python.base:
            raise UsageError(
                f"{other.executable} and {python.executable} are both Python {python.version}",
                fix="their wheels would have one name: choose one",
            )
    return sorted(found.values(), key=lambda p: (p.tag.endswith("t"), len(p.tag), p.tag))


def _named_interpreter(name: str) -> Path:
    if found := shutil.which(name):
        return Path(found).absolute()
    raise WheelweldError(
        f"there is no Python at '{name}'", fix="give a version such as 3.13, or an executable"
    )


def _locate(version: str) -> Path:
    from wheelweld.environments.uv import run_uv

    try:
        found = run_uv("python", "find", "--no-project", "--system", version, purpose="find it")
    except WheelweldError as error:
        raise WheelweldError(
            f"Python {version} is not installed",
            fix=f"install it (`uv python install {version}`), or give the path of one",
        ) from error
    return Path(found.strip())


@cache
def _describe(executable: Path) -> Python:
    try:
        if executable == Path(sys.executable):
            said = describe_python.describe()
        else:
            said = json.loads(process.run([executable, "-I", describe_python.__file__]))
    except ValueError as error:
        raise WheelweldError(f"{executable} is not a Python interpreter") from error
    base = Path(said["base"]).resolve()
    return Python(executable, said["version"], said["build"], base, said["cc"], said["cxx"])
