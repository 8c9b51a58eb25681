"""Whether a package's code names something that an older release of cuda-bindings lacks.

Importing a module shows only what it uses at its top. This sees the bodies of its functions too.
"""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from wheelweld import __version__, memos, process
from wheelweld.cuda.bindings import install_oldest_bindings
from wheelweld.environments import describe_bindings
from wheelweld.environments.cache import cache_folder, locked, mark_used
from wheelweld.environments.pythons import Python
from wheelweld.environments.scratch import scratch_folder
from wheelweld.environments.uv import resolver_settings
from wheelweld.environments.virtual import temporary_environment
from wheelweld.sources.bindings_use import code_of, imports_bindings, is_python_or_cython

_IDENTIFIER = re.compile(r"\w+")


class BindingsRelease(NamedTuple):
    version: str
    modules: dict[str, dict[str, list[str]]]  # as `describe_bindings` has them


class Identifiers(NamedTuple):
    anywhere: set[str]
    beside_an_import: set[str]  # in the files that import the bindings

    @classmethod
    def of(cls, files: Iterable[Path]) -> "Identifiers":
        found = cls(set(), set())
        for file in files:
            if (imports := imports_bindings([file])) or is_python_or_cython(file):
                names = _IDENTIFIER.findall(code_of(file))
                found.anywhere.update(names)
                if imports:
                    found.beside_an_import.update(names)
        return found


def oldest_release(specifier: str, python: Python, *, use_cache: bool = True) -> BindingsRelease:
    """The oldest one that meets `specifier` and has a wheel for this Python."""
    if not use_cache:
        return _describe(specifier, python, oldest=True)
    key = memos.cache_key(specifier, python.tag, resolver_settings(), __version__)
    mark_used(entry := cache_folder("floors") / key)
    if not (release := memos.load(entry / "names.json", lambda saved: BindingsRelease(*saved))):
        release = _describe(specifier, python, oldest=True)
        with locked(entry):
            memos.save(entry / "names.json", release)
    return release


def newest_release(specifier: str, python: Python) -> BindingsRelease:
    return _describe(specifier, python, oldest=False)


def newer_name(used: Identifiers, old: BindingsRelease, new: BindingsRelease) -> str | None:
    """One that the code has and `old` lacks, or declares otherwise. It may be a false alarm."""
    for module in sorted(new.modules.keys() & used.beside_an_import):
        if module not in old.modules:
            return module
        had = old.modules[module]
        known = {*had, *(member for members in had.values() for member in members)}
        for name, members in sorted(new.modules[module].items()):
            added = set(members) - set(had.get(name, ()))
            is_changed = name not in had or not all(member.isidentifier() for member in added)
            if is_changed and name in used.anywhere:
                return f"{module}.{name}"
            # A member such as `flags`, which other classes had, is likelier one of theirs.
            if name in had and (in_use := (added - known) & used.anywhere):
                return f"{module}.{name}.{min(in_use)}"
    return None


def _describe(specifier: str, python: Python, *, oldest: bool) -> BindingsRelease:
    wanted = f"cuda-bindings{specifier}"
    with scratch_folder() as folder, temporary_environment(python) as environment:
        if oldest:
            wanted = install_oldest_bindings(environment, wanted)
        # Some of its modules import NumPy, which it does not require.
        environment.install([wanted, "numpy"], purpose=f"install {wanted}")
        command: process.Command = [environment.python, "-I", describe_bindings.__file__, "names"]
        process.run(command, cwd=folder, env=environment.variables())
        return BindingsRelease(*json.loads((folder / "names").read_bytes()))
