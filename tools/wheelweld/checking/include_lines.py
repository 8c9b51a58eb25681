"""The lines by which a .pxd file or a header asks for other files."""

import posixpath
import re
import textwrap
from collections.abc import Callable, Iterator

HEADERS = (".h", ".hh", ".hpp", ".hxx", ".cuh")
# What is included as a header is, and is seldom meant to be read on its own.
FRAGMENTS = (".c", ".cc", ".cpp", ".cxx", ".cu", ".inc", ".inl", ".ipp", ".tpp")

_CYTHON_PROSE = re.compile(r'''""".*?"""|\'\'\'.*?\'\'\'|("[^"\n]*"|'[^'\n]*')|#[^\n]*''', re.S)
_C_COMMENT = re.compile(r'/\*.*?\*/|//[^\n]*|("[^"\n]*")', re.S)
# Statements count at the margin only: one that is indented is under an IF.
_INCLUDE = re.compile(r"""^include\s+["'](.+?)["']""", re.M)
_ANY_INCLUDE = re.compile(r"""^([ \t]*)include\s+["'](.+?)["']""", re.M)
_EXTERN = re.compile(r"""^cdef\s+extern\s+from\s+["']([^"']+)["']""", re.M)
_CIMPORT = re.compile(r"^(?:from\s+([\w.]+)\s+)?cimport\s+(\([^)]*\)|.*)", re.M)
_DIRECTIVE = re.compile(r'^[ \t]*#[ \t]*(\w+)[ \t]*(?:"([^"\n]+)"|(<[^>\n]+>)|(\w+))?', re.M)


def includes_of(text: str) -> list[str]:
    """The files that a Cython file names in `include` statements."""
    return _INCLUDE.findall(_cython_code(text))


def with_includes(text: str, text_of: Callable[[str], str]) -> str:
    """A Cython file with the text of each file that it includes in the place of the statement."""
    lines = "\n".join([*text.removeprefix("\ufeff").splitlines(), ""])
    return _ANY_INCLUDE.sub(lambda m: textwrap.indent(text_of(m[2]) or "pass", m[1]), lines)


def cimports_of(text: str, path: str) -> Iterator[list[str]]:
    """For each name that the file at `path` cimports, the paths of the modules that may hold it."""
    for source, listed in _CIMPORT.findall(_cython_code(text)):
        dots = len(source) - len(source.lstrip("."))
        above = path.split("/")[:-dots] if dots else []
        package = posixpath.join(*above, "", source[dots:].replace(".", "/")).rstrip("/")
        for parts in filter(None, map(str.split, listed.strip("()").split(","))):
            module = posixpath.join(package, parts[0].replace(".", "/"))
            yield [package, module] if package else [module]


def headers_of(text: str, path: str) -> Iterator[str]:
    """The headers that the file asks for, whatever the compiler and its macros.

    One in angle brackets counts only if it is of the same library: <rmm/a.hpp> in include/rmm/.
    """
    names = _included(text) if path.endswith(HEADERS) else _EXTERN.findall(_cython_code(text))
    for name in names:
        library, slash, _ = name[1:].partition("/")
        if not name.startswith("<"):
            yield name
        elif slash and f"/include/{library}/" in f"/include/{path}":
            yield name[1:-1]


def _included(text: str) -> Iterator[str]:
    directives = _DIRECTIVE.findall(c_code(text))
    conditions: list[bool] = []  # for each open #if, whether it is more than an include guard
    for index, (directive, quoted, bracketed, macro) in enumerate(directives):
        if directive.startswith("if"):
            defines_it = directives[index + 1 : index + 2] == [("define", "", "", macro)]
            conditions.append(not (directive == "ifndef" and defines_it))
        elif directive.startswith("el") and conditions:
            conditions[-1] = True
        elif directive == "endif" and conditions:
            conditions.pop()
        elif directive == "include" and not macro and not any(conditions):
            yield quoted or bracketed


def c_code(text: str) -> str:
    """The text of a header less its comments."""
    return _C_COMMENT.sub(r"\1", text)


def _cython_code(text: str) -> str:
    return re.sub(r"\\\r?\n", " ", _CYTHON_PROSE.sub(r"\1", text.removeprefix("\ufeff")))
