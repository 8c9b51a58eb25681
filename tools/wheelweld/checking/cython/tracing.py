"""The calls that a function can make to other libraries, with the arguments that are constants.

Nothing is run: both ways of every branch are followed, and a value that cannot be known is None.
"""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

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
_NEVER_RETURN = {"__stack_chk_fail", "__assert_fail", "abort", "_Unwind_Resume"}


class Variable(NamedTuple):
    """Whatever the variable at `address` holds, plus `offset`."""

    address: int
    offset: int = 0


# A number or an address, the name of an imported function, a variable, or an unknown.
Value = int | str | Variable | None
_State = dict[str | Memory, Value]


class Tracer:
    """`on_call` gets each imported function's name and arguments, and gives its result.

    It calls `keep_watching` if the call was of interest. A local function in which none was is not
    entered a second time. `addresses` are all those that the code was seen to form.
    """

    def __init__(
        self, image: Image, machine: Machine, on_call: Callable[[str, list[Value]], Value]
    ) -> None:
        self.addresses: set[int] = set()
        self._image = image
        self._machine = machine
        self._on_call = on_call
        self._decoded: dict[int, tuple[int, tuple[Effect, ...]]] = {}
        self._stubs: dict[int, Value] = {}
        self._entered: set[tuple[Value, ...]] = set()
        self._matters: dict[int, bool] = {}
        self._interest = 0

    def keep_watching(self) -> None:
        self._interest += 1

    def trace(self, function: int, state: _State | None = None, depth: int = 0) -> None:
        paths = [(function, state or {})]
        visits: Counter[int] = Counter()
        seen = set()
        while paths:
            address, state = paths.pop()
            passed = (state.get(place) for place in self._machine.arguments)
            key = (address, *(v for v in passed if isinstance(v, int) and self._image.holds(v)))
            if key not in seen and visits[address] < _VISITS:
                seen.add(key)
                visits[address] += 1
                paths += self._run_block(address, state, depth)

    def _run_block(self, address: int, state: _State, depth: int) -> list[tuple[int, _State]]:
        """Go as far as the next call or jump, and return the ways on from there."""
        while True:
            address, effects = self._instruction(address)
            for effect in effects:
                if isinstance(effect, Move):
                    self._move(effect, state)
                    continue
                target = self._through_stub(self._value(effect.target, state))
                if isinstance(effect, Call):
                    self._call(target, state, depth)
                    return [] if target in _NEVER_RETURN else [(address, state)]
                if isinstance(target, str):  # a call that is the function's last act
                    self._call(target, dict(state), depth)
                ways = [target] if isinstance(target, int) else []
                return [(way, dict(state)) for way in ways + [address] * effect.conditional]

    def _call(self, target: Value, state: _State, depth: int) -> None:
        machine, result = self._machine, None
        arguments = [state.get(place) for place in machine.arguments]
        if isinstance(target, str):
            result = self._on_call(target, arguments)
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
            before = self._interest
            pairs = zip(self._machine.arguments, arguments, strict=True)
            if depth < _DEEPEST:
                self.trace(function, {at: v for at, v in pairs if isinstance(at, str)}, depth)
            self._matters[function] |= self._interest > before
        if self._matters[function]:
            self.keep_watching()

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
