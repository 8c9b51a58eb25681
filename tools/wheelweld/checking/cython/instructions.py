"""x86-64 and AArch64 instructions, reduced to how they move values and where they go next."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple


class Memory(NamedTuple):
    """What lies at a register plus `offset`, or with no register, at the address `offset`."""

    base: str | None
    offset: int


# A register by its full name, a number, a place in memory, or None for anything else.
Operand = str | int | Memory | None


class Move(NamedTuple):
    target: Operand
    source: Operand = None
    plus: Operand = 0


class Call(NamedTuple):
    target: Operand


class Jump(NamedTuple):
    """With no target, it leaves the function."""

    target: Operand = None
    conditional: bool = False


Effect = Move | Call | Jump


@dataclass(frozen=True)
class Machine:
    """An instruction set, with its system's way of calling a function."""

    capstone_names: tuple[str, str]
    effects: Callable[[str, list[str], int], tuple[Effect, ...]]
    arguments: tuple[str | Memory, ...]
    result: str
    clobbered: frozenset[str]  # the registers that a call may change
    # Found by a search of the bytes: each call's offset, and that of its target or import slot.
    calls: Callable[[bytearray], Iterator[tuple[int, int]]]
    stub: re.Pattern[bytes]  # the code that only jumps on to an imported function

    def decode(self, code: bytes, address: int) -> Iterator[tuple[int, int, tuple[Effect, ...]]]:
        """The address, the next address and the effects of each instruction in `code`."""
        for at, size, name, operands in _decoder(*self.capstone_names).disasm_lite(code, address):
            yield at, at + size, self.effects(name, _OPERANDS.split(operands), at + size)


STACK_POINTERS = ("rsp", "sp")
STACK_REGISTERS = (*STACK_POINTERS, "rbp", "x29")

_OPERANDS = re.compile(r", (?![^\[]*\])")
_NUMBER = re.compile(r"#?(-?(?:0x[0-9a-f]+|\d+))")
_X86_MEMORY = re.compile(r"(?:[qd]word ptr )?\[(\w+)(?: ([+-]) (0x[0-9a-f]+|\d+))?\]")
_X86_INDEXED = re.compile(r"\[(\w+) \+ (\w+)(?:\*\d)? \+ (0x[0-9a-f]+)\]")
_ARM_MEMORY = re.compile(r"\[(\w+)(?:, #(-?\w+))?\]")
# call, call [rip + n], and mov register, [rip + n]. Matches may overlap, so each takes one byte.
_X86_CALL = re.compile(
    rb"\xe8(?=(.{4}))|\xff(?=\x15(.{4}))|[HL](?=\x8b[\x05\x0d\x15\x1d\x25\x2d\x35\x3d](.{4}))", re.S
)
_X86_STUB = re.compile(rb"(?:\xf3\x0f\x1e\xfa)?\xf2?\xff\x25")  # endbr64, bnd, jmp [rip + n]
_ARM_CALL = re.compile(rb"[\x94-\x97]")  # the last byte of bl
_ARM_STUB = re.compile(rb"(?:.{4}){2,4}[\x00\x20]\x02\x1f\xd6", re.S)  # up to br x16 or br x17
_X86_REGISTERS = {
    name: f"r{stem}"
    for stem in ("ax", "bx", "cx", "dx", "si", "di", "bp", "sp", *map(str, range(8, 16)))
    for name in (f"r{stem}", f"r{stem}d" if stem.isdigit() else f"e{stem}")
}
_ARM_REGISTERS = {f"{width}{n}": f"x{n}" for width in "xw" for n in range(31)} | {"sp": "sp"}


@cache
def _decoder(architecture: str, mode: str) -> Any:
    import capstone

    return capstone.Cs(getattr(capstone, architecture), getattr(capstone, mode))


def _x86_effects(name: str, texts: list[str], following: int) -> tuple[Effect, ...]:
    name = name.rpartition(" ")[2]  # less a prefix, as in `bnd jmp`
    if name in ("cmp", "test", "nop"):
        return ()
    if name in ("ret", "ud2", "int3"):
        return (Jump(),)
    first, last = _x86_operand(texts[0], following), _x86_operand(texts[-1], following)
    if name == "call":
        return (Call(first),)
    if name.startswith("j"):
        return (Jump(first, conditional=name != "jmp"),)
    if name == "push":
        return Move(Memory("rsp", -8), first), Move("rsp", "rsp", -8)
    if name == "pop":
        return Move(first, Memory("rsp", 0)), Move("rsp", "rsp", 8)
    if name in ("mov", "movabs"):
        return (Move(first, last),)
    if name == "lea" and isinstance(last, Memory):
        return (Move(first, last.base or 0, last.offset),)
    if name == "add":
        return (Move(first, first, last),)
    if name == "sub" and isinstance(last, int):
        return (Move(first, first, -last),)
    if name == "movzx" and (indexed := _X86_INDEXED.search(texts[-1])):
        # MSVC reads a table of bytes as [start of the image + index + offset of the table].
        tables = (Move(None, register, int(indexed[3], 0)) for register in indexed.group(1, 2))
        return (*tables, Move(first))
    return (Move(first, 0 if name == "xor" and first == last else None),)


def _x86_operand(text: str, following: int) -> Operand:
    if place := _X86_MEMORY.fullmatch(text):
        offset = int(place[2] + place[3], 0) if place[2] else 0
        return Memory(None, following + offset) if place[1] == "rip" else Memory(place[1], offset)
    return _X86_REGISTERS.get(text) or _number(text)


def _x86_calls(memory: bytearray) -> Iterator[tuple[int, int]]:
    for call in _X86_CALL.finditer(memory):
        operand = call.lastindex or 0
        distance = int.from_bytes(call[operand], "little", signed=True)
        yield call.start(), call.end(operand) + distance


def _arm_calls(memory: bytearray) -> Iterator[tuple[int, int]]:
    for call in _ARM_CALL.finditer(memory[3::4]):
        start = 4 * call.start()
        distance = int.from_bytes(memory[start : start + 4], "little") % (1 << 26)
        if distance >= 1 << 25:
            distance -= 1 << 26
        yield start, start + 4 * distance


def _arm_effects(name: str, texts: list[str], _following: int) -> tuple[Effect, ...]:
    operands = [_arm_operand(text) for text in texts]
    first, last = operands[0], operands[-1]
    if name in ("ret", "retaa", "retab", "brk"):
        return (Jump(),)
    if name in ("bl", "blr"):
        return (Call(first),)
    if name in ("b", "br") or name.startswith(("b.", "cb", "tb")):
        return (Jump(last, conditional=name not in ("b", "br")),)
    if name in ("mov", "adr", "adrp"):
        return (Move(first, last),)
    if name in ("add", "sub") and isinstance(amount := operands[2], int):
        amount <<= 12 if texts[-1] == "lsl #12" else 0
        return (Move(first, operands[1], amount if name == "add" else -amount),)
    if name == "add" and len(operands) == 3:
        return (Move(first, operands[1], last),)
    if name in ("ldr", "ldur", "ldp", "str", "stur", "stp"):
        registers = operands[: 2 if name.endswith("p") else 1]
        width = 8 if texts[0].startswith("x") else 4
        places = [
            Memory(last.base, last.offset + width * index) if isinstance(last, Memory) else None
            for index in range(len(registers))
        ]
        pairs = zip(registers, places, strict=True)
        return tuple(Move(*pair) if name[0] == "l" else Move(*reversed(pair)) for pair in pairs)
    return () if name.startswith(("cmp", "cmn", "ccm", "tst", "st")) else (Move(first),)


def _arm_operand(text: str) -> Operand:
    if place := _ARM_MEMORY.fullmatch(text):
        return Memory(place[1], int(place[2] or "0", 0))
    return 0 if text in ("xzr", "wzr") else _ARM_REGISTERS.get(text) or _number(text)


def _number(text: str) -> int | None:
    return int(number[1], 0) if (number := _NUMBER.fullmatch(text)) else None


_X86 = ("CS_ARCH_X86", "CS_MODE_64")
_X86_CLOBBERED = frozenset({"rax", "rcx", "rdx", "r8", "r9", "r10", "r11"})
_ARM = Machine(
    ("CS_ARCH_ARM64", "CS_MODE_ARM"),
    _arm_effects,
    arguments=tuple(f"x{n}" for n in range(7)),
    result="x0",
    clobbered=frozenset(f"x{n}" for n in range(18)),
    calls=_arm_calls,
    stub=_ARM_STUB,
)
# By the names that `Binary.machine` has.
MACHINES = {
    "EM_X86_64": Machine(
        _X86,
        _x86_effects,
        arguments=("rdi", "rsi", "rdx", "rcx", "r8", "r9"),
        result="rax",
        clobbered=_X86_CLOBBERED | {"rdi", "rsi"},
        calls=_x86_calls,
        stub=_X86_STUB,
    ),
    "IMAGE_FILE_MACHINE_AMD64": Machine(
        _X86,
        _x86_effects,
        arguments=("rcx", "rdx", "r8", "r9", Memory("rsp", 0x20), Memory("rsp", 0x28)),
        result="rax",
        clobbered=_X86_CLOBBERED,
        calls=_x86_calls,
        stub=_X86_STUB,
    ),
    "EM_AARCH64": _ARM,
    "IMAGE_FILE_MACHINE_ARM64": _ARM,
}
