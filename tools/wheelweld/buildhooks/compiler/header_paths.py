"""Sparing gcc the resolving of each header's path, which is most of a compile's observed calls.

gcc does that to shorten the names of system headers. It changes which file is found in one case:
a header that is a link has its `#include "..."` looked up beside the file that it leads to.
"""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Mapping

from .. import settings
from ..compiler_command import Command, is_gcc
from ..confinement import OF_GLIBC
from ..observation import Observation, open_unobserved, unobserved
from ..observer import client
from ..store.steps import which
from . import shims

_FLAG = "-fno-canonical-system-headers"
_CMAKES_OWN_PROBE = re.compile(r"CMakeCUDACompiler(Id|ABI)\.cu$")
_PROGRAM_STARTS = (b"\x7fELF", b"#!")


def is_cmakes_own_probe(command: Command) -> bool:
    """It reads only the toolkit's headers, and gets into no wheel."""
    return any(map(_CMAKES_OWN_PROBE.search, command.sources))


def flags_for(command: Command, env: Mapping[str, str]) -> list[str]:
    compiles = command.sources or command.is_nvcc  # whose link compiles a stub
    if not (compiles and _preprocesses_with_gcc(command, env)):
        return []
    return [f"-Xcompiler={_FLAG}" if command.is_nvcc else _FLAG]


def run_observed(
    command: Command, argv: list[str], env: Mapping[str, str]
) -> tuple[subprocess.CompletedProcess[bytes], Observation]:
    """Run `argv`, which stands for `command`. The flag changes `__FILE__`, so it is for --dev."""
    can_run_twice = "-" not in command.inputs
    flags = flags_for(command, env) if settings.current().is_dev and can_run_twice else []
    with client.step() as seen:
        done = subprocess.run([*argv, *flags], env=env, capture_output=True)
    if flags and (_FLAG.encode() in done.stderr or any(map(_is_linked_header, seen.read))):
        with client.step() as seen:
            done = subprocess.run(argv, env=env, capture_output=True)
    return done, seen


def _is_linked_header(path: str) -> bool:
    """Whether gcc would have known it by a shorter name in another folder."""
    try:
        os.readlink(path, dir_fd=unobserved(path))
        with open_unobserved(path, "rb") as stream:
            if stream.read(4).startswith(_PROGRAM_STARTS):
                return False
    except OSError:
        return False
    real, folder = os.path.realpath(path), os.path.realpath(os.path.dirname(path))
    return len(real) < len(path) and os.path.dirname(real) != folder and not OF_GLIBC.match(path)


def _preprocesses_with_gcc(command: Command, env: Mapping[str, str]) -> bool:
    if not command.is_nvcc:
        return is_gcc(command.argv[0])
    named = [*command.values("-ccbin"), *command.values("--compiler-bindir")]
    named += [env.get(name, "") for name in ("WHEELWELD_NVCC_HOST", "NVCC_CCBIN")]
    more = " ".join(env.get(name, "") for name in ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"))
    programs = [which(name, env) for name in ("gcc", *named) if name]
    may_name_another = re.search("-ccbin|--compiler-bindir", more) or command.values("-optf")
    may_name_another = may_name_another or command.values("--options-file")
    return not may_name_another and all(p and is_gcc(shims.real_program(p)) for p in programs)
