"""Code for the build machine's own processor, as `-march=native` makes it.

Its instructions do not give it away, since portable code may hold the same ones behind a test of
the processor. So each object that is compiled that way gets a note, which stays through linking
and stripping. A probe of the flag, or a tool that only the build runs, then counts for nothing.
"""

from __future__ import annotations

import os
import platform
import re
from collections.abc import Sequence

from .compiler_command import C_COMPILER, Command

MARK = "wheelweld: for the processor of the build machine"

_HEADER = "wheelweld-native.h"
_NOTE = rf"""
#if defined __ELF__ && !defined __ASSEMBLER__ && !(defined __CUDACC__ && defined __CUDA_ARCH__)
__asm__(".pushsection .note.wheelweld, \"a\", %note\n"
        ".balign 4\n.long {len(MARK) + 1}, 0, 0\n.asciz \"{MARK}\"\n.balign 4\n"
        ".popsection");
#endif
"""
_OTHER_COMPILER = re.compile(r"rustc|(.*-)?(gfortran|flang)(-.*)?|nv(c|c\+\+|fortran)|icp?x|ifx")
_CHOICE = re.compile(r"(?<![\w-])(-march|-mcpu|-Ctarget-cpu|target-cpu)=([\w.-]+)|^-xHost$")


def is_native(argv: Sequence[str]) -> bool:
    """The last choice counts. `-mtune` uses no other instructions, and on x86 nor does `-mcpu`."""
    arguments = (arg for arg in argv if not arg.startswith("-D"))
    chosen = {m[1] or "-march": m[2] or "native" for a in arguments for m in _CHOICE.finditer(a)}
    if platform.machine() in ("x86_64", "AMD64") or "-march" in chosen:
        chosen.pop("-mcpu", None)
    return "native" in chosen.values()


def write_header(folder: str) -> None:
    with open(os.path.join(folder, _HEADER), "w", encoding="ascii") as stream:
        stream.write(_NOTE)


def marking_flag(folder: str) -> str:
    return f"-include{os.path.join(folder, _HEADER)}"


def is_any_compiler(program: str) -> bool:
    return bool(C_COMPILER.fullmatch(program) or _OTHER_COMPILER.fullmatch(program))


def compiles_unmarked(argv: Sequence[str], cwd: str) -> bool:
    """For a compiler that the observer saw: one that is no step, or that a script gave the flag."""
    command = Command.parse([f"@{os.path.join(cwd, a[1:])}" if a[:1] == "@" else a for a in argv])
    if not is_native(command.argv) or any(arg.endswith(_HEADER) for arg in command.argv):
        return False
    is_c = C_COMPILER.fullmatch(command.name)
    compiles = command.kind == "compile" if is_c else bool(command.inputs)
    return compiles and not command.is_query and not command.is_probe(cwd)
