"""Running a compiler or linker so that it reports which files it read."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .. import journal, settings
from ..cuda_releases import cuda_releases
from ..journal import Invocation
from ..locks import job_slot
from .command import OUTPUT_OPTIONS, Command
from .searches import version_of

# They change what a compiler makes.
VARIABLES = re.compile(
    r"CPATH|C(PLUS)?_INCLUDE_PATH|(LD_)?LIBRARY_PATH|LD_RUN_PATH|COMPILER_PATH|GCC_\w+|CCC_\w+|"
    r"SOURCE_DATE_EPOCH"
)
# Those, and the ones that count through the programs that they lead to or through nvcc's plan.
STEERING_VARIABLES = re.compile(rf"{VARIABLES.pattern}|PATH|NVCC_\w+")


class Run(NamedTuple):
    status: int
    headers: set[str]  # the sources, and all that the compiler says that they include
    libraries: set[str]


def invocation_of(command: Command, env: Mapping[str, str]) -> Invocation:
    steering = {name: value for name, value in env.items() if STEERING_VARIABLES.fullmatch(name)}
    return Invocation(os.getcwd(), command.argv, steering)


def run_uncached(command: Command, env: Mapping[str, str]) -> int:
    with job_slot():
        done = run(command, env)
    if done.status:
        journal.log(journal.FAILED, invocation_of(command, env))
        return done.status
    journal.log(journal.STEP, command.kind, True, invocation_of(command, env), None)
    journal.log(
        journal.RELEASES, cuda_releases(map(os.path.abspath, done.headers | done.libraries))
    )
    if command.sources:
        journal.log(journal.COMPILER, version_of(command.argv[0], env))
    return 0


def run(
    command: Command, env: Mapping[str, str], launcher: str = "", options: Sequence[str] = ()
) -> Run:
    """`launcher` goes in front of the command, and `options` after it."""
    argv = ["-MD" if arg == "-MMD" else arg for arg in command.argv]  # system headers too
    depfile = command.depfile or f"{settings.current().journal}-{os.urandom(8).hex()}.d"
    if len(command.sources) == 1 and not command.depfile:
        argv += ["-MD", "-MF", depfile]
    argv = [launcher, *argv, *options] if launcher else [*argv, *options]
    if command.links:
        status, libraries = _link(argv, env, is_nvcc=command.is_nvcc)
    else:
        status, libraries = subprocess.call(argv, env=env), set()
    return Run(status, set() if status else _headers(command, env, depfile), libraries)


def _link(argv: list[str], env: Mapping[str, str], *, is_nvcc: bool) -> tuple[int, set[str]]:
    trace = "-Xlinker=--trace" if is_nvcc else "-Wl,--trace"
    done = subprocess.run([*argv, trace], env=env, stdout=subprocess.PIPE)
    if done.returncode:
        sys.stdout.write(os.fsdecode(done.stdout))
    # Linkers print `file`, `archive(member)`, `(archive)member` or `-lname (file)`.
    lines = os.fsdecode(done.stdout).splitlines()
    parts = {part for line in lines for part in (line, *re.split(r"[()]", line))}
    return done.returncode, set(filter(os.path.isfile, parts))


def _headers(command: Command, env: Mapping[str, str], depfile: str) -> set[str]:
    """Empty if the compiler has not said."""
    if len(command.sources) == 1:
        if not os.path.isfile(depfile):
            return set()
        with open(depfile, "rb") as stream:
            texts = [stream.read()]
    else:  # each source would overwrite the depfile of the one before
        argv = [*command.without(*OUTPUT_OPTIONS, "--objdir-as-tempdir"), "-M"]
        texts = [
            subprocess.run([*argv, source], env=env, capture_output=True).stdout
            for source in command.sources
        ]
    if not all(texts):
        return set()
    listed = {path for text in texts for path in _prerequisites(os.fsdecode(text))}
    return {*command.sources, *listed}


def _prerequisites(depfile: str) -> list[str]:
    first_rule = depfile.replace("\\\n", " ").partition("\n")[0].partition(": ")[2]
    names = re.findall(r"(?:\\ |\S)+", first_rule)
    return [re.sub(r"\\([ #])", r"\1", name).replace("$$", "$") for name in names]
