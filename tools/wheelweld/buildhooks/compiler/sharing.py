"""Compiling a source once for all Pythons, unless it includes Python.h."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from ... import memos
from .. import settings
from ..compiler_command import Command
from ..store.sharing import Places, SharedStep, read_text
from ..store.steps import Manifest

PYTHON_TAG = re.compile(r"(?<![a-z])(?:cpython-|cp|python)3\.?\d+t?")
_UP_TO_LAST_TAG = re.compile(rf".*{PYTHON_TAG.pattern}[^/]*")
_PATH_OPTIONS = ("-I", "-isystem", "-iquote", "-MF")
# With these, the object holds its build's paths in a compressed form, where no search finds them.
_HIDES_PATHS = re.compile(r"-G|--device-debug|-?-(lineinfo|generate-line-info)|-gz.*|-flto.*")


class SharedCompile:
    """`key_parts` are all that decides its result, apart from the command and files."""

    def __init__(self, command: Command, env: Mapping[str, str], *key_parts: object) -> None:
        self._command, self._env = command, env
        paths = [settings.of_cache().home, os.getcwd(), *command.outputs]
        paths += [path for option in _PATH_OPTIONS for path in command.values(option)]
        paths += [flag.split("=")[1] for flag in settings.current().compile_flags if "map=" in flag]
        particular = dict.fromkeys(match[0] for match in map(_UP_TO_LAST_TAG.match, paths) if match)
        self._places = Places({str(number): path for number, path in enumerate(particular)})
        # A macro's value may get into the object, so there a path counts as it is.
        exact = command.values("-D"), command.values("--define-macro")
        portable = self._places.portable([os.getcwd(), command.argv, key_parts])
        name = self._places.portable([os.getcwd(), command.outputs])
        self._step = SharedStep(name, memos.cache_key(portable, exact), self._places)

    def restore(self) -> Manifest | None:
        return self._step.restore(self._env)

    def store(self, manifest: Manifest) -> None:
        flags = [*self._command.argv, *self._env.get("NVCC_APPEND_FLAGS", "").split()]
        flags += self._env.get("NVCC_PREPEND_FLAGS", "").split()
        if any(map(_HIDES_PATHS.fullmatch, flags)):
            return
        if any(path.endswith("/Python.h") for path in manifest.inputs.files):
            return
        depfile = self._command.depfile and os.path.abspath(self._command.depfile)
        tags = {tag.encode() for path in self._places.paths for tag in PYTHON_TAG.findall(path)}
        for path in manifest.outputs.keys() - {depfile}:
            with open(path, "rb") as stream:
                if any(map(stream.read().__contains__, tags)):
                    return
        self._step.store(manifest, {p: read_text(p) for p in manifest.outputs if p == depfile})
