"""What a wheel's binaries need of torch, by the libraries that they link and the symbols they take.

torch's stable ABI is plain C, and works with every later release. Its C++ ABI works with one.
"""

import re
from collections.abc import Collection
from functools import cache
from typing import NamedTuple

from merge_wheels._read.archive import Member
from merge_wheels._read.symbols import Symbols, read_symbols

_LIBRARY = r"(?i)(lib)?(torch|c10)(_\w+)?\.(so|dll)$"
_STABLE_PREFIXES = ("aoti_", "torch_")
# A name or an argument in one of torch's namespaces, as gcc and MSVC mangle it, or in torch_python.
_CXX_SYMBOL = (
    r"_Z.*?N[KVRO]*(2at|3c10|4c10d|5torch|6caffe2)\w|(_Z\d+)?THP[A-Z]|"
    r"\?.*?@(at|c10|c10d|torch|caffe2)@@"
)
_BINDINGS = b"cuda.bindings"
_IN_MEMORY = 2**23  # a larger binary is unpacked into a temporary file


class TorchUse(NamedTuple):
    libraries: frozenset[str] = frozenset()  # those of torch that are linked
    cxx_abi: frozenset[Member] = frozenset()  # the binaries that use it
    functions: frozenset[str] = frozenset()  # of the stable ABI
    names_bindings: bool = False  # whether one of those binaries names cuda.bindings too

    @property
    def is_used(self) -> bool:
        return bool(self.libraries or self.cxx_abi or self.functions)

    @property
    def needs_cuda_build(self) -> bool:
        """Whether a CPU-only torch lacks something that the binaries link."""
        return any("cuda" in name.lower() for name in self.libraries)


def torch_use(members: Collection[Member], *, built_with_torch: bool) -> TorchUse:
    """`members` have their `binary`. On Linux one can take a symbol and link nothing, so all are
    read if the wheel was `built_with_torch`.
    """
    binaries = [(member, member.binary) for member in members if member.binary]
    linked = {name for needed in {binary.needed for _, binary in binaries} for name in needed}
    held = {member.name.rpartition("/")[2] for member, _ in binaries}
    libraries = frozenset(filter(_is_torch_library, linked - held))
    if not libraries and not built_with_torch:
        return TorchUse()

    found = {member: _read(member, libraries) for member, _ in binaries}
    own = {name for symbols, _ in found.values() if symbols for name in symbols.exported}
    is_cxx = re.compile(_CXX_SYMBOL).match
    cxx_abi, functions = set(), set[str]()
    for member, binary in binaries:
        symbols, _ = found[member]
        if symbols is None:
            if not libraries.isdisjoint(binary.needed):  # so it may take anything
                cxx_abi.add(member)
            continue
        taken = symbols.imported - own
        functions.update(name for name in taken if name.startswith(_STABLE_PREFIXES))
        if any(map(is_cxx, taken)):
            cxx_abi.add(member)
    names_bindings = any(named for _, named in found.values())
    return TorchUse(libraries, frozenset(cxx_abi), frozenset(functions), names_bindings)


@cache
def _is_torch_library(name: str) -> bool:
    return ("torch" in name.lower() or "c10" in name.lower()) and bool(re.match(_LIBRARY, name))


def _read(member: Member, libraries: Collection[str]) -> tuple[Symbols | None, bool]:
    """Its symbols, and whether it names the bindings."""
    from tempfile import SpooledTemporaryFile  # slow to import

    with SpooledTemporaryFile(_IN_MEMORY) as file:
        names_bindings, seam = False, b""
        for chunk in member.chunks():
            file.write(chunk)
            names_bindings = names_bindings or _BINDINGS in seam + chunk
            seam = chunk[-len(_BINDINGS) :]

        def read(offset: int, size: int) -> bytes:
            file.seek(min(offset, member.size))
            return file.read(min(size, member.size))

        return read_symbols(read, libraries.__contains__), names_bindings
