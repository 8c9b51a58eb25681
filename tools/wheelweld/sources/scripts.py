"""Which of a package's files steer its build."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from wheelweld.config.project import Package
from wheelweld.sources.listing import is_built

BUILD_FILES = re.compile(r"CMakeLists\.txt|.*\.cmake|meson\.build|Makefile|setup\.cfg|MANIFEST\.in")
_COMMENT = re.compile(r"(^|\s)#.*")
_IMPORTS_OR_RUNS = re.compile(r"^[ \t]*(?:from|import) .*|\w+(?=\.(?:py|sh)\b)", re.M)


def build_scripts(package: Package, files: Sequence[Path]) -> list[Path]:
    """The top Python files, the backend, other build files, and what those import or run."""
    homes = {
        package.path,
        *(Path(os.path.normpath(package.path / p)) for p in package.backend_path),
    }
    scripts, by_name = [], defaultdict(list)
    for file in files:
        at_the_top = file.parent in homes and (
            file.suffix == ".py" or file.name == "pyproject.toml"
        )
        if at_the_top or BUILD_FILES.fullmatch(file.name):
            scripts.append(file)
        elif file.suffix in (".py", ".sh") and is_built(package.path, file):
            by_name[file.parent.name if file.stem == "__init__" else file.stem].append(file)
    for script in scripts:  # it grows as it is read
        if script.suffix != ".toml":
            text = script.read_text(encoding="utf-8", errors="replace")
            for name in re.findall(r"\w+", " ".join(_IMPORTS_OR_RUNS.findall(text))):
                scripts += by_name.pop(name, [])
    return scripts


def script_text(package: Package, files: Sequence[Path]) -> str:
    """What the build scripts say, less their comments."""
    texts = [
        _COMMENT.sub("", script.read_text(encoding="utf-8", errors="replace"))
        for script in build_scripts(package, files)
        if script.name != "MANIFEST.in" and script != package.pyproject_file
    ]
    # Not [project]: a package that compiles kernels as it runs may depend on nvcc.
    settings = [str(package.pyproject.get(table, "")) for table in ("build-system", "tool")]
    return "\n".join([*texts, *settings])
