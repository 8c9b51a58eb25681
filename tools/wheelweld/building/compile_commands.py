"""The compiler calls of a major's builds, as clangd and other tools want them.

A build compiles a copy of the source. These name the checkout, and the copy only for what was made.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from wheelweld.building.cache.receipt import digest_of
from wheelweld.building.steps.commands import Command
from wheelweld.building.steps.recipes import Recipe
from wheelweld.building.steps.searches import OUTPUT_OPTIONS
from wheelweld.environments.cache import cache_folder, locked
from wheelweld.files import write_text
from wheelweld.sources.snapshot import Snapshot

_FOLDER_OPTIONS = ("-I", "-isystem", "-iquote")
_SEARCH_VARIABLES = {"CPATH": "-I", "C_INCLUDE_PATH": "-isystem", "CPLUS_INCLUDE_PATH": "-isystem"}
_OF_THE_COPY = re.compile(r"-f(file|debug)-prefix-map=|-f(deps-|modules-ts|module-mapper)")
_SAME_IN_CLANG = re.compile(r"-[DU].|--?std=")


def database_of(checkout: Path, major: int) -> Path:
    """Outside the checkout, in which nothing but the wheels is written."""
    name = f"{checkout.name}-{digest_of(checkout)[:8]}-cu{major}"
    return cache_folder("commands") / name / "compile_commands.json"


def enter_calls(database: Path, package: str, calls: Path, snapshot: Snapshot, copy: Path) -> None:
    """Put the recipes in the file `calls` in place of the package's last."""
    with locked(database.parent):
        piece = database.with_name(f"{package}.calls")
        if piece.exists() and piece.stat().st_mtime_ns > calls.stat().st_mtime_ns:
            return
        recipes = [Recipe(*fields) for fields in json.loads(calls.read_bytes())]
        places = str(copy), str(snapshot.root), snapshot.files_in(copy)
        entries = [entry for recipe in recipes for entry in _entries(recipe, *places)]
        write_text(piece, json.dumps(entries))
        pieces = sorted(database.parent.glob("*.calls"))
        joined = [entry for file in pieces for entry in json.loads(file.read_bytes())]
        write_text(database, json.dumps(joined, indent=1))


def _entries(
    recipe: Recipe, copy: str, root: str, sources: Mapping[str, Path]
) -> Iterator[dict[str, object]]:
    def both(folder: str) -> list[str]:
        path = os.path.normpath(os.path.join(recipe.cwd, folder))
        is_copied = (path + os.sep).startswith(copy + os.sep)
        return [root + path[len(copy) :]] * is_copied + [path]

    command = Command.parse(recipe.words)
    folders = [(o, folder) for o in _FOLDER_OPTIONS for folder in command.values(o)]
    for name, option in _SEARCH_VARIABLES.items():
        folders += [(option, f) for f in recipe.variables.get(name, "").split(os.pathsep) if f]
    directory = next(filter(os.path.isdir, both(recipe.cwd)), root)
    for source in command.sources:
        path = both(source)[-1]
        file = str(sources.get(path, path))
        beside = [("-iquote", os.path.dirname(path))]
        search = [w for option, f in beside + folders for p in both(f) for w in (option, p)]
        yield {
            "directory": directory,
            "file": file,
            "arguments": [*_other_words(command), *search, "-c", file],
        }


def _other_words(command: Command) -> Sequence[str]:
    words = command.without(*OUTPUT_OPTIONS, *_FOLDER_OPTIONS)
    if command.is_nvcc:  # clangd refuses nvcc's own options
        toolkit = os.path.dirname(os.path.dirname(words[0]))
        clang = ["clang++", "-x", "cuda", f"--cuda-path={toolkit}", "-nocudalib"]
        return [*clang, *filter(_SAME_IN_CLANG.match, words)]
    return [w for w in words if not (w.startswith(_FOLDER_OPTIONS) or _OF_THE_COPY.match(w))]
