"""The calls that a function can make to other libraries, with the arguments that are constants.

Nothing is run: both ways of every branch are followed, and a value that cannot be known is None.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple

from wheelweld.checking.binaries import BinaryError
from wheelweld.checking.cython.image import Image
from wheelweld.checking.cython.instructions import (
    STACK_POINTERS,
    STACK_REGISTERS,
    Call,
    Effect,
    Jump,
    Machine,
    Memory,
    Move,
    Operand,
)

# Paths that meet with different addresses in their arguments are each followed, up to this many.
_VISITS = 32
_DEEPEST = 12
# Of the instructions that are followed, for each byte of the file. Real modules need about 0.1.
_MOST_STEPS = 2
_NEVER_RETURNS = re.compile(
    r"__(?:stack_chk|chk|assert)_fail|abort|exit|_Unwind_Resume|Py_FatalError|_Py_FatalErrorFunc"
    r"|__cxa_(?:re)?throw\w*|_ZSt9terminatev|_ZSt\d+__throw_\w+|_CxxThrowException|\w+_noreturn"
)


class Variable(NamedTuple):
    """Whatever the variable at `address` holds, plus `offset`."""

    address: int
    offset: int = 0


class Result(NamedTuple):
    """What the imported `function` returned to the address `site`, for this `argument`."""

    function: str
    site: int
    argument: "Value"


# A number or an address, the name of an imported function, a variable, a result, or an unknown.
Value = int | str | Variable | Result | None
_State = dict[str | Memory, Value]


class Tracer:
    """`on_call` gets each imported function's name, arguments and call site, and gives its result.

    It calls `note` if the call was of interest. A local function in which none was is not entered
    a second time. `addresses` are all those that the code was seen to form. A loop is not followed
    to its end, so `in_loops` has the notes that were made inside one.
    """

    def __init__(
        self, image: Image, machine: Machine, on_call: Callable[[str, list[Value], int], Value]
    ) -> None:
        self.addresses: set[int] = set()
        self.in_loops: set[Value] = set()
        self._image = image
        self._machine = machine
        self._on_call = on_call
        self._decoded: dict[int, tuple[int, tuple[Effect, ...]]] = {}
        self._reached: set[int] = set()
        self._stubs: dict[int, Value] = {}
        self._entered: set[tuple[Value, ...]] = set()
        self._matters: dict[int, bool] = {}
        self._never_return: set[Value] = set()  # local functions
        self._notes: list[Value] = []
        self._steps_left = _MOST_STEPS * image.file_size

    def note(self, subject: Value = None) -> None:
        self._notes.append(subject)

    def trace(self, function: int, state: _State | None = None, depth: int = 0) -> None:
        paths = [(function, state or {})]
        visits: Counter[int] = Counter()
        seen = set()
        can_return = False
        successors: dict[int, set[int]] = defaultdict(set)
        notes: dict[int, list[Value]] = defaultdict(list)
        while paths:
            address, state = paths.pop()
            passed = (state.get(place) for place in self._machine.arguments)
            key = (address, *filter(self._is_address_or_result, passed))
            if key in seen or visits[address] >= _VISITS:
                continue
            seen.add(key)
            visits[address] += 1
            noted_before = len(self._notes)
            following, leaves = self._run_block(address, state, depth)
            can_return |= leaves
            paths += following
            successors[address].update(block for block, _ in following)
            if len(self._notes) > noted_before:
                notes[address] += self._notes[noted_before:]
        if not can_return:
            self._never_return.add(function)
        if notes:
            for block in notes.keys() & _on_cycles(successors):
                self.in_loops.update(notes[block])

    def unreached_calls(self, function: str) -> list[int]:
        """The calls of an imported function, anywhere in the file, that no trace has come to."""
        image, machine = self._image, self._machine
        if function not in image.symbols.values():
            return []

        @cache
        def leads_to_it(offset: int) -> bool:
            if machine.stub.match(image.memory, offset):
                return self._through_stub(image.base + offset) == function
            return image.symbols.get(image.base + offset) == function

        return [
            image.base + call
            for call, target in machine.calls(image.memory)
            if 0 <= target < len(image.memory)
            and leads_to_it(target)
            and image.base + call not in self._reached
        ]

    def _is_address_or_result(self, value: Value) -> bool:
        return isinstance(value, Result) or (isinstance(value, int) and self._image.holds(value))

    def _run_block(
        self, address: int, state: _State, depth: int
    ) -> tuple[list[tuple[int, _State]], bool]:
        """Go up to the next call or jump, and say which blocks follow and whether it can return."""
        while True:
            self._steps_left -= 1
            if self._steps_left < 0:
                raise BinaryError("the start-up code has too many paths to follow")
            self._reached.add(address)
            address, effects = self._instruction(address)
            for effect in effects:
                if isinstance(effect, Move):
                    self._move(effect, state)
                    continue
                target = self._through_stub(self._value(effect.target, state))
                if isinstance(effect, Call):
                    self._call(target, state, depth, address)
                    return ([(address, state)] if self._returns(target) else []), False
                if isinstance(target, str):  # a tail call
                    self._call(target, dict(state), depth, address)
                blocks = [target] if isinstance(target, int) else []
                if effect.conditional:
                    blocks.append(address)
                return [(block, dict(state)) for block in blocks], not isinstance(target, int)

    def _returns(self, function: Value) -> bool:
        if isinstance(function, str):
            return not _NEVER_RETURNS.fullmatch(function)
        return function not in self._never_return

    def _call(self, target: Value, state: _State, depth: int, site: int) -> None:
        machine, result = self._machine, None
        arguments = [state.get(place) for place in machine.arguments]
        if isinstance(target, str):
            result = self._on_call(target, arguments, site)
        elif isinstance(target, int):
            self._enter(target, arguments, depth + 1)
            # Without optimisation, even PyBytes_AS_STRING is a function.
            result = arguments[0] if isinstance(arguments[0], Variable) else None
        for register in machine.clobbered:
            state.pop(register, None)
        state[machine.result] = result

    def _enter(self, function: int, arguments: list[Value], depth: int) -> None:
        is_new = function not in self._matters
        if is_new or (self._matters[function] and (function, *arguments) not in self._entered):
            self._entered.add((function, *arguments))
            self._matters.setdefault(function, False)
            before = len(self._notes)
            pairs = zip(self._machine.arguments, arguments, strict=True)
            if depth < _DEEPEST:
                self.trace(function, {at: v for at, v in pairs if isinstance(at, str)}, depth)
            self._matters[function] |= len(self._notes) > before
        if self._matters[function]:
            self.note()

    def _through_stub(self, target: Value) -> Value:
        """The imported function that the code at `target` goes straight on to, or else `target`."""
        if not isinstance(target, int):
            return target
        if target not in self._stubs:
            self._stubs[target] = self._function_behind(target) or target
        return self._stubs[target]

    def _function_behind(self, address: int) -> str | None:
        state: _State = {}
        for _ in range(5):
            address, effects = self._instruction(address)
            for effect in effects:
                if not isinstance(effect, Move):
                    target = self._value(effect.target, state)
                    return target if isinstance(effect, Jump) and isinstance(target, str) else None
                if effect.target in self._machine.arguments:
                    return None
                self._move(effect, state)
        return None

    def _move(self, move: Move, state: _State) -> None:
        if move.target in STACK_POINTERS and move.source == move.target:
            _shift_stack(state, move.target, move.plus)
            return
        value = self._value(move.source, state)
        if move.plus != 0:
            value = _sum(value, self._value(move.plus, state))
        if isinstance(value, int) and self._image.holds(value):
            self.addresses.add(value)
        target = move.target
        if isinstance(target, str) or (
            isinstance(target, Memory) and target.base in STACK_REGISTERS
        ):
            state[target] = value

    def _value(self, operand: Operand, state: _State) -> Value:
        if not isinstance(operand, Memory):
            return state.get(operand) if isinstance(operand, str) else operand
        base = state.get(operand.base) if operand.base else 0
        if not isinstance(base, int):
            return state.get(operand)
        address = base + operand.offset
        if address in self._image.symbols:
            return self._image.symbols[address]
        pointer = self._image.number(address)
        return pointer if self._image.holds(pointer) else Variable(address)

    def _instruction(self, address: int) -> tuple[int, tuple[Effect, ...]]:
        if address not in self._decoded:
            for at, following, effects in self._machine.decode(
                self._image.read(address, 256), address
            ):
                self._decoded[at] = following, effects
                if following in self._decoded:
                    break
        return self._decoded.get(address, (address, (Jump(),)))


def _on_cycles(successors: Mapping[int, set[int]]) -> set[int]:
    """The blocks that can lead back to themselves (Kosaraju). The first key is the entry."""
    entry = next(iter(successors))
    finished, seen, stack = [], {entry}, [(entry, iter(successors[entry]))]
    predecessors = defaultdict(list)
    while stack:
        block, following = stack[-1]
        if (successor := next(following, None)) is None:
            finished.append(stack.pop()[0])
            continue
        predecessors[successor].append(block)
        if successor not in seen:
            seen.add(successor)
            stack.append((successor, iter(successors.get(successor, ()))))
    cyclic: set[int] = set()
    assigned: set[int] = set()
    for root in reversed(finished):
        # Of the blocks that are left, those that lead to `root` are on a cycle with it.
        pending = [root]
        while pending:
            found = set(predecessors[pending.pop()]) - assigned
            assigned |= found
            cyclic |= found
            pending += found
        assigned.add(root)
    return cyclic


def _shift_stack(state: _State, pointer: Operand, by: Operand) -> None:
    """What is on the stack stays where it is, so its distance from the pointer changes."""
    places = [at for at in state if isinstance(at, Memory) and at.base == pointer]
    values = [state.pop(at) for at in places]
    if isinstance(by, int):
        moved = (Memory(at.base, at.offset - by) for at in places)
        state.update(zip(moved, values, strict=True))


def _sum(first: Value, second: Value) -> Value:
    match first, second:
        case int(), int():
            return first + second
        case (Variable() as variable, int() as more) | (int() as more, Variable() as variable):
            return Variable(variable.address, variable.offset + more)
    return None
