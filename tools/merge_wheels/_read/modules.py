"""Telling modules from other files, and naming a major's copy of a file."""

import re

from merge_wheels._read.binaries import Binary

BINARY_SUFFIX = re.compile(r"\.(so(\.\d+)*|pyd|dll|dylib)$")
_EXTENSION = re.compile(r"(\.abi3t?|\.(cp|pypy|graalpy)[^.]*)?\.(so|pyd)")


def split_suffix(path: str) -> tuple[str, str]:
    """`pkg/_m.abi3.so` gives `pkg/_m` and `.abi3.so`."""
    dot = path.find(".", path.rfind("/") + 2)
    return (path, "") if dot < 0 else (path[:dot], path[dot:])


def labelled(path: str, label: str) -> str:
    """`pkg/_m.abi3.so` gives `pkg/_m.cu12.abi3.so`, which no import statement can name."""
    stem, suffix = split_suffix(path)
    return f"{stem}.{label}{suffix}"


def dotted_name(stem: str) -> str:
    return stem.removesuffix("/__init__").replace("/", ".")


def init_symbols(path: str) -> tuple[bytes, ...]:
    """The symbols that would make the file at `path` an extension module."""
    if not path.endswith((".so", ".pyd")):
        return ()
    name = split_suffix(path)[0].removesuffix("/__init__").rpartition("/")[2]
    if not name.isascii():
        return b"PyInitU_", b"PyModExportU_"
    name = name.replace("-", "_")
    return f"PyInit_{name}".encode(), f"PyModExport_{name}".encode()


def module_stem(path: str, binary: Binary | None) -> str | None:
    """`path` without its suffix if the file can be imported, else None."""
    stem, suffix = split_suffix(path)
    if "." in stem:
        return None
    if suffix in (".py", ".pyc"):
        return stem
    extension = _EXTENSION.fullmatch(suffix)
    if extension is None:
        return None
    if binary:
        return stem if binary.has_module_init else None
    return stem if suffix != ".so" else None
