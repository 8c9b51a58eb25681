"""Whether a package uses cuda-bindings: whether it imports, cimports or names them."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from merge_wheels import Variant
from wheelweld.config.project import Package
from wheelweld.sources.components import builds_per_major, suffix_of
from wheelweld.sources.listing import SOURCE_SUFFIXES, is_built

DISTRIBUTIONS = ("cuda-bindings", "cuda-python")  # the second installs the first

_CODE_SUFFIXES = {".py", *SOURCE_SUFFIXES}
_DISTRIBUTION = r"cuda[-_.](bindings|python)(?![\w.-])"
# Before 12.6, and for a while beside them, the modules lay directly in `cuda`.
_MODULES = r"(bindings|c?cuda|c?cudart|c?nvrtc)\b"
_IMPORT = re.compile(
    rf"""
      \b(from|c?import)\s+([\w.]+(\s+as\s+\w+)?\s*,\s*)*cuda\.{_MODULES}
    | \bfrom\s+cuda\s+c?import\s+(\([^)]*?|[^\#\n(]*?)\b{_MODULES}
    | ["']cuda\.bindings\b  # for import_module, or PyImport_ImportModule
    # Whatever else can be cimported from `cuda`, such as cuda.core, cimports the bindings.
    | \bcimport\s+cuda\. | \bfrom\s+cuda\b[\w.]*\s+cimport\b
    """,
    re.VERBOSE,
)
_PYTHON_COMMENT = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_REQUIREMENT = re.compile(rf"""(^|["'=])\s*{_DISTRIBUTION}""", re.IGNORECASE | re.MULTILINE)
_EXTRA_IN_MARKER = re.compile(r"""extra *== *["']([\w.-]+)["']""")
_REQUIREMENT_FILE = re.compile(r"setup\.(py|cfg)|requirements\.(txt|in)")


def follows_bindings(
    package: Package, sources: Mapping[Package, Collection[Path]], *, to_build: bool = True
) -> bool:
    """`sources` has its files and its siblings'. It must load the same major as a compiled one."""

    def is_compiled_against(sibling: Package) -> bool:
        return any(file.suffix == ".pxd" for file in sources[sibling]) or builds_per_major(sibling)

    siblings = (other for other in sources if other != package)
    return uses_bindings(package, sources[package], to_build=to_build) or any(
        uses_bindings(other, sources[other]) and is_compiled_against(other) for other in siblings
    )


def uses_bindings(package: Package, files: Iterable[Path], *, to_build: bool = True) -> bool:
    """`files` are its source. Without `to_build`, its build requirements are passed over."""
    if package.is_the_bindings or any(map(names_bindings, _requirements(package, to_build))):
        return True
    built = [file for file in files if is_built(package.path, file)]
    lists = [f for f in built if f.parent == package.path and _REQUIREMENT_FILE.fullmatch(f.name)]
    if to_build:
        lists += _in_tree_backend(package)
    return imports_bindings(built) or any(_REQUIREMENT.search(_code(file)) for file in lists)


def tests_import_bindings(package: Package) -> bool:
    paths = [package.path / name for name in package.settings.test_paths or ["tests"]]
    folders = [*(path.rglob("*.py") for path in paths), filter(Path.is_file, paths)]
    return imports_bindings(file for files in folders for file in files)


def names_bindings(requirement: str) -> bool:
    """Other than for the tests alone."""
    marker = requirement.partition(";")[2]
    is_for_tests = any(map(_is_test_extra, _EXTRA_IN_MARKER.findall(marker)))
    return bool(_REQUIREMENT.match(requirement)) and not is_for_tests


def imports_bindings(files: Iterable[Path]) -> bool:
    return any("cuda" in text and _IMPORT.search(text) for text in code_in(files))


def code_in(files: Iterable[Path]) -> Iterator[str]:
    """The text of each of `files` that is Python, Cython or compiled code."""
    return (_code(file) for file in files if suffix_of(file) in _CODE_SUFFIXES)


def _is_test_extra(extra: str) -> bool:
    """`test` or `test-cu12`, whose requirements are not the package's."""
    name, dash, label = extra.replace("_", "-").partition("-")
    return name in ("test", "tests") and (not dash or Variant.parse(label) is not None)


def _requirements(package: Package, to_build: bool) -> list[str]:
    project = package.pyproject.get("project", {})
    extras = project.get("optional-dependencies", {})
    optional = (lines for extra, lines in extras.items() if not _is_test_extra(extra))
    named = [*package.run_requires, *(str(line) for lines in optional for line in lines)]
    if not to_build:
        return named
    # init takes them out of the build requirements, and leaves this in their place.
    entries = (entry for entry in package.settings.majors.values() if isinstance(entry, dict))
    moved = ["cuda-bindings" for entry in entries if entry.get("bindings") is True]
    return [*named, *package.build_requires, *moved]


def _in_tree_backend(package: Package) -> list[Path]:
    """It may ask for them when it runs. The one that `init` copies in only passes that on."""
    module = str(package.pyproject.get("build-system", {}).get("build-backend")).partition(":")[0]
    files = (package.path / folder / f"{module}.py" for folder in package.backend_path)
    return [file for file in files if file.is_file() and module != "wheelweld_backend"]


def _code(file: Path) -> str:
    text = file.read_text(encoding="utf-8", errors="replace")
    return _PYTHON_COMMENT.sub("", text) if "cuda" in text.lower() else text
