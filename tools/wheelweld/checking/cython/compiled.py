"""What a compiled Cython module takes from other modules, and what it offers them.

No table of the binary says so: the module's start-up code does, and that is traced. An import is
recognised by the error that it would raise, which names the module, the symbol and the signature.
"""

import re
import struct
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, field

from wheelweld.checking.binaries import Binary, BinaryError
from wheelweld.checking.cython.image import Image, load_image
from wheelweld.checking.cython.instructions import MACHINES, Machine
from wheelweld.checking.cython.string_table import SymbolList, find_string_table, symbol_lists
from wheelweld.checking.cython.tracing import Tracer, Value, Variable

_IS_CYTHON = re.compile(rb"_cython_\d|cython_runtime")
_WRONG_SIGNATURE = "%.200s.%.200s has wrong signature"
_WRONG_SIZE = re.compile(r"%\.200s\.%\.200s (?:size changed|has the wrong size)")
_PY_MOD_EXEC = (2, 85)  # before Python 3.15, and since
_LARGEST_TYPE = 1 << 24
_MODULE_STATE = 1 << 50  # stands for the address of a module's state


@dataclass
class Symbols:
    """Functions and variables, each with its C signature."""

    plain: dict[str, str] = field(default_factory=dict)
    lists: list[SymbolList] = field(default_factory=list)
    # Before 3.2, Cython names an exported variable by a Python object, which is not traced.
    unnamed: set[str] = field(default_factory=set)

    def by_name(self, known: Container[str]) -> dict[str, str]:
        """`known` names settle where the last name of a list ends."""
        return self.plain | {n: s for part in self.lists for n, s in part.by_name(known).items()}


@dataclass
class CompiledModule:
    """`imports` and `imported_types` are by module. A type has its size, where that is known."""

    exports: Symbols = field(default_factory=Symbols)
    imports: dict[str, Symbols] = field(default_factory=lambda: defaultdict(Symbols))
    imported_types: dict[str, dict[str, int | None]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    types: dict[str, int | None] = field(default_factory=dict)
    strings: bytes = b""
    borrows_exports: bool = False  # by `__pyx_capi__ = other.__pyx_capi__`

    def mentions(self, name: str) -> bool:
        return name.encode() in self.strings


def is_cython(content: bytes) -> bool:
    return _IS_CYTHON.search(content) is not None


def read_compiled(content: bytes, binary: Binary, name: str) -> CompiledModule | None:
    """None unless Cython made the module `name`. Raises BinaryError if it cannot be followed."""
    if not is_cython(content):
        return None
    if binary.machine not in MACHINES:
        raise BinaryError(f"the code of {binary.machine} is not read")
    try:
        image = load_image(content)
    except Exception as error:  # Both parsers let damaged input raise nearly anything.
        raise BinaryError(str(error) or type(error).__name__) from error
    module = _StartUp(image, MACHINES[binary.machine]).read()
    if _WRONG_SIGNATURE.encode() in content and not module.imports:
        raise BinaryError("the imports were not found in the code")
    module.types = dict(_types(image, name))
    if not (module.exports.by_name(()) or module.exports.unnamed):
        as_python_name = re.search(rb"__pyx_capi__[^\0]", module.strings) is not None
        module.borrows_exports = as_python_name or (
            b"__pyx_capi__" in content and not module.imports
        )
    module.strings += content
    return module


class _StartUp:
    def __init__(self, image: Image, machine: Machine) -> None:
        self._image = image
        self._tracer = Tracer(image, machine, self._on_call)
        self._module = CompiledModule()
        self._lengths: dict[int, int] = {}
        self._lists: dict[tuple[int, int], Symbols] = {}
        self._table_sizes: set[int] = set()
        self._imports_known: dict[tuple[str, Value], bool] = defaultdict(bool)
        self._capsule: Value = None
        self._has_started = False

    def read(self) -> CompiledModule:
        for name, address in self._image.exports.items():
            if name.startswith("PyInit"):
                self._tracer.trace(address)
        if not self._has_started:
            raise BinaryError("the start-up code was not found")
        if "" in self._module.imports or not all(self._imports_known.values()):
            raise BinaryError("some imports were not found in the code")
        table = find_string_table(self._image, self._tracer.addresses, self._table_sizes)
        lists = symbol_lists(table, self._lengths)
        if len(lists) < len(self._lengths):
            raise BinaryError("the string table is in a form that is not read")
        for (variable, _), symbols in self._lists.items():
            symbols.lists.append(lists[variable])
        self._module.strings = table
        return self._module

    def _on_call(self, function: str, arguments: list[Value]) -> Value:
        first, second, third, *_ = arguments
        match function:
            case "PyImport_ImportModule" | "PyModule_GetName" | "PyBytes_AsString":
                return first  # A module goes by the address of its name.
            case "PyModule_GetState":
                return _MODULE_STATE
            case "PyModuleDef_Init" if isinstance(first, int):
                for address in _exec_functions(self._image, first):
                    self._has_started = True
                    self._tracer.trace(address)
            case "PyModule_Create2":
                self._has_started = True
            case "PyBytes_FromStringAndSize" if first == 0 and isinstance(second, int):
                self._table_sizes.add(second)
            case "PyCapsule_New" if second != 0:  # One with no name holds a type's methods.
                self._tracer.keep_watching()
                self._capsule = second
                return "capsule"
            case "PyDict_SetItemString" if third == "capsule":
                self._add(self._module.exports, second, self._capsule)
            case "PyDict_SetItem" if third == "capsule":
                self._module.exports.unnamed.add(self._image.text(self._capsule) or "")
            case "PyErr_Format":
                self._on_error(self._image.text(second) or "", arguments[2:])
        return None

    def _on_error(self, message: str, values: list[Value]) -> None:
        text = self._image.text
        if _WRONG_SIGNATURE in message:
            self._tracer.keep_watching()
            # Newer messages start with one more value: the word "function" or "variable".
            kind = values.pop(0) if message.startswith("C %") else message
            module, name, signature, *_ = values
            source = text(module) or ""
            is_known = self._add(self._module.imports[source], name, signature)
            self._imports_known[source, kind] |= is_known
        elif _WRONG_SIZE.match(message):
            self._tracer.keep_watching()
            module, name, size, *_ = values
            if (home := text(module)) and (type_name := text(name)):
                types = self._module.imported_types[home]
                types[type_name] = size if isinstance(size, int) else types.get(type_name)

    def _add(self, symbols: Symbols, name: Value, signature: Value) -> bool:
        if isinstance(name, Variable) and isinstance(signature, Variable):
            # The first turn of a loop over a list, with both pointing into it.
            self._lengths[name.address] = name.offset - signature.offset
            self._lists[name.address, id(symbols)] = symbols
        elif (named := self._image.text(name)) and (written := self._image.text(signature)):
            symbols.plain[named] = written
        else:
            return False
        return True


def _exec_functions(image: Image, definition: int) -> Iterator[int]:
    """Those of a PyModuleDef. Its header differs between builds of Python, and has no pointer."""
    words = range(definition, definition + 64, 8)
    if (name := next((at for at in words if image.holds(image.number(at))), None)) is not None:
        slot = image.number(name + 32)
        while kind := image.number(slot, 4):
            if kind in _PY_MOD_EXEC:
                yield image.number(slot + 8)
            slot += 16


def _types(image: Image, module: str) -> Iterator[tuple[str, int | None]]:
    """The size follows the pointer to the name, in a PyTypeObject and in a PyType_Spec alike."""
    last = re.escape(module.rpartition(".")[2].encode())
    names = {}
    for found in re.finditer(last + rb"\.(\w+)\0", image.memory):
        start = image.memory.rfind(0, 0, found.start()) + 1
        names[image.base + start] = found[1].decode()
    whole_words = memoryview(image.memory)[: len(image.memory) // 8 * 8]
    for index, (word,) in enumerate(struct.iter_unpack("<q", whole_words)):
        if word in names and not image.holds(image.number(after := image.base + 8 * index + 8)):
            size = image.number(after, 4)
            if abs(size) < _LARGEST_TYPE:
                yield names[word], size if size > 0 else None  # If negative, it adds to its base's.
