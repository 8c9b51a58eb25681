"""The stub that stands where a module was, and calls the selector."""

import io
import re
import warnings
from collections.abc import Mapping
from functools import cache

from merge_wheels._plan.layout import Layout
from merge_wheels._plan.selector_package import runtime_source
from merge_wheels._read.archive import Member
from merge_wheels._write.wheel import Script

_OTHERWISE = "else:  # pragma: no cover\n"

# It may follow a semicolon. A match in a string or a comment does no harm, as the text never runs.
_GAP = r"(?:[ \t]|\\\n)"
_FUTURE_IMPORT = re.compile(
    rf"from{_GAP}+__future__{_GAP}+import{_GAP}*+(\((?:[\w,\s\\]|#.*)*+\)|(?:[\w,]|{_GAP})+)"
)


def stub_source(layout: Layout, stem: str) -> bytes:
    tree, path = layout.tree, f"{stem}.py"
    variants = tree.variants(path)
    source = _decode(tree.newest(path).read()) if variants else None
    comment, call, for_tools = _template()
    call = call.replace("_wheelweld_project", layout.selector)
    call = call.replace('"path/of/the/stub.py"', repr(path))
    future = ""
    if tree.variants(f"{stem}.pyi"):
        for_tools = ""
    elif source is not None and not (tree.differs(path) and _only_newest_is_broken(variants)):
        source = source.replace("\f", "")
        if any("annotations" in match[1] for match in _FUTURE_IMPORT.finditer(source)):
            future = "from __future__ import annotations  # pragma: no cover\n"
        origin = ascii(layout.place(max(variants), path))
        lines = [
            f"pass  # The rest never runs. It shows type checkers the source of {origin}.",
            *_FUTURE_IMPORT.sub("pass", source).split("\n"),
        ]
        for_tools = _OTHERWISE + "\n".join(f"    {line}" if line else "" for line in lines)
    shebang = source.partition("\n")[0] + "\n" if source and source.startswith("#!") else ""
    stub = (shebang + comment + future + call + for_tools).encode()
    return Script(stub) if any(member.executable for member in variants.values()) else stub


@cache
def _template() -> tuple[str, str, str]:
    """Its opening comment, the part that runs, and the part that only type checkers see."""
    comment, _, code = runtime_source("stub.py").partition("\n")
    call, _, for_tools = code.partition(_OTHERWISE)
    return f"{comment}\n", call, _OTHERWISE + for_tools


def _decode(source: bytes) -> str | None:
    from tokenize import detect_encoding

    try:
        encoding, _ = detect_encoding(io.BytesIO(source).readline)
        return io.TextIOWrapper(io.BytesIO(source), encoding).read() or "\n"
    except (SyntaxError, UnicodeError, LookupError):
        return None


def _only_newest_is_broken(variants: Mapping[int, Member]) -> bool:
    """Then a stub that showed its source would break the other majors too."""
    *older, newest = variants.values()
    return not _compiles(newest.read()) and any(_compiles(member.read()) for member in older)


def _compiles(source: bytes) -> bool:
    with warnings.catch_warnings(action="ignore"):
        try:
            compile(source, "stub", "exec", dont_inherit=True)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return False
    return True
