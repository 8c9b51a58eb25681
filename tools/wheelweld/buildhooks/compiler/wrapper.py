"""Where every call of gcc, clang or nvcc arrives, to get wheelweld's flags and be run as a step."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence

from .. import journal, settings
from ..store.dependencies import answer
from . import shims
from .command import HEADERS, Command, is_compiler, without_launchers
from .running import run_uncached
from .step import CompilerStep

# CMake and Meson try the compiler out in folders with random names.
_PROBE = re.compile(r"CMakeScratch|CMakeTmp|/CompilerId|meson-private")
_ONLY_LISTS = re.compile(r"-MM?")
_NVCC_ONLY_READS = re.compile(r"-E|-MM?|--preprocess|--generate-(nonsystem-)?dependencies")


def call(argv: Sequence[str], env: Mapping[str, str] | None = None) -> int:
    """Run a command, or take its outputs from the cache. Returns its exit status."""
    env = shims.bypassed(os.environ if env is None else env)
    name, *arguments = without_launchers(argv)
    program = shutil.which(shims.real_program(name), path=env.get("PATH"))
    if not (program and is_compiler(program)):
        journal.log(journal.UNTRACKED, f"ran {os.path.basename(argv[0])}, which is not traced")
        return subprocess.call([shims.real_program(argv[0]), *argv[1:]], env=env)
    _log_lookup(program, env)
    command = Command.parse([program, *arguments])
    if not command.inputs:  # such as --version
        return subprocess.call(command.argv, env=env)
    if reason := _why_no_step(command):
        journal.log(journal.UNTRACKED, reason)
        return subprocess.call(command.argv, env=env)

    command = command._replace(argv=[*command.argv, *_our_flags(command)])
    if settings.current().cache:
        status = CompilerStep(command, env).restore_or_run()
    else:
        status = run_uncached(command, env)
    if status:  # if the build goes on, it was asking about a file that is not there
        journal.log(journal.UNTRACKED, f"went on after a call of {command.name} failed")
    return status


def _why_no_step(command: Command) -> str | None:
    # Our own flags for a depfile would take this call's answer away, or be refused.
    only_reads = _NVCC_ONLY_READS if command.is_nvcc else _ONLY_LISTS
    if flag := next(filter(only_reads.fullmatch, command.argv), None):
        return f"ran {command.name} with {flag}, whose inputs it does not report"
    is_query = not command.outputs and {*command.inputs} <= {"-", os.devnull}  # as for its macros
    if is_query or _PROBE.search(" ".join([os.getcwd(), *command.inputs])):
        return "tried the compiler out"
    return None


def _log_lookup(program: str, env: Mapping[str, str]) -> None:
    """A compiler of the same name may turn up earlier on PATH."""
    folders = env.get("PATH", "").split(os.pathsep)
    home, name = os.path.split(program)
    earlier = folders[: folders.index(home)] if home in folders else []
    for folder in [*earlier, home]:
        query = f"status {os.path.join(folder, name)}"
        journal.log(journal.FACT, query, answer(query))


def _our_flags(command: Command) -> list[str]:
    if not command.sources:
        return []
    flags = [*settings.current().compile_flags, *_flags_for_generated_files(command)]
    if not command.is_nvcc:
        return flags
    # nvcc splits these at commas and hands them to a shell.
    flags = [f"-Xcompiler={flag}" for flag in flags if re.fullmatch(r"[\w./=+-]+", flag)]
    if command.outputs:
        # Or else the process ID, in the name of a temporary file, gets into the object.
        flags.append("--objdir-as-tempdir")
    return flags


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
    files = {*headers, *map(os.path.abspath, command.sources)}.difference(copied)
    return [
        f"-fdebug-prefix-map={spelling}={path}"
        for path in sorted(file for file in files if file.startswith(copy + os.sep))
        for spelling in (path, os.path.relpath(path), os.path.join(".", os.path.relpath(path)))
    ]
