"""Where every call of gcc, clang or nvcc arrives, to get wheelweld's flags and be run as a step."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence

from ...memos import cache_key
from .. import native_code, settings
from ..compiler_command import HEADERS, Command, is_compiler, without_launchers
from ..observer import client
from ..store.inputs import digests_kept_in
from . import header_paths, shims
from .running import run_uncached, version_of
from .sharing import PYTHON_TAG
from .step import CompilerStep

_ONLY_LISTS = re.compile(r"-MM?")
_NVCC_ONLY_READS = re.compile(r"-E|-MM?|--preprocess|--generate-(nonsystem-)?dependencies")


def call(argv: Sequence[str], env: Mapping[str, str] | None = None) -> int:
    """Run a command, or take its outputs from the cache. Returns its exit status."""
    env = shims.bypassed(os.environ if env is None else env)
    # ccache and sccache are left out: a hit of theirs would hide what the compiler reads.
    name, *arguments = without_launchers(argv)
    program = shutil.which(shims.real_program(name), path=env.get("PATH"))
    if not (program and is_compiler(program)):
        return subprocess.call([shims.real_program(argv[0]), *argv[1:]], env=env)
    # Observed with the rest of the backend's work, since this reads the response files.
    command = Command.parse([program, *arguments])
    with client.ignored():
        if _is_step(command):
            client.runs_a_step()
            command = command._replace(argv=[*command.argv, *_our_flags(command, env)])
            if not (settings.current().cache and settings.current().is_observed):
                return run_uncached(command, env)
            scratch = os.path.dirname(settings.current().journal)
            with digests_kept_in(os.path.join(scratch, "digests.json")):
                return CompilerStep(command, env).restore_or_run()
        if header_paths.is_cmakes_own_probe(command):
            arguments += header_paths.flags_for(command, env)
    return subprocess.call([program, *arguments], env=env)


def _is_step(command: Command) -> bool:
    only_reads = _NVCC_ONLY_READS if command.is_nvcc else _ONLY_LISTS
    is_idle = command.is_query or command.is_probe(os.getcwd())
    return not (is_idle or any(map(only_reads.fullmatch, command.argv)))


def _our_flags(command: Command, env: Mapping[str, str]) -> list[str]:
    if not command.sources:
        return []
    flags = [*settings.current().compile_flags, *_flags_for_generated_files(command)]
    if command.kind == "compile" and native_code.is_native(_with_flags_of_nvcc(command, env)):
        flags.append(native_code.marking_flag(settings.current().shims))
    if not command.is_nvcc:
        return flags
    # nvcc splits these at commas and hands them to a shell.
    flags = [f"-Xcompiler={flag}" for flag in flags if re.fullmatch(r"[\w./=+-]+", flag)]
    if command.outputs:
        # Or else the process ID, in the name of a temporary file, gets into the object.
        flags += ["--objdir-as-tempdir", *_flags_for_fixed_names(command, env)]
    return flags


def _with_flags_of_nvcc(command: Command, env: Mapping[str, str]) -> list[str]:
    if not command.is_nvcc:
        return command.argv
    before, after = (env.get(f"NVCC_{end}_FLAGS", "").split() for end in ("PREPEND", "APPEND"))
    return [*before, *command.argv, *after]


def _flags_for_fixed_names(command: Command, env: Mapping[str, str]) -> list[str]:
    """nvcc makes a file's internal names unique with its full path, and with a random number."""
    release = re.match(r"nvcc (\d+)\.(\d+)", version_of(command, env))
    if len(command.sources) > 1 or not release or tuple(map(int, release.groups())) < (12, 9):
        return []
    # One file may be compiled twice, and both objects be linked.
    identity = "\0".join([*map(os.path.abspath, command.sources + command.outputs)])
    identity += "\0".join(command.values("-D"))
    for folder in settings.current().folders:
        identity = identity.replace(folder, "")
    name = cache_key(PYTHON_TAG.sub("", identity))
    flags = [f"-X{tool}=--orig_src_path_name={name}" for tool in ("cudafe", "cicc")]
    has_seed = any("-frandom-seed" in arg and "-Xcompiler" not in arg for arg in command.argv)
    return flags if has_seed else [*flags, f"--frandom-seed=0x{name[:8]}"]


def _flags_for_generated_files(command: Command) -> list[str]:
    """Debug information names the checkout. These lead a debugger to what only the copy has."""
    if not (listing := settings.current().copied_files):
        return []
    with open(listing, encoding="utf-8") as stream:
        copy, copied = json.load(stream)
    headers = (
        os.path.join(folder, name)
        for folder, _, names in os.walk(copy)
        for name in names
        if name.endswith(HEADERS)
    )
    with client.unseen():
        files = {*headers, *map(os.path.abspath, command.sources)}.difference(copied)
    return [
        f"-fdebug-prefix-map={spelling}={path}"
        for path in sorted(file for file in files if file.startswith(copy + os.sep))
        for spelling in (path, os.path.relpath(path), os.path.join(".", os.path.relpath(path)))
    ]
