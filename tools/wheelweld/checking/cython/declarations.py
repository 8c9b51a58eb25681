"""What a .pxd file fixes in the modules that are compiled against it, read by Cython's parser.

Cython has no public parser. Every private name of it that `check` uses is in this file: those that
are imported, the classes of the nodes, and their attributes. Before any file is trusted, a sample
that uses them all must give the known result.

Types are written from the inside out, so that `int *a[3]` is `int*[3]`, and with no module names.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any, NamedTuple

TESTED_CYTHONS = ("3.1", "3.2", "3.3")

_CONDITION = re.compile(r"^\s*(?:EL)?IF\b(.*)", re.M)
_BASIC_TYPES = {"bint": "int"}
_LENGTHS = {-1: "short ", 0: "", 1: "long ", 2: "long long "}
# Any other statement that the reader does not handle makes the file unread.
_NOT_COMPARED = {
    "CImportStatNode",
    "FromCImportStatNode",
    "FromImportStatNode",
    "SingleAssignmentNode",
    "ExprStatNode",
    "PassStatNode",
    "CompilerDirectivesNode",
    "CFuncDefNode",
    "DefNode",
    "PropertyNode",
    "CppClassNode",
    "FusedTypeNode",
}
_DECLARATIONS = {
    "CStructOrUnionDefNode",
    "CEnumDefNode",
    "CClassDefNode",
    "CVarDefNode",
}


class PxdError(Exception):
    """Cython cannot parse the file."""


class ParserChangedError(Exception):
    """The installed Cython's parser is not as this file expects."""

    fix = f"install 'cython=={TESTED_CYTHONS[-1]}.*' beside wheelweld"

    def __init__(self, cause: str) -> None:
        tested = ", ".join(TESTED_CYTHONS)
        super().__init__(f"this Cython's parser differs from those of {tested}: {cause}")


class Member(NamedTuple):
    """A field of a struct or of an extension type, or a cdef method."""

    name: str
    type: str


class Function(NamedTuple):
    """What a caller counts on, and no exported signature tells."""

    error: str | None  # how it says that it has raised: "noexcept", a value, or None if unstated
    nogil: bool
    optional: tuple[str, ...]  # the types of its optional arguments
    error_name: str | None  # of the constant that holds the value of `error`


@dataclass
class ExtensionType:
    base: str | None
    fields: list[Member] = field(default_factory=list)
    methods: list[Member] = field(default_factory=list)


@dataclass
class Declarations:
    """`headers` has the header of each name that C defines, and the file only describes."""

    structs: dict[str, tuple[str, list[Member]]] = field(default_factory=dict)  # kind and fields
    enums: dict[str, dict[str, int | str]] = field(default_factory=dict)
    typedefs: dict[str, str] = field(default_factory=dict)
    types: dict[str, ExtensionType] = field(default_factory=dict)
    functions: dict[str, Function] = field(default_factory=dict)  # methods as `Type.method`
    variables: dict[str, str] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)


_SAMPLE = """
cimport a.b
IF MAJOR == 12:
    ctypedef unsigned long long count
ELSE:
    ctypedef short count
cdef enum E:
    A = -(1 << 2)
    B
    C = <int>c'a' + True
    D = b.B * OTHER
    F = sizeof(short)
cdef packed struct S:
    const int *a[A + 7], b
    (int, bint) pair
    int (*callback)(char &, long &&)
cdef extern from "s.h":
    union U:
        vector[long].iterator i
    int in_c()
cdef double[:, :] view
cdef int f(int, name, double x=*) except? B nogil
cdef void g() noexcept
cdef class T(b.Base):
    cdef public b.S s
    cpdef h(self)
    cdef inline int i(self):
        return 0
"""
_SAMPLE_DECLARES = Declarations(
    structs={
        "S": (
            "packed struct",
            [
                Member("a", "int*[3]"),
                Member("b", "int"),
                Member("pair", "(int, int)"),
                Member("callback", "int(char&, long int&)*"),
            ],
        ),
        "U": ("union", [Member("i", "vector[long int].iterator")]),
    },
    enums={"E": {"A": -4, "B": -3, "C": 98, "D": "*(-3, OTHER)", "F": "sizeof(short int)"}},
    typedefs={"count": "unsigned long long int"},
    types={
        "T": ExtensionType(
            "Base",
            [Member("s", "S")],
            [Member("h", "cpdef object(object)"), Member("i", "int(object)")],
        )
    },
    functions={
        "f": Function("except -3", True, ("double",), "B"),
        "g": Function("noexcept", False, (), None),
        "T.h": Function(None, False, (), None),
        "T.i": Function(None, False, (), None),
    },
    variables={"view": "double[:, :]"},
    headers={"U": "s.h"},
)


def has_conditions(text: str) -> bool:
    return _CONDITION.search(text) is not None


@lru_cache(maxsize=512)  # Most files are the same in both releases.
def read_declarations(text: str, major: int | None) -> Declarations:
    """In an IF, a name with MAJOR in it stands for `major`, and any other unknown one for 0."""
    if fault := _parser_fault():
        raise ParserChangedError(fault)
    try:
        return _read(text, major)
    except PxdError:
        raise
    except Exception as error:  # The parser lets odd input raise nearly anything.
        raise PxdError(f"{type(error).__name__}: {error}") from error


@cache
def _parser_fault() -> str | None:
    try:
        found = _read(_SAMPLE, 12)
    except Exception as error:  # A name that is gone may raise anything.
        return f"{type(error).__name__}: {error}"
    return None if found == _SAMPLE_DECLARES else "it reads a known file in another way"


def _read(text: str, major: int | None) -> Declarations:
    reader = _Reader()
    reader.read(_parse(text, major), header=None)
    return reader.found


def _parse(text: str, major: int | None) -> Any:
    from Cython.Compiler import Errors, Options, TreeFragment

    names = {name for line in _CONDITION.findall(text) for name in re.findall(r"\w+", line)}
    unknown = {name for name in names if not name.startswith("UNAME_")}
    constants = {name: major if major and "MAJOR" in name.upper() else 0 for name in unknown}
    context = TreeFragment.StringParseContext("pxd")
    context.cpp = True  # or `T&&` is an error
    context.options = Options.CompilationOptions(Options.default_options)
    context.options.compile_time_env = constants
    Errors.init_thread()
    with Errors.local_errors(ignore=True) as errors:
        try:
            tree = TreeFragment.parse_from_strings("pxd", text, level="module_pxd", context=context)
        except Errors.CompileError as error:
            errors.append(error)
    if errors:
        raise PxdError(errors[0].message_only)
    return tree.body if _kind(tree) == "ModuleNode" else tree  # Cython 3.1 gives the body alone


class _Reader:
    def __init__(self) -> None:
        self.found = Declarations()
        self._constants: dict[str, int | str] = {}

    def read(self, body: Any, header: str | None) -> None:
        found = self.found
        for node in _statements(body):
            name = None
            match _kind(node):
                case "CDefExternNode":
                    self.read(node.body, str(node.include_file or "*"))
                case "CStructOrUnionDefNode" if node.attributes:
                    name, kind = node.name, f"packed {node.kind}" if node.packed else node.kind
                    found.structs[name] = (
                        kind,
                        [m for a in node.attributes for m, _ in self._all(a)],
                    )
                case "CEnumDefNode" if node.items:
                    name = node.name or f"that starts with {node.items[0].name}"
                    found.enums[name] = self._values(node.items, is_described=bool(header))
                case "CTypeDefNode":
                    (name, meaning), _ = self._declared(node.base_type, node.declarator)
                    found.typedefs[name] = meaning
                case "CClassDefNode" if node.body and node.visibility != "extern":
                    found.types[node.class_name] = self._extension_type(node)
                case "CVarDefNode" if header is None and node.visibility != "extern":
                    for member, function in self._all(node):
                        if function:
                            found.functions[member.name] = function
                        else:
                            found.variables[member.name] = member.type
                case kind if kind not in _DECLARATIONS | _NOT_COMPARED:
                    raise PxdError(f"a statement of the kind {kind} is not read")
            if name and header:
                found.headers[name] = header

    def _extension_type(self, node: Any) -> ExtensionType:
        bases = [getattr(base, "attribute", None) or base.name for base in node.bases.args]
        made = ExtensionType(next((base for base in bases if base != "object"), None))
        for statement in _statements(node.body):
            if _kind(statement) in ("CVarDefNode", "CFuncDefNode"):
                for member, function in self._all(statement):
                    (made.methods if function else made.fields).append(member)
                    if function:
                        self.found.functions[f"{node.class_name}.{member.name}"] = function
            elif _kind(statement) not in _NOT_COMPARED:
                raise PxdError(f"a member of the kind {_kind(statement)} is not read")
        return made

    def _all(self, node: Any) -> Iterator[tuple[Member, Function | None]]:
        for declarator in getattr(node, "declarators", None) or [node.declarator]:
            member, function = self._declared(node.base_type, declarator)
            # A cpdef method takes one more argument than a cdef one.
            if node.overridable:
                member = Member(member.name, f"cpdef {member.type}")
            yield member, function

    def _declared(self, base: Any, declarator: Any) -> tuple[Member, Function | None]:
        written, function = self._type(base), None
        while _kind(declarator) != "CNameDeclaratorNode":
            function = None
            match _kind(declarator):
                case "CPtrDeclaratorNode":
                    written += "*"
                case "CReferenceDeclaratorNode" | "CppRvalueReferenceDeclaratorNode":
                    written += "&"
                case "CArrayDeclaratorNode":
                    written += f"[{self._value(declarator.dimension)}]"
                case "CFuncDeclaratorNode":
                    required = [self._argument(a) for a in declarator.args if not a.default]
                    optional = tuple(self._argument(a) for a in declarator.args if a.default)
                    arguments = [*required, "..."] if optional else required
                    written += f"({', '.join(arguments)})"
                    error, value = self._error(declarator), declarator.exception_value
                    named = getattr(value, "attribute", None) or getattr(value, "name", None)
                    function = Function(error, bool(declarator.nogil), optional, named)
            declarator = declarator.base
        if not declarator.name and _kind(base) == "CSimpleBaseTypeNode" and written == base.name:
            return Member(base.name, written), None
        return Member(str(declarator.name), written), function

    def _argument(self, argument: Any) -> str:
        name, written = self._declared(argument.base_type, argument.declarator)[0]
        # A lone word is a type or the name of an object, and only Cython's analysis knows which.
        is_name = name == written and not argument.base_type.is_basic_c_type
        return "object" if is_name or name == "self" else written

    def _error(self, declarator: Any) -> str | None:
        if declarator.exception_value and declarator.exception_check != "+":
            return f"except {self._value(declarator.exception_value)}"
        is_noexcept = declarator.has_explicit_exc_clause and not declarator.exception_check
        return "noexcept" if is_noexcept else None

    def _type(self, node: Any) -> str:
        match _kind(node):
            case "CSimpleBaseTypeNode":
                name = _BASIC_TYPES.get(node.name, node.name or "object")
                sign = "" if node.signed else "unsigned "
                return f"{sign}{_LENGTHS[node.longness]}{name}"
            case "CComplexBaseTypeNode":
                return self._declared(node.base_type, node.declarator)[0].type
            case "CNestedBaseTypeNode":
                return f"{self._type(node.base_type)}.{node.name}"
            case "CTupleBaseTypeNode":
                return f"({', '.join(map(self._type, node.components))})"
            case "MemoryViewSliceTypeNode":
                return f"{self._type(node.base_type_node)}[{', '.join(':' for _ in node.axes)}]"
            case "TemplatedTypeNode":
                arguments = ", ".join(map(self._type, node.positional_args))
                return f"{self._type(node.base_type_node)}[{arguments}]"
        # What is left is const or volatile, which change no layout, or the length of an array.
        return self._type(node.base_type) if hasattr(node, "base_type") else str(self._value(node))

    def _values(self, items: list[Any], is_described: bool) -> dict[str, int | str]:
        """In an enum that C defines, a member with no value has only its place in the list."""
        values: dict[str, int | str] = {}
        value: int | str = -1
        for item in items:
            if item.value:
                value = self._value(item.value)
            else:
                value = value + 1 if isinstance(value, int) else f"{value} + 1"
            values[item.name] = value
            if item.value or not is_described:
                self._constants[item.name] = value
        return values

    def _value(self, node: Any) -> int | str:
        """A constant, or its text where it depends on what the file does not define."""
        match _kind(node):
            case "NoneType":
                return ""
            case "IntNode" | "BoolNode":
                return int(node.compile_time_value(None))
            case "CharNode":
                return ord(node.value)
            case "NameNode":
                return self._constants.get(node.name, str(node.name))
            case "AttributeNode":
                return self._constants.get(node.attribute, str(node.attribute))
            case "TypecastNode":
                return self._value(node.operand)
            case "SizeofTypeNode":
                return f"sizeof({self._declared(node.base_type, node.declarator)[0].type})"
            case "SizeofVarNode":
                return f"sizeof({self._value(node.operand)})"
        operands = [self._value(getattr(node, name)) for name in node.subexprs if "operand" in name]
        if operands and all(isinstance(operand, int) for operand in operands):
            return _calculated(node.operator, operands)
        what = getattr(node, "operator", None) or getattr(node, "value", _kind(node))
        return f"{what}({', '.join(map(str, operands))})" if operands else str(what)


def _calculated(operator: str, operands: list[Any]) -> int | str:
    from Cython.Compiler import ExprNodes

    is_unary = len(operands) == 1
    table = (
        ExprNodes.compile_time_unary_operators
        if is_unary
        else ExprNodes.compile_time_binary_operators
    )
    if operator in ("**", "<<") and operands[-1] > 64:
        return f"{operator}{operands}"
    try:
        return int(table[operator](*operands))
    except (KeyError, ArithmeticError, ValueError):
        return f"{operator}{operands}"


def _statements(node: Any) -> Iterator[Any]:
    if _kind(node) == "StatListNode":
        for statement in node.stats:
            yield from _statements(statement)
    else:
        yield node


def _kind(node: Any) -> str:
    return type(node).__name__
