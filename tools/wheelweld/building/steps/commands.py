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

HEADERS = (".h", ".hh", ".hpp", ".hxx")
_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".c++", ".C", ".cu", ".s", ".S", *HEADERS)
_STOPS_BEFORE_LINKING = re.compile(
    r"-([cSE]|fsyntax-only|d[cw]|ptx|cubin|fatbin|optix-ir|ltoir)|"
    r"--(compile|preprocess|device-[cw]|ptx|cubin|fatbin|optix-ir|ltoir)"
)
# Options whose value is the next word, which would else be taken for an input.
_TAKES_A_VALUE = re.compile(
    r"-([oxIDULlBTuz]|M[FTQJ]|i(nclude(-pch)?|macros|quote|system|dirafter|sysroot)|X\w+|"
    r"ccbin|optf|odir|arch|code|gencode|target)|"
    r"--(param|sysroot|output-file|options-file|compiler-bindir|dependency-output|pre-include)"
)


class Command(NamedTuple):
    words: list[str]  # the compiler first, with its response files written out
    inputs: list[str]
    sources: list[str]  # the inputs that are compiled, and not only linked

    @classmethod
    def parse(cls, command: Sequence[str]) -> Command:
        words = [command[0], *_written_out(command[1:])]
        inputs, sources, language = [], [], "none"
        for before, word in zip(words, words[1:]):  # noqa: B905, RUF007 (Python 3.9)
            if before == "-x" or (word.startswith("-x") and word != "-x"):
                language = word.removeprefix("-x")
            elif _is_input(words[0], before, word):
                inputs.append(word)
                if language != "none" or word.endswith(_SOURCES) or word == "-":
                    sources.append(word)
        return cls(words, inputs, sources)

    @property
    def is_nvcc(self) -> bool:
        return bool(NVCC.fullmatch(os.path.basename(self.words[0])))

    @property
    def precompiles(self) -> bool:
        named = any(language.endswith("-header") for language in self.values("-x"))
        return named or any(source.endswith(HEADERS) for source in self.sources)

    @property
    def links(self) -> bool:
        return not self.precompiles and not any(map(_STOPS_BEFORE_LINKING.fullmatch, self.words))

    @property
    def outputs(self) -> list[str]:
        """None are known where the result is printed, or named by a rule that is rarely used."""
        named = self.values("--output-file") or self.values("-o", "-optf", "-optix-ir", "-odir")
        if named or "-c" not in self.words or self.precompiles or self.values("-odir"):
            return [output for output in named[-1:] if output not in ("-", os.devnull)]
        return [f"{os.path.splitext(os.path.basename(source))[0]}.o" for source in self.sources]

    def values(self, option: str, *others: str) -> list[str]:
        """Given as `-Ivalue`, `-I=value` or `-I value`. `others` are options that start alike."""
        return [
            following if word == option else word[len(option) :].removeprefix("=")
            for word, following in zip(self.words, [*self.words[1:], ""])  # noqa: B905 (Python 3.9)
            if word.startswith(option) and not word.startswith(others)
        ]

    def without(self, *options: str) -> list[str]:
        """The words less the inputs, and less `options` and their values."""
        kept = self.words[:1]
        for before, word in zip(self.words, self.words[1:]):  # noqa: B905 (Python 3.9)
            is_value = _TAKES_A_VALUE.fullmatch(before)
            if (before if is_value else word) not in options and (
                is_value or word not in self.inputs
            ):
                kept.append(word)
        return kept

    def named_files(self) -> Iterator[str]:
        """What might be a file in the command, as in `-Wl,--version-script=exports.map`."""
        for word in self.words[1:]:
            yield from (word, *re.split("[,=@]", word), word.removeprefix("-T"))
        for folder in self.values("-B"):  # conda's Pythons bring their own linker this way
            yield from (os.path.join(folder, tool) for tool in ("as", "ld", "specs"))


def is_compiler(program: str) -> bool:
    name = os.path.basename(program)
    return bool(C_COMPILER.fullmatch(name) or NVCC.fullmatch(name))


def without_launchers(command: Sequence[str]) -> Sequence[str]:
    while len(command) > 1 and os.path.basename(command[0]) in LAUNCHERS:
        command = command[1:]
    return command


def _is_input(program: str, before: str, word: str) -> bool:
    if (word.startswith("-") and word != "-") or _TAKES_A_VALUE.fullmatch(before):
        return False
    # Most of nvcc's options may stand apart from their values, as in `--threads 4`.
    may_be_value = before.startswith("-") and NVCC.fullmatch(os.path.basename(program))
    return not may_be_value or word == "-" or word.endswith(_SOURCES) or os.path.isfile(word)


def _written_out(words: Sequence[str]) -> Iterator[str]:
    for word in words:
        if word.startswith("@") and os.path.isfile(word[1:]):
            with open(word[1:], "rb") as stream:
                yield from _written_out(shlex.split(os.fsdecode(stream.read())))
        else:
            yield word
