"""A compiled Cython module: what it takes from other modules, and what it offers them."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass

from wheelweld.checking.binaries import Binary, BinaryError
from wheelweld.checking.cython.image import Image, load_image
from wheelweld.checking.cython.instructions import MACHINES
from wheelweld.checking.cython.start_up import WRONG_SIGNATURE, StartUp, read_start_up
from wheelweld.checking.cython.string_table import IN_EVERY_MODULE

# A Cython module has most of these, so it is still recognised when some are reworded. One alone
# proves nothing: code that is written by hand may use `__pyx_capi__` too.
_CYTHON_MARKS = (
    b"cython_runtime",
    b"_cython_",
    b"__pyx_",
    b".pyx\0",
    b"Re-initialisation is not supported",
    b"does not match runtime version",
    b"does not export expected C",
    b"may indicate binary incompatibility",
)
_LARGEST_TYPE = 1 << 24


@dataclass(frozen=True)
class CompiledModule:
    """`types` has the size of each type that it defines. A negative one adds to its base's."""

    start_up: StartUp
    types: dict[str, int]
    strings: bytes

    def mentions(self, name: str) -> bool:
        return name.encode() in self.strings

    def may_mention(self, name: str) -> bool:
        """Also true if its strings are compressed in a way that is not read."""
        return self.mentions(name) or IN_EVERY_MODULE not in self.strings

    @property
    def may_borrow_exports(self) -> bool:
        """As by `__pyx_capi__ = other.__pyx_capi__`."""
        if self.start_up.exports:
            return False
        if re.search(rb"__pyx_capi__[^\0]", self.start_up.string_table):
            return True
        return self.mentions("__pyx_capi__") and not self.start_up.imports


def is_cython(content: bytes) -> bool:
    return sum(mark in content for mark in _CYTHON_MARKS) > 1


def read_compiled(content: bytes, binary: Binary, name: str) -> CompiledModule | None:
    """None unless Cython made the module `name`. Raises BinaryError if it cannot be followed."""
    if not (binary.is_module and is_cython(content)):
        return None
    if binary.machine not in MACHINES:
        raise BinaryError(f"the code of {binary.machine} is not read")
    try:
        image = load_image(content)
    except Exception as error:  # Both parsers let damaged input raise nearly anything.
        raise BinaryError(str(error) or type(error).__name__) from error
    try:
        start_up = read_start_up(image, MACHINES[binary.machine])
    except RecursionError as error:
        raise BinaryError("the start-up code leads in a circle") from error
    if WRONG_SIGNATURE.encode() in content and not start_up.imports:
        start_up.has_unknown_sources = True
    return CompiledModule(start_up, dict(_types(image, name)), start_up.string_table + content)


def _types(image: Image, module: str) -> Iterator[tuple[str, int]]:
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
            if 0 < abs(size) < _LARGEST_TYPE:
                yield names[word], size
