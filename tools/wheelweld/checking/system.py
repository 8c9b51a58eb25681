"""What a wheel may take from the user's system: what auditwheel and delvewheel leave out."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from wheelweld.checking import known_names
from wheelweld.cuda.libraries import without_repair_hash

_MANYLINUX = re.compile(r"(manylinux(?:_\d+_\d+|\d+))_(\w+)")


@dataclass(frozen=True)
class Manylinux:
    """One of auditwheel's policies. `versions` has, by machine, those of each family: GLIBCXX..."""

    glibc: tuple[int, ...]
    aliases: tuple[str, ...]
    libraries: frozenset[str]
    versions: Mapping[str, Mapping[str, list[str]]]


def is_system_library(file_name: str) -> bool:
    patterns = known_names.C_LIBRARY_FILES + known_names.WINDOWS_PLATFORM_DLLS
    if _is_named(file_name, patterns):
        return True
    if ".so" in file_name:
        return file_name in _policies()[-1].libraries
    return file_name.lower() in _dlls_of_windows()


def is_bare_msvcp(file_name: str) -> bool:
    return _is_named(file_name, known_names.MSVCP_LIBRARIES)


def oldest_glibc(platforms: Iterable[str]) -> tuple[int, ...] | None:
    """That of the manylinux tags among `platforms`, if there are any."""
    tags = filter(None, map(_MANYLINUX.fullmatch, platforms))
    return min((_glibc_of(tag[1]) for tag in tags), default=None)


def beyond_tag(platform: str, versions: Iterable[str]) -> list[str]:
    """The newest of each family of symbol `versions` that a machine of `platform` may lack."""
    tag = _MANYLINUX.fullmatch(platform)
    if not tag:
        return []
    glibc = _glibc_of(tag[1])
    # Where no policy has the tag's own name, the next one bounds what the tag can promise.
    bounds = (p.versions[tag[2]] for p in _policies() if p.glibc >= glibc and tag[2] in p.versions)
    promised = next(bounds, {})
    beyond = {}
    for version in sorted(versions, key=_numbers):
        family, _, release = version.partition("_")
        if (family == "GLIBC" and _numbers(release)[:2] > glibc) or (
            family in promised and release not in promised[family]
        ):
            beyond[family] = version
    return sorted(beyond.values())


@cache
def c_library_has(symbol: str) -> bool:
    """Whether the interpreter's own C library may supply `symbol` to a binary that links none.

    Only a machine with glibc can tell. On any other, every C name passes.
    """
    import ctypes

    try:
        libraries = [ctypes.CDLL(name) for name in known_names.LINKED_BY_PYTHON]
    except OSError:
        return not symbol.startswith("_Z")
    return any(hasattr(library, symbol) for library in libraries)


@cache
def _dlls_of_windows() -> frozenset[str]:
    from delvewheel._dll_list import ignore_names

    return frozenset().union(*ignore_names.values())


@cache
def _policies() -> list[Manylinux]:
    # Importing auditwheel.policy would load the rest of auditwheel, which is for Linux only.
    table = json.loads((files("auditwheel") / "policy/manylinux-policy.json").read_bytes())
    policies = [
        Manylinux(
            _numbers(row["name"]),
            tuple(row["aliases"]),
            frozenset(row["lib_whitelist"]),
            row["symbol_versions"],
        )
        for row in table
    ]
    return sorted(policies, key=lambda policy: policy.glibc)


def _glibc_of(policy: str) -> tuple[int, ...]:
    return next((p.glibc for p in _policies() if policy in p.aliases), _numbers(policy))


def _is_named(file_name: str, patterns: tuple[str, ...]) -> bool:
    name = file_name.lower()
    return known_names.matches(name, patterns) and without_repair_hash(name) == name


def _numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)))
