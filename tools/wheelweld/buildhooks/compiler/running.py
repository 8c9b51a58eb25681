"""Running a compiler or linker with no cache, so that the journal says what it compiled against."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import sys
from collections.abc import Mapping
from functools import cache

from .. import journal, settings
from ..compiler_command import OUTPUT_OPTIONS, Command
from ..confinement import outside
from ..cuda_releases import cuda_releases
from ..journal import Invocation
from ..locks import job_slot
from . import header_paths, shims

# They change what gcc, clang, their linkers or nvcc make.
VARIABLES = re.compile(
    r"CPATH|C(PLUS)?_INCLUDE_PATH|(LD_)?LIBRARY_PATH|LD_(RUN_PATH|PRELOAD)|COMPILER_PATH|GCC_\w+|"
    r"CCC_\w+|SOURCE_DATE_EPOCH|(WHEELWELD_)?NVCC_\w+|(SYSTEM_)?INCLUDES|LIBRARIES|"
    r"(CUDAFE|PTXAS|OPENCC)_FLAGS"
)
# Those, and the one that counts through the programs that it leads to.
STEERING_VARIABLES = re.compile(rf"{VARIABLES.pattern}|PATH")


def invocation_of(command: Command, env: Mapping[str, str]) -> Invocation:
    steering = {name: value for name, value in env.items() if STEERING_VARIABLES.fullmatch(name)}
    return Invocation(os.getcwd(), command.argv, steering)


def run_uncached(command: Command, env: Mapping[str, str]) -> int:
    with job_slot():
        if settings.current().is_observed:
            done, seen = header_paths.run_observed(command, command.argv, env)
            show(printed_by(done))
            status = done.returncode
            journal.log(journal.OBSERVED, seen)
        else:
            status = _run_with_depfile(command, env)
    log_uncached(command, env, status)
    return status


def printed_by(done: subprocess.CompletedProcess[bytes]) -> dict[str, str]:
    return {"stdout": os.fsdecode(done.stdout), "stderr": os.fsdecode(done.stderr)}


def show(printed: Mapping[str, str]) -> None:
    """On the descriptors, where the compiler would have written."""
    for name, descriptor in (("stdout", 1), ("stderr", 2)):
        with open(descriptor, "wb", closefd=False) as stream:
            stream.write(os.fsencode(printed[name]))


def log_uncached(command: Command, env: Mapping[str, str], status: int) -> None:
    if status == -signal.SIGKILL:
        journal.log(journal.KILLED, command.name)
        print(f"{command.name}: Killed", file=sys.stderr)  # as a shell would
    if status:
        journal.log(journal.FAILED, invocation_of(command, env))
        return
    journal.log(journal.STEP, command.kind, True, invocation_of(command, env), None)
    if compiler := version_of(command, env):
        journal.log(journal.COMPILER, compiler)


def version_of(command: Command, env: Mapping[str, str]) -> str:
    """How a compiler names itself, in one line. Empty for a call that only links."""
    return _version(command.argv[0], env.get("PATH", os.defpath)) if command.sources else ""


@cache
def _version(program: str, search_path: str) -> str:
    env = {**shims.bypassed(os.environ), "PATH": search_path, "LC_ALL": "C"}
    done = subprocess.run(
        [program, "--version"], env=env, stdin=subprocess.DEVNULL, capture_output=True
    )
    said = os.fsdecode(done.stdout + done.stderr)
    nvcc = re.search(r"release [\d.]+, V([\d.]+)", said)
    return f"nvcc {nvcc[1]}" if nvcc else said.partition("\n")[0]


def _run_with_depfile(command: Command, env: Mapping[str, str]) -> int:
    """Where nothing observes, the guards go by what the compiler and the linker report."""
    argv = ["-MD" if arg == "-MMD" else arg for arg in command.argv]  # system headers too
    depfile = command.depfile or f"{settings.current().journal}-{os.urandom(8).hex()}.d"
    if len(command.sources) == 1 and not command.depfile:
        argv += ["-MD", "-MF", depfile]
    if command.links:
        status, libraries = _link(argv, env, is_nvcc=command.is_nvcc)
    else:
        status, libraries = subprocess.call(argv, env=env), set()
    if status == 0:
        read = _headers(command, env, depfile) | libraries
        journal.log(journal.RELEASES, cuda_releases(map(os.path.abspath, read)))
        if folders := settings.current().confined_to:
            for path in outside([command.argv[0], *read], folders):
                journal.log(journal.OF_THIS_MACHINE, path)
    return status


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
