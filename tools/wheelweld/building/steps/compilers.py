"""One compile or link by gcc or clang, as a kept step."""

from __future__ import annotations

import os
import platform
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from . import SETTINGS_VARIABLE, settings
from .budget import job_token, sole_writer
from .dependencies import Dependencies, digests_as_read, file_digest, path_parts
from .store import Step

_LAUNCHERS = ("ccache", "sccache")
_DRIVER = re.compile(r"(.*-)?(gcc|g\+\+|cc|c\+\+|clang|clang\+\+)(-[\d.]+)?")
_SOURCE = re.compile(r"[^-].*\.(c|cc|cpp|cxx|c\+\+|C)")
# These make the tool read or write files that it does not report, so such a call always runs.
_NOT_REPLAYABLE = re.compile(
    r"@|-Wp,-M|-Wa,-[aI]|-Xclang|--?specs|--coverage|-save-temps|-gsplit-dwarf|-Winvalid-pch|"
    r"-include-pch|-Wl,.*(@|-Map|--out-implib|--dependency-file)|"
    r"-f(profile|auto-profile|test-coverage|plugin|modules|pch|dump|stack-usage|time-trace)"
)
_STOPS_EARLY = {"-E", "-S", "-M", "-MM", "-fsyntax-only"}
_VARIABLES = re.compile(
    r"CPATH|C(PLUS)?_INCLUDE_PATH|(LD_)?LIBRARY_PATH|LD_RUN_PATH|COMPILER_PATH|GCC_\w+|CCC_\w+|"
    r"SOURCE_DATE_EPOCH"
)
_HEADER_SEARCH = ("-I", "-iquote", "-isystem", "-idirafter")
_HAS_INCLUDE = re.compile(rb"""__has_include(?:_next)?\s*\(\s*["<]([^">]+)""")


def attach() -> None:
    """setuptools starts its compilers through `subprocess.check_call`."""
    original = subprocess.check_call

    def check_call(command: Any, *arguments: Any, **options: Any) -> int:
        plain = isinstance(command, list) and not arguments and options.keys() <= {"env"}
        if not (plain and _driver(command)):
            return original(command, *arguments, **options)
        if status := call([os.fsdecode(word) for word in command], options.get("env")):
            raise subprocess.CalledProcessError(status, command)
        return 0

    subprocess.check_call = check_call  # type: ignore[assignment]


def call(command: list[str], env: Mapping[str, str] | None = None) -> int:
    """Run or replay `command`, and return its exit status."""
    # A compiler that is a Python script must not be hooked: it would wait for a second token.
    env = {k: v for k, v in (env or os.environ).items() if k != SETTINGS_VARIABLE}
    driver = _driver(command)
    compiles = "-c" in command and sum(bool(_SOURCE.fullmatch(word)) for word in command) == 1
    links = "-shared" in command and not any(map(_SOURCE.fullmatch, command))
    if driver and compiles:
        command = [*command, *settings.current().compile_flags]
    program = shutil.which(driver, path=env.get("PATH")) if driver else None
    if not (program and (compiles or links) and _values(command, "-o")) or _STOPS_EARLY & {
        *command
    }:
        with job_token():
            return subprocess.call(command, env=env)
    step = Step(
        "compile" if compiles else "link",
        command,
        file_digest(program),
        sorted(item for item in env.items() if _VARIABLES.fullmatch(item[0])),
        any(word.endswith("=native") for word in command) and platform.node(),
        settings.current().compiler_salt,
    )
    # Two extensions that share a source write one object file, which must not be kept half-way.
    with sole_writer(_values(command, "-o")[-1]):
        if _is_replayable(command, program) and step.replay() is not None:
            return 0
        with job_token():
            return (_compile if compiles else _link)(step, command, env)


def _driver(command: Sequence[Any]) -> str | None:
    words = [os.fsdecode(word) for word in command[:2]]
    first = next((word for word in words if os.path.basename(word) not in _LAUNCHERS), "")
    return first if _DRIVER.fullmatch(os.path.basename(first)) else None


def _is_replayable(command: list[str], program: str) -> bool:
    with open(program, "rb") as stream:
        is_script = stream.read(2) == b"#!"  # it could do anything
    return not is_script and not any(map(_NOT_REPLAYABLE.match, command))


def _compile(step: Step, command: list[str], env: Mapping[str, str]) -> int:
    output = _values(command, "-o")[-1]
    command = ["-MD" if word == "-MMD" else word for word in command]  # system headers count too
    asked_for = _values(command, "-MF")[-1:] if "-MD" in command else []
    rules = asked_for[0] if asked_for else f"{output}.wheelweld.d"
    launcher = [] if os.path.basename(command[0]) in _LAUNCHERS else settings.current().launcher
    listing = [] if asked_for else ["-MD", "-MF", rules]
    started = time.time_ns()
    status = subprocess.call([*launcher, *command, *listing], env=env)
    if status or not os.path.isfile(rules):
        return status
    with open(rules, "rb") as stream:
        headers = _prerequisites(os.fsdecode(stream.read()))
    if not asked_for:
        os.remove(rules)
    outputs = [output, *asked_for]
    files = digests_as_read({*headers, *_named_files(command)} - {*outputs}, started)
    names = path_parts(files)
    for path in files:
        with open(path, "rb") as stream:
            text = stream.read()
        if b"__has_include" in text:
            names |= path_parts(map(os.fsdecode, _HAS_INCLUDE.findall(text)))
        if b".incbin" in text:  # the assembler reads a file that nothing lists
            files[path] = "unknown"
    if not all(map(os.path.isfile, headers)):  # a name that make's syntax garbled
        files = dict.fromkeys(files, "unknown")
    folders = [
        *(folder for option in _HEADER_SEARCH for folder in _values(command, option)),
        *_search_path(env, "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"),
        *map(os.path.dirname, files),
        "/usr/local/include",
    ]
    step.keep(Dependencies.gather(files, map(os.path.abspath, folders), names), outputs, {})
    return 0


def _link(step: Step, command: list[str], env: Mapping[str, str]) -> int:
    output = _values(command, "-o")[-1]
    started = time.time_ns()
    done = subprocess.run([*command, "-Wl,--trace"], env=env, stdout=subprocess.PIPE)
    if done.returncode:
        sys.stdout.write(os.fsdecode(done.stdout))
        return done.returncode
    # Linkers print `file`, `archive(member)`, `(archive)member` or `-lname (file)`.
    lines = os.fsdecode(done.stdout).splitlines()
    traced = {part for line in lines for part in (line, *re.split(r"[()]", line))}
    files = digests_as_read({*traced, *_named_files(command)} - {output}, started)
    names = [f"lib{name}{suffix}" for name in _values(command, "-l") for suffix in (".so", ".a")]
    folders = [*_values(command, "-L"), *_search_path(env, "LIBRARY_PATH"), "/usr/local/lib"]
    folders += map(os.path.dirname, files)
    step.keep(Dependencies.gather(files, map(os.path.abspath, folders), names), [output], {})
    return 0


def _values(command: list[str], option: str) -> list[str]:
    """The values of an option, given as `-Ivalue` or as `-I value`."""
    return [
        following if word == option else word[len(option) :]
        for word, following in zip(command, [*command[1:], ""])  # noqa: B905 (Python 3.9)
        if word.startswith(option)
    ]


def _search_path(env: Mapping[str, str], *names: str) -> list[str]:
    return [folder for name in names if name in env for folder in env[name].split(os.pathsep)]


def _named_files(command: list[str]) -> Iterator[str]:
    """What might be a file in the command itself, as in `-Wl,--version-script=exports.map`."""
    for word in command[1:]:
        yield from (word, *re.split("[,=@]", word), word.removeprefix("-T"))
    for folder in _values(command, "-B"):  # conda's Pythons bring their own linker this way
        yield from (os.path.join(folder, tool) for tool in ("as", "ld", "cc1", "cc1plus", "specs"))


def _prerequisites(rules: str) -> list[str]:
    first_rule = rules.replace("\\\n", " ").partition("\n")[0].partition(": ")[2]
    words = re.findall(r"(?:\\ |\S)+", first_rule)
    return [re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in words]
