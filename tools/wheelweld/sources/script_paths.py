"""The paths that a build script spells with pathlib and os.path, found without running it."""

import ast
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

_KEEPS_ITS_ARGUMENT = {"Path", "PurePath", "str", "fspath", "abspath", "realpath", "normpath"}
_KEEPS_ITS_OBJECT = {"resolve", "absolute", "as_posix", "read_text", "read_bytes", "open"}


def paths_in_script(script: Path, cwd: Path) -> list[str]:
    """Paths relative to `cwd`. An absolute one means the same in a copy, so it is left out."""
    try:
        tree = ast.parse(script.read_bytes())
    except (SyntaxError, ValueError):  # the build will say so
        return []
    values = map(os.path.normpath, _Evaluator(os.path.relpath(script, cwd)).outermost(tree))
    return [value for value in values if value.startswith("..") and value.isprintable()]


class _Evaluator:
    def __init__(self, script: str) -> None:
        self._names = {"__file__": script, "pardir": ".."}

    def outermost(self, node: ast.AST) -> Iterator[str]:
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                if (known := self._value(value)) is not None:
                    self._names[name] = known
                    return  # it counts where it is used
        if (known := self._value(node)) is None:
            for child in ast.iter_child_nodes(node):
                yield from self.outermost(child)
        else:
            yield known.removeprefix("-I").removeprefix("-L")

    def _value(self, node: ast.AST | None) -> str | None:
        match node:
            case ast.Constant(str(text)):
                return text
            case ast.Name(name) | ast.Attribute(attr="pardir" as name):
                return self._names.get(name)
            case ast.Attribute(inner, "parent"):
                return self._joined(inner, climb=1)
            case ast.Subscript(ast.Attribute(inner, "parents"), ast.Constant(int(index))):
                return self._joined(inner, climb=index + 1)
            case ast.BinOp(left, ast.Add(), right):
                return self._concatenated(left, right)
            case ast.JoinedStr(parts):
                return self._concatenated(*parts)
            case ast.FormattedValue(inner):
                return self._value(inner)
            case ast.BinOp(left, ast.Div(), right):
                return self._joined(left, right)
            case ast.Call(ast.Attribute(inner, name), arguments) if name in _KEEPS_ITS_OBJECT:
                return self._joined(inner)
            case ast.Call(ast.Attribute(inner, "joinpath"), arguments):
                return self._joined(inner, *arguments)
            case ast.Call(ast.Name(name) | ast.Attribute(attr=name), arguments):
                if name == "dirname":
                    return self._joined(*arguments, climb=1)
                if name in {*_KEEPS_ITS_ARGUMENT, "join", "cwd", "getcwd"}:
                    return self._joined(*arguments)
        return None

    def _joined(self, *nodes: ast.AST, climb: int = 0) -> str | None:
        parts = self._values(nodes)
        return (
            None if parts is None else os.path.normpath(os.path.join(".", *parts, *[".."] * climb))
        )

    def _concatenated(self, *nodes: ast.AST) -> str | None:
        parts = self._values(nodes)
        return None if parts is None else "".join(parts)

    def _values(self, nodes: Sequence[ast.AST]) -> list[str] | None:
        parts = [part for part in map(self._value, nodes) if part is not None]
        return parts if len(parts) == len(nodes) else None
