"""The compiler calls of a variant's builds, as clangd and other tools want them.

A build compiles a copy of the source. These name the checkout, and the copy only for what was made.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from wheelweld import memos
from wheelweld.buildhooks import old_output
from wheelweld.buildhooks.compiler_command import OUTPUT_OPTIONS, Command
from wheelweld.buildhooks.journal import Invocation
from wheelweld.buildhooks.store.inputs import file_digest
from wheelweld.building.builders.local.context import BuildContext
from wheelweld.environments.cache import cache_folder, locked, mark_used
from wheelweld.files import sha256, write_text

_FOLDER_OPTIONS = ("-I", "-isystem", "-iquote")
_OF_THE_COPY = re.compile(r"-f(file|debug)-prefix-map=|-f(deps-|modules-ts|module-mapper)")
_SAME_IN_CLANG = re.compile(r"-[DU].|--?std=")


def update_compile_commands(
    checkout: Path, context: BuildContext, compiles: Sequence[Invocation]
) -> Path | None:
    """Put a package's `compiles` in place of its last ones in a compile_commands.json."""
    spec, snapshot, copy = context.request.spec, context.request.snapshot, context.build_dir.source
    if not (spec.variant and compiles):
        return None
    # Outside the checkout, in which nothing but the wheels is written.
    name = f"{checkout.name}-{memos.cache_key(checkout)[:8]}-{spec.variant}"
    folder = cache_folder("commands") / name
    database, memo_file = folder / "compile_commands.json", folder / "packages.json"
    key = memos.cache_key(compiles, snapshot.root)

    def load() -> dict[str, Any]:
        return memos.load(memo_file, dict) or {"keys": {}, "entries": {}, "digest": ""}

    mark_used(folder)
    memo = load()
    if memo["keys"].get(spec.package.name) == key and memo["digest"] == file_digest(str(database)):
        return database
    with locked(folder):
        memo = load()  # another package's build may have added to it
        sources = {path: snapshot.original(name) for path, name in snapshot.files_in(copy).items()}
        places = snapshot.layout(copy).root_copy, str(snapshot.root), sources
        memo["keys"][spec.package.name] = key
        memo["entries"][spec.package.name] = [e for c in compiles for e in _entries(c, *places)]
        joined = [entry for _, entries in sorted(memo["entries"].items()) for entry in entries]
        write_text(database, json.dumps(joined, indent=1))
        memos.save(memo_file, memo | {"digest": sha256(database)})
    return database


def _entries(
    call: Invocation, copy: str, root: str, sources: Mapping[str, Path]
) -> Iterator[dict[str, object]]:
    def both(folder: str) -> list[str]:
        """Its place in the checkout, if it has one, and its own."""
        path = os.path.normpath(os.path.join(call.cwd, folder))
        if (path + os.sep).startswith(copy + os.sep):
            return [root + path[len(copy) :], path]
        return [path]

    command = Command.parse(call.argv)
    folders = [(o, folder) for o in _FOLDER_OPTIONS for folder in command.values(o)]
    is_c = all(s.endswith(".c") for s in command.sources) and "++" not in Path(call.argv[0]).name
    of_language = "C_INCLUDE_PATH" if is_c else "CPLUS_INCLUDE_PATH"
    for option, name in (("-I", "CPATH"), ("-isystem", of_language)):
        folders += [(option, f) for f in call.variables.get(name, "").split(os.pathsep) if f]
    directory = next(filter(os.path.isdir, both(call.cwd)), root)
    for source in command.sources:
        path = both(source)[-1]
        in_checkout = both(source)[0]
        is_brought = os.path.isfile(in_checkout) and not old_output.is_compiled(in_checkout)
        file = str(sources.get(path, in_checkout if is_brought else path))
        beside = [("-iquote", os.path.dirname(path))]
        search = [w for option, f in beside + folders for p in both(f) for w in (option, p)]
        yield {
            "directory": directory,
            "file": file,
            "arguments": [*_other_arguments(command), *search, "-c", file],
        }


def _other_arguments(command: Command) -> Sequence[str]:
    argv = command.without(*OUTPUT_OPTIONS, *_FOLDER_OPTIONS)
    if command.is_nvcc:  # clangd refuses nvcc's own options
        toolkit = os.path.dirname(os.path.dirname(argv[0]))
        clang = ["clang++", "-x", "cuda", f"--cuda-path={toolkit}", "-nocudalib"]
        return [*clang, *filter(_SAME_IN_CLANG.match, argv)]
    return [w for w in argv if not (w.startswith(_FOLDER_OPTIONS) or _OF_THE_COPY.match(w))]
