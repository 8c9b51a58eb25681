"""Whether a package uses cuda-bindings: whether it imports, cimports or requires them."""

import ast
import re
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from merge_wheels import Variant
from wheelweld.config.project import Package
from wheelweld.config.tested_paths import tested_paths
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
    | (?i:import\w*)\s*\(\s*f?["']cuda\.bindings\b  # as import_module or PyImport_ImportModule
    # Whatever else can be cimported from `cuda`, such as cuda.core, cimports the bindings.
    | \bcimport\s+cuda\. | \bfrom\s+cuda\b[\w.]*\s+cimport\b
    """,
    re.VERBOSE,
)
_PYTHON_COMMENT = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_DOCSTRING = re.compile(r"""^[ \t]*r?("{3}|'{3}).*?\1""", re.MULTILINE | re.DOTALL)
_C_COMMENT = re.compile(r"^[ \t]*//[^\n]*|(?<!\S)/\*.*?\*/", re.MULTILINE | re.DOTALL)
_CATCHES_A_FAILED_IMPORT = re.compile(r"\b(ImportError|ModuleNotFoundError|(Base)?Exception)\b")
_REQUIREMENT = re.compile(rf"\s*{_DISTRIBUTION}", re.IGNORECASE)
_LISTED = re.compile(
    r"""(^|["'=])\s*cuda[-_](bindings|python) *([\[<>=~!;@#{"']|$)""", re.IGNORECASE | re.MULTILINE
)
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
    return any(map(_needs_bindings, built)) or any(_LISTED.search(code_of(file)) for file in lists)


def tests_import_bindings(package: Package) -> bool:
    paths = tested_paths(package)
    folders = [*(path.rglob("*.py") for path in paths), filter(Path.is_file, paths)]
    return imports_bindings(file for files in folders for file in files)


def names_bindings(requirement: str) -> bool:
    """Other than for the tests alone."""
    marker = requirement.partition(";")[2]
    is_for_tests = any(map(_is_test_extra, _EXTRA_IN_MARKER.findall(marker)))
    return bool(_REQUIREMENT.match(requirement)) and not is_for_tests


def imports_bindings(files: Iterable[Path]) -> bool:
    """Whether or not they could do without."""
    texts = (code_of(file) for file in files if suffix_of(file) in _CODE_SUFFIXES)
    return any("cuda" in text and _IMPORT.search(text) for text in texts)


def is_python_or_cython(file: Path) -> bool:
    return suffix_of(file) in (".py", ".pyx", ".pxd", ".pxi")


def code_of(file: Path) -> str:
    """Its text, less comments and docstrings."""
    text = file.read_text(encoding="utf-8", errors="replace")
    if suffix_of(file) in _CODE_SUFFIXES and not is_python_or_cython(file):
        return _C_COMMENT.sub("", text) if "cuda" in text else text
    return _PYTHON_COMMENT.sub("", _DOCSTRING.sub("", text))


def _needs_bindings(file: Path) -> bool:
    if not imports_bindings([file]):
        return False
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):  # as for Cython and C
        return True
    return any(_IMPORT.match(statement) for statement in _unconditional_imports(tree))


def _unconditional_imports(node: ast.AST) -> Iterator[str]:
    """Less those for type checkers, and those whose failure is caught and not raised again."""
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, (ast.Import, ast.ImportFrom)):
        yield ast.unparse(node)
    elif isinstance(node, ast.Call) and node.args and "import" in ast.unparse(node.func).lower():
        yield f"import({ast.unparse(node.args[0])})"
    elif isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING"):
        children = [*node.orelse] if not isinstance(node.test, ast.UnaryOp) else children
    elif isinstance(node, ast.Try) and any(map(_does_without, node.handlers)):
        children = [*node.handlers, *node.finalbody]
    for child in children:
        yield from _unconditional_imports(child)


def _does_without(handler: ast.ExceptHandler) -> bool:
    catches = not handler.type or _CATCHES_A_FAILED_IMPORT.search(ast.unparse(handler.type))
    return bool(catches) and not any(isinstance(node, ast.Raise) for node in ast.walk(handler))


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
