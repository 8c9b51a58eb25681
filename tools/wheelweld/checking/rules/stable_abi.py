"""A module for every Python from some version on may use only that version's stable ABI."""

import re
from collections.abc import Iterator
from functools import cache

from wheelweld.checking import known_names
from wheelweld.checking.archive import Archive
from wheelweld.checking.binaries import Binary
from wheelweld.checking.findings import Code, Finding, some
from wheelweld.checking.loader import Load
from wheelweld.checking.module_names import DLL_OF_ONE_PYTHON
from wheelweld.checking.subject import Subject

_FOR_ONE_PYTHON = re.compile(r"\.(?:cpython-|cp)\d+[^/]*$")
_ONE_PYTHON_FIX = "or build a wheel for each Python"


def unstable_abi(subject: Subject) -> Iterator[Finding]:
    oldest = _oldest_python(subject.archive)
    if oldest is None:
        return
    used: dict[str, set[str]] = {}
    for _, load in subject.loads:
        if load.binaries[load.root].is_module and not _FOR_ONE_PYTHON.search(load.root):
            for member, binary in load.binaries.items():
                used[member] = _python_symbols(binary, load)
                for dll in filter(DLL_OF_ONE_PYTHON.fullmatch, binary.needed):
                    message = f"links {dll}, which only one Python has"
                    fix = f"define Py_LIMITED_API and link python3.dll, {_ONE_PYTHON_FIX}"
                    yield Finding(Code.UNSTABLE_ABI, member, message, fix)

    # The modules share their compiler flags, and so the cause.
    symbols, since = set().union(*used.values()), _stable_since()
    limit = f"compile with Py_LIMITED_API=0x03{oldest:02x}0000"
    if never := symbols - since.keys():
        message = f"uses what no stable ABI has: {some(sorted(never), 8)}"
        for member in (member for member in used if used[member] & never):
            yield Finding(Code.UNSTABLE_ABI, member, message, f"{limit}, {_ONE_PYTHON_FIX}")
    if later := {symbol for symbol in symbols if since.get(symbol, 0) > oldest}:
        message = f"uses what the stable ABI of Python 3.{oldest} lacks: {some(sorted(later), 8)}"
        fix = f"{limit}, or tag the wheel cp3{max(since[symbol] for symbol in later)}-abi3"
        for member in (member for member in used if used[member] & later):
            yield Finding(Code.UNSTABLE_ABI, member, message, fix)


def _python_symbols(binary: Binary, load: Load) -> set[str]:
    return {
        symbol
        for symbol, library in binary.imports
        if known_names.matches(symbol, known_names.PYTHON_SYMBOLS)
        and (library is None or library.lower().startswith("python3"))
        and not load.exports(symbol)
    }


def _oldest_python(archive: Archive) -> int | None:
    """The minor version from which an abi3 wheel installs. None for any other wheel."""
    tagged = [
        int(minor[1])
        for tag in archive.tags
        if tag.abi.startswith("abi3") and (minor := re.fullmatch(r"cp3(\d+)", tag.interpreter))
    ]
    return max(min(tagged), min(archive.python_minors, default=0)) if tagged else None


@cache
def _stable_since() -> dict[str, int]:
    from abi3info import DATAS, FUNCTIONS

    return {
        symbol.name: member.added.minor
        for table in (DATAS, FUNCTIONS)
        for symbol, member in table.items()
    }
