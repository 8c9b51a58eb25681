"""Tells PyInstaller of the files that the selector loads, which no import statement names.

Added by wheelweld.
"""

from __future__ import annotations

import ast
import json
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module, metadata
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path, PurePosixPath

Files = list[tuple[str, str]]


def collect(project: str, selector: str, manifest: str) -> tuple[Files, list[str]]:
    """The hook's `datas` and `hiddenimports`. PyInstaller picks out the binaries by itself."""
    from PyInstaller.utils.hooks import collect_submodules

    distribution = metadata.distribution(project)
    builds = json.loads(distribution.read_text(manifest) or "")["builds"]
    # Bindings and torch are frozen too, and settle the build. A driver is that of another machine.
    follows_bindings = bool(builds[0]["bindings_floor"])
    package = import_module(selector)
    if follows_bindings or "torch" in builds[0] or os.environ.get("WHEELWELD_CUDA_MAJOR"):
        with suppress(ImportError):  # nothing has chosen yet, so the program gets every build
            builds = [builds[list(package.selector.builds).index(package.selector.build().label)]]
    if unchosen := sys.modules.get(f"{selector}._unchosen"):
        unchosen.stop_guarding()

    # The markers of a split set's wheels.
    files: Files = [(str(file), selector) for file in Path(package.__path__[0]).glob("*.txt")]
    imports: set[str] = set()
    for build in builds:
        for original, member in build["files"].items():
            path = _installed(member)
            source = Path(str(distribution.locate_file(path)))
            if original == member or ".dist-info/" in member or not source.is_file():
                continue
            files.append((str(source), str(path.parent)))
            if path.suffix == ".py":
                imports.update(_imports(source, ".".join(_installed(original).parent.parts)))
    hidden = sorted(filter(_is_module, imports))
    if follows_bindings and _is_module("cuda.bindings"):
        hidden += collect_submodules("cuda.bindings", on_error="ignore")
    return files, hidden


def _installed(member: str) -> PurePosixPath:
    parts = member.split("/")
    return PurePosixPath(*(parts[2:] if parts[0].endswith(".data") else parts))


def _imports(source: Path, package: str) -> Iterator[str]:
    try:
        tree = ast.parse(source.read_bytes())
    except (SyntaxError, ValueError):
        return  # a template, say: it cannot be imported either
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            try:
                base = resolve_name("." * node.level + (node.module or ""), package)
            except ImportError:
                continue
            yield base
            yield from (f"{base}.{alias.name}" for alias in node.names)


def _is_module(name: str) -> bool:
    """Like `importlib.util.find_spec`, but it imports no parent."""
    path = sys.path
    for part in name.split("."):
        spec = PathFinder.find_spec(part, path)
        if spec is None:
            return False
        # A namespace's own path would look itself up again under the shortened name.
        folders = (Path(folder, part) for folder in path)
        path = [str(folder) for folder in folders if folder.is_dir()]
    return True
