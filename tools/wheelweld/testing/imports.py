"""Importing modules in a testbed."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from merge_wheels import Variant
from merge_wheels._inspection import files_foreign_to
from wheelweld.checking.known_names import TORCH_SYMBOLS, matches
from wheelweld.config.project import Package
from wheelweld.config.versions import VERSIONS_FILE
from wheelweld.cuda.libraries import Kind, outside_library
from wheelweld.environments.imports import try_imports
from wheelweld.errors import WheelweldError, combined
from wheelweld.testing.testbed import Testbed, links_torch
from wheelweld.wheels import merger_errors, modules_in

_ABSENT_PACKAGE = re.compile(r"ModuleNotFoundError: No module named '(\w+)'")
_ABSENT_LIBRARY = re.compile(r"ImportError: ([^\s:]+): cannot open shared object file")
_ABSENT_SYMBOL = re.compile(r"ImportError: .*: undefined symbol: (\w+)")
# What Python has on Windows alone, or everywhere else.
_OF_ANOTHER_SYSTEM = re.compile(
    r"ModuleNotFoundError: No module named '(_?winreg|_winapi|msvcrt|fcntl|grp|pwd|resource)'"
    r"|(Attribute|Import)Error: (?=.*'ctypes').*'(windll|WinDLL|WINFUNCTYPE)'"
)
_DECLARE_NO_GIL = "declare Py_MOD_GIL_NOT_USED, or Cython's freethreading_compatible=True"


@dataclass(frozen=True)
class Imported:
    modules: list[str]
    notes: list[str]


def import_wheel(
    testbed: Testbed, package: Package, wheel: Path, variant: Variant, *, at_floor: bool = False
) -> Imported:
    """Import each module of the installed `wheel`."""
    modules = modules_in(wheel, variant, package.settings.skip_imports)
    bindings = testbed.installed().get("cuda-bindings")
    where = f"beside cuda-bindings {bindings}" if bindings else f"under CUDA {variant.major}"
    first = ["torch"] if links_torch(wheel) and "torch" in testbed.installed() else []
    done = try_imports(testbed, [*first, *modules], wheel.name, where)
    if done.failures:
        fallback = ""
        if at_floor:
            floor = f"CUDA {variant.major}'s bindings-floor in {VERSIONS_FILE}"
            fallback = f"if it needs newer ones, raise {floor}"
        raise combined(
            _failure(wheel.name, names, where, error, _fix_for(error, names, fallback))
            for error, names in _by_error(done.failures).items()
        )
    _refuse_other_majors_files(wheel, variant, done.files)
    # The GIL stays on, so each further culprit takes a new process to find.
    culprits: list[str] = []
    while done.culprit and done.culprit not in culprits:
        culprits.append(done.culprit)
        if done.untried:
            done = try_imports(testbed, done.untried, wheel.name, where)
    return Imported(modules, _gil_notes(wheel, culprits, modules_in(wheel, variant)))


def load(testbed: Testbed, names: Sequence[str], whose: str, where: str) -> Mapping[str, str]:
    """The file of each `module` and the value of each `module:attribute`, from one new process."""
    done = try_imports(testbed, names, whose, where)
    if done.failures:
        grouped = _by_error(done.failures).items()
        raise combined(_failure(whose, failed, where, error) for error, failed in grouped)
    return done.loaded


def _refuse_other_majors_files(wheel: Path, variant: Variant, used: Sequence[str]) -> None:
    """No layout hides them from code that searches RECORD, or the whole of site-packages."""
    with merger_errors():
        foreign = files_foreign_to(wheel, variant)
    names = {posixpath.basename(path) for path in foreign}
    for file in (Path(file) for file in used if os.path.basename(file) in names):
        if path := next((path for path in foreign if file.as_posix().endswith(f"/{path}")), None):
            raise WheelweldError(
                f"{wheel.name}: under CUDA {variant.major}, importing it loads {path}, "
                "which is another major's file",
                fix="look for that file from a package's `__file__`, and not through RECORD or "
                "site-packages; and do not set `compact`",
            )


def _by_error(failures: Mapping[str, str]) -> dict[str, list[str]]:
    """Every module under a package that fails to import fails with the same message."""
    names = defaultdict(list)
    for name, error in failures.items():
        names[error].append(name)
    return names


def _failure(whose: str, names: list[str], where: str, error: str, fix: str = "") -> WheelweldError:
    return WheelweldError(f"{whose}: {names[0]} does not import {where}: {error}", fix=fix)


def _fix_for(error: str, names: list[str], otherwise: str) -> str:
    """Skipping cures only what this machine lacks and a user of the module would have."""
    outermost = [name for name in names if not any(name.startswith(f"{n}.") for n in names)]
    packages = [name for name in outermost if any(n.startswith(f"{name}.") for n in names)]
    globs = ", ".join(f'"{glob}"' for glob in (*outermost, *(f"{name}.*" for name in packages)))
    skip = f"list it under skip-imports, as {globs}"
    takes_all_with_it = any("." not in name for name in packages)
    if _OF_ANOTHER_SYSTEM.match(error):
        return "" if takes_all_with_it else f"if the module is for another system only, {skip}"
    if package := _ABSENT_PACKAGE.match(error):
        require = f"add the project that has {package[1]} to the dependencies"
        return require if takes_all_with_it else f"{require}; or, if the module is optional, {skip}"
    if (absent := _ABSENT_LIBRARY.match(error)) and (library := outside_library(absent[1])):
        if library.kind is Kind.DRIVER:
            return f"import it on a machine with NVIDIA's driver, or {skip}"
        if library.kind is Kind.TORCH:
            return f"require torch and import it first; or, if the module is optional, {skip}"
        if library.kind is Kind.CUDART:
            return "link cudart_static, or load the runtime before the module, with cuda-pathfinder"
    if (symbol := _ABSENT_SYMBOL.match(error)) and matches(symbol[1], TORCH_SYMBOLS):
        return f"it takes that from torch: if it is only imported once torch is loaded, {skip}"
    if symbol:
        return (
            f"link the library that has {symbol[1]}; `wheelweld check` lists all that are missing"
        )
    return "" if absent else otherwise


def _gil_notes(wheel: Path, culprits: list[str], own: list[str]) -> list[str]:
    notes = []
    if ours := ", ".join(name for name in culprits if name in own):
        notes.append(f"{wheel.name} turns the GIL back on in {ours}: {_DECLARE_NO_GIL}")
    if theirs := ", ".join(name for name in culprits if name not in own):
        notes.append(f"{wheel.name} imports what turns the GIL back on: {theirs}")
    return notes
