"""The imports and exports of a Cython module, read from its start-up code.

An import is read from the error that it would raise, which names the module, the symbol and the
signature or size. A new Cython may change that error, so the result is checked against the calls
to Python's own API: each module that the code imports, and each name that it looks up there, must
belong to an import that was read. What is left over is reported as unread.
"""

import re
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from wheelweld.checking.binaries import BinaryError
from wheelweld.checking.cython.image import Image
from wheelweld.checking.cython.instructions import Machine
from wheelweld.checking.cython.string_table import (
    SymbolList,
    find_string_table,
    is_table_sorted,
    symbol_lists,
)
from wheelweld.checking.cython.tracing import Result, Tracer, Value, Variable

WRONG_SIGNATURE = "%.200s.%.200s has wrong signature"
_WRONG_SIZE = re.compile(r"%\.200s\.%\.200s (?:size changed|has the wrong size)")
_IMPORT = "PyImport_ImportModule"
# Python's functions that take an object, and the C string to look up in it or to compare it with.
_LOOKUP = re.compile(r"Py\w+_Get\w+String(?:Ref)?|PyCapsule_(?:IsValid|GetPointer)")
_TYPE_ATTRIBUTES = {"__basicsize__", "__itemsize__"}
# NumPy's import_array() tries both, and a release of NumPy may have only one.
_NUMPY_C_API = ("numpy._core._multiarray_umath", "numpy.core._multiarray_umath")
_MEMORYVIEW_CAPSULE = "getbuffer(obj, view, flags)"  # not an export
_PY_MOD_EXEC = (2, 85)  # before Python 3.15, and since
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

    def __bool__(self) -> bool:
        return bool(self.plain or self.lists or self.unnamed)


@dataclass
class StartUp:
    """`imports` and `imported_types` are by module. A type has its size, if that was read."""

    exports: Symbols = field(default_factory=Symbols)
    imports: dict[str, Symbols] = field(default_factory=lambda: defaultdict(Symbols))
    imported_types: dict[str, dict[str, int | None]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    string_table: bytes = b""
    unread_sources: set[str] = field(default_factory=set)  # it takes more from these than was read
    has_unknown_sources: bool = False  # it takes something from a module whose name was not read
    has_unread_capsules: bool = False  # it may export more than was read


def read_start_up(image: Image, machine: Machine) -> StartUp:
    """Raises BinaryError if the code cannot be followed at all."""
    return _Reader(image, machine).read()


class _Symbol(NamedTuple):
    """The traced arguments of one import or export."""

    name: Value
    signature: Value


class _Reader:
    def __init__(self, image: Image, machine: Machine) -> None:
        self._image = image
        self._tracer = Tracer(image, machine, self._on_call)
        self._found = StartUp()
        self._has_started = False
        self._table_sizes: set[int] = set()
        self._lists: dict[_Symbol, list[Symbols]] = defaultdict(list)
        # By the call that imports a module: what is looked up in it, and what the errors name.
        self._lookups: dict[Result, set[Value]] = {}
        self._imports: dict[Result | None, set[_Symbol]] = defaultdict(set)
        # By the call that makes a capsule: the names that it is stored under.
        self._capsules: dict[Result, set[Value]] = {}
        self._unnamed: set[Result] = set()

    def read(self) -> StartUp:
        for name, address in self._image.exports.items():
            if name.startswith("PyInit"):
                self._tracer.trace(address)
        if not self._has_started:
            raise BinaryError("the start-up code was not found")
        self._read_exports()
        # Cython's import code is found wherever it is, even if no traced path leads to it.
        for address in self._tracer.unreached_calls(_IMPORT):
            self._tracer.trace(address)
        self._found.has_unknown_sources |= None in self._imports
        for module in self._lookups:
            self._read_imports(module)
        self._read_lists()
        return self._found

    def _on_call(self, function: str, arguments: list[Value], site: int) -> Value:
        first, second, third, *_ = arguments
        match function:
            case "PyImport_ImportModule":
                module = Result(function, site, first)
                self._lookups.setdefault(module, set())
                return module
            case "PyModule_GetName" | "PyBytes_AsString":
                return first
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
            # A capsule with no name holds a type's methods.
            case "PyCapsule_New" if second != 0 and self._image.text(second) != _MEMORYVIEW_CAPSULE:
                capsule = Result(function, site, second)
                self._tracer.note(capsule)
                self._capsules.setdefault(capsule, set())
                return capsule
            case "PyDict_SetItemString" if isinstance(third, Result) and third in self._capsules:
                self._capsules[third].add(second)
            case "PyDict_SetItem" if isinstance(third, Result) and third in self._capsules:
                self._unnamed.add(third)
            case "PyErr_Format":
                self._on_error(self._image.text(second) or "", arguments[2:])
            case _ if _LOOKUP.fullmatch(function) and (source := self._module(first)):
                self._tracer.note(source)
                if second != 0:
                    self._lookups[source].add(second)
                return source  # What is found in a module counts as that module.
        return None

    def _module(self, value: Value) -> Result | None:
        return value if isinstance(value, Result) and value.function == _IMPORT else None

    def _on_error(self, message: str, values: list[Value]) -> None:
        if WRONG_SIGNATURE in message:
            self._tracer.note(message)
            if message.startswith("C %"):  # One more value comes first: "function" or "variable".
                values = values[1:]
            module, name, signature, *_ = values
            self._imports[self._module(module)].add(_Symbol(name, signature))
        elif _WRONG_SIZE.match(message):
            self._tracer.note(message)
            source, type_name = map(self._image.text, values[:2])
            if source and type_name:
                types = self._found.imported_types[source]
                types[type_name] = values[2] if isinstance(values[2], int) else types.get(type_name)
            else:
                self._found.has_unknown_sources = True

    def _read_exports(self) -> None:
        exports, unread_sites, list_sites = self._found.exports, set(), set()
        for capsule, names in self._capsules.items():
            symbols = [_Symbol(name, capsule.argument) for name in names]
            is_read = [self._add(exports, symbol) for symbol in symbols]
            if any(map(_is_list, symbols)):
                list_sites.add(capsule.site)
            elif capsule in self._unnamed and (signature := self._image.text(capsule.argument)):
                exports.unnamed.add(signature)
            elif not any(is_read) or capsule in self._tracer.in_loops:
                unread_sites.add(capsule.site)
        # Only the first turn of a loop over a list has known arguments.
        self._found.has_unread_capsules = bool(unread_sites - list_sites)

    def _read_imports(self, module: Result) -> None:
        """Record what was read of one imported module, and whether that is all that it gives."""
        found, symbols = self._found, self._imports.get(module, set())
        if not (source := self._image.text(module.argument)):
            found.has_unknown_sources |= bool(symbols)
            return
        read = {symbol for symbol in symbols if self._add(found.imports[source], symbol)}
        types = found.imported_types.get(source, {})
        explained: set[Value] = {value for symbol in read for value in symbol}
        if any(map(_is_list, read)):
            explained.add(None)  # the later turns of the loop
        elif module in self._tracer.in_loops and (read or types):
            found.has_unknown_sources = True  # The later turns may import other modules.

        def is_explained(key: Value) -> bool:
            name = self._image.text(key) or ""
            if name == "__pyx_capi__":
                return bool(read)
            return key in explained or name in {*types, *_TYPE_ATTRIBUTES}

        keys = self._lookups[module]
        if not (keys and all(map(is_explained, keys))) and source not in _NUMPY_C_API:
            found.unread_sources.add(source)

    def _add(self, symbols: Symbols, symbol: _Symbol) -> bool:
        if _is_list(symbol):
            self._lists[symbol].append(symbols)
            return True
        name, signature = map(self._image.text, symbol)
        if name and signature:
            symbols.plain[name] = signature
        return bool(name and signature)

    def _read_lists(self) -> None:
        table = find_string_table(self._image, self._tracer.addresses, self._table_sizes)
        lengths, holders = {}, []
        for (name, signature), wanted_by in self._lists.items():
            assert isinstance(name, Variable)
            assert isinstance(signature, Variable)
            lengths[name.address] = name.offset - signature.offset
            holders += [(name.address, symbols) for symbols in wanted_by]
        lists = symbol_lists(table, lengths, is_table_sorted(self._image))
        if len(lists) < len(lengths):
            raise BinaryError("the string table is in a form that is not read")
        for variable, symbols in holders:
            symbols.lists.append(lists[variable])
        self._found.string_table = table


def _is_list(symbol: _Symbol) -> bool:
    """Whether it is the first turn of a loop over a list in the string table."""
    return isinstance(symbol.name, Variable) and isinstance(symbol.signature, Variable)


def _exec_functions(image: Image, definition: int) -> Iterator[int]:
    """Those of a PyModuleDef. Its header differs between builds of Python, and has no pointer."""
    words = range(definition, definition + 64, 8)
    if (name := next((at for at in words if image.holds(image.number(at))), None)) is not None:
        slot = image.number(name + 32)
        while kind := image.number(slot, 4):
            if kind in _PY_MOD_EXEC:
                yield image.number(slot + 8)
            slot += 16
