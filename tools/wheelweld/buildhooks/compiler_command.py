"""Reading the command line of gcc, clang or nvcc."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

LAUNCHERS = ("ccache", "sccache")
C_COMPILER = re.compile(r"(.*-)?(gcc|g\+\+|cc|c\+\+|clang|clang\+\+)(-[\d.]+)?(-posix|-win32)?")
NVCC = re.compile(r"nvcc(\.real)?")

OUTPUT_OPTIONS = ("-c", "-S", "-o", "-MD", "-MMD", "-MP", "-MF", "-MT", "-MQ")
HEADERS = (".h", ".hh", ".hpp", ".hxx")
_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".c++", ".C", ".cu", ".s", ".S", *HEADERS)
_STOPS_BEFORE_LINKING = re.compile(
    r"-([cSE]|fsyntax-only|d[cw]|ptx|cubin|fatbin|optix-ir|ltoir)|"
    r"--(compile|preprocess|device-[cw]|ptx|cubin|fatbin|optix-ir|ltoir)"
)
# CMake and Meson try the compiler out in folders with random names.
_PROBE = re.compile(r"CMakeScratch|CMakeTmp|/CompilerId|meson-private")
# Options whose value is the next argument, which would else be taken for an input.
_TAKES_A_VALUE = re.compile(
    r"-([oxIDULlBTuz]|M[FTQJ]|i(nclude(-pch)?|macros|quote|system|dirafter|sysroot)|X\w+|"
    r"ccbin|optf|odir|arch|code|gencode|target)|"
    r"--(param|sysroot|output-file|options-file|compiler-bindir|dependency-output|pre-include)"
)


class Command(NamedTuple):
    argv: list[str]  # the compiler first, with its response files written out
    inputs: list[str]
    sources: list[str]  # the inputs that are compiled, and not only linked

    @classmethod
    def parse(cls, command: Sequence[str]) -> Command:
        argv = [command[0], *_expand_response_files(command[1:])]
        inputs, sources, language = [], [], "none"
        for before, arg in zip(argv, argv[1:]):  # noqa: B905, RUF007 (Python 3.9)
            if before == "-x" or (arg.startswith("-x") and arg != "-x"):
                language = arg.removeprefix("-x")
            elif _is_input(argv[0], before, arg):
                inputs.append(arg)
                if language != "none" or arg.endswith(_SOURCES) or arg == "-":
                    sources.append(arg)
        return cls(argv, inputs, sources)

    @property
    def name(self) -> str:
        return os.path.basename(self.argv[0])

    @property
    def is_nvcc(self) -> bool:
        return bool(NVCC.fullmatch(self.name))

    @property
    def kind(self) -> str:
        if "-E" in self.argv:
            return "preprocess"
        return "compile" if self.sources else "link"

    @property
    def is_query(self) -> bool:
        return not self.inputs or ({*self.inputs} <= {"-", os.devnull} and not self.outputs)

    def is_probe(self, cwd: str) -> bool:
        return bool(_PROBE.search(" ".join([cwd, *self.inputs])))

    @property
    def precompiles(self) -> bool:
        named = any(language.endswith("-header") for language in self.values("-x"))
        return named or any(source.endswith(HEADERS) for source in self.sources)

    @property
    def links(self) -> bool:
        return not self.precompiles and not any(map(_STOPS_BEFORE_LINKING.fullmatch, self.argv))

    @property
    def outputs(self) -> list[str]:
        """None are known where the result is printed, or named by a rule that is rarely used."""
        named = self.values("--output-file") or self.values("-o", "-optf", "-optix-ir", "-odir")
        if named or "-c" not in self.argv or self.precompiles or self.values("-odir"):
            return [output for output in named[-1:] if output not in ("-", os.devnull)]
        return [f"{os.path.splitext(os.path.basename(source))[0]}.o" for source in self.sources]

    @property
    def depfile(self) -> str | None:
        """The file in which the caller wants the list of headers."""
        if not {"-MD", "-MMD", "--generate-dependencies-with-compile"} & {*self.argv}:
            return None
        named = self.values("-MF") or self.values("--dependency-output")
        beside = [f"{os.path.splitext(output)[0]}.d" for output in self.outputs]
        return next(reversed(named or beside), None)

    def values(self, option: str, *others: str) -> list[str]:
        """Given as `-Ivalue`, `-I=value` or `-I value`. `others` are options that start alike."""
        return [
            following if arg == option else arg[len(option) :].removeprefix("=")
            for arg, following in zip(self.argv, [*self.argv[1:], ""])  # noqa: B905 (Python 3.9)
            if arg.startswith(option) and not arg.startswith(others)
        ]

    def without(self, *options: str) -> list[str]:
        """The argv less the inputs, and less `options` and their values."""
        remaining = self.argv[:1]
        for before, arg in zip(self.argv, self.argv[1:]):  # noqa: B905 (Python 3.9)
            is_value = _TAKES_A_VALUE.fullmatch(before)
            if (before if is_value else arg) not in options and (
                is_value or arg not in self.inputs
            ):
                remaining.append(arg)
        return remaining


def is_compiler(program: str) -> bool:
    name = os.path.basename(program)
    return bool(C_COMPILER.fullmatch(name) or NVCC.fullmatch(name))


def is_gcc(program: str) -> bool:
    real = os.path.realpath(program)
    return bool(re.search(r"gcc|g\+\+", os.path.basename(real))) and "clang" not in real


def without_launchers(command: Sequence[str]) -> Sequence[str]:
    while len(command) > 1 and os.path.basename(command[0]) in LAUNCHERS:
        command = command[1:]
    return command


def _is_input(program: str, before: str, arg: str) -> bool:
    if (arg.startswith("-") and arg != "-") or _TAKES_A_VALUE.fullmatch(before):
        return False
    # Most of nvcc's options may stand apart from their values, as in `--threads 4`.
    may_be_value = before.startswith("-") and NVCC.fullmatch(os.path.basename(program))
    return not may_be_value or arg == "-" or arg.endswith(_SOURCES) or os.path.isfile(arg)


def _expand_response_files(argv: Sequence[str]) -> Iterator[str]:
    for arg in argv:
        if arg.startswith("@") and os.path.isfile(arg[1:]):
            with open(arg[1:], "rb") as stream:
                yield from _expand_response_files(shlex.split(os.fsdecode(stream.read())))
        else:
            yield arg
