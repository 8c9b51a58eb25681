"""Every private name of Cython and setuptools that the hooks use. No other module names one.

A library in which one is missing or has other parameters runs without hooks, as it does under pip,
and the journal says so. If a change shows only as a failure, wheelweld builds again with no hooks.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, partial, wraps
from importlib import import_module
from itertools import takewhile
from types import SimpleNamespace
from typing import Any, NamedTuple

from .. import memos
from . import journal
from .import_hooks import after_import


class Library(NamedTuple):
    name: str
    oldest_tested: tuple[int, int]
    newest_tested: tuple[int, int]

    @property
    def version(self) -> str:
        with suppress(AttributeError, KeyError):
            return str(sys.modules[self.name].__version__)
        from importlib import metadata  # for a module that is only half imported

        with suppress(metadata.PackageNotFoundError):
            return metadata.version(self.name)
        return ""

    @property
    def is_tested(self) -> bool:
        numbers = tuple(int(part) for part in self.version.split(".")[:2] if part.isdecimal())
        return self.oldest_tested <= numbers <= self.newest_tested


CYTHON = Library("Cython", (3, 0), (3, 3))
SETUPTOOLS = Library("setuptools", (69, 5), (84, 2))


class PrivateName(NamedTuple):
    module: str
    attribute: str
    parameters: str | None = None  # the first of them, for a function that is called or replaced
    optional: bool = False  # some of the tested releases lack it

    def __str__(self) -> str:
        return f"{self.module}.{self.attribute}"

    def get(self) -> Any:
        found = import_module(self.module)
        for part in self.attribute.split("."):
            found = getattr(found, part)
        return found

    def set(self, value: object) -> None:
        owner, _, name = self.attribute.rpartition(".")
        parent = self._replace(attribute=owner).get() if owner else import_module(self.module)
        setattr(parent, name, value)

    def exists(self) -> bool:
        try:
            self.get()
        except (ImportError, AttributeError):
            return False
        return True

    def is_as_tested(self) -> bool:
        from inspect import signature

        if not self.exists():
            return self.optional
        if self.parameters is None:
            return True
        try:
            parameters = list(signature(self.get()).parameters.values())
        except (TypeError, ValueError):
            return False
        expected = self.parameters.split()
        first, later = parameters[: len(expected)], parameters[len(expected) :]
        are_optional = all(parameter.default is not parameter.empty for parameter in later)
        return [parameter.name for parameter in first] == expected and are_optional


_MAIN, _OPTIONS = "Cython.Compiler.Main", "Cython.Compiler.Options"
_CODE, _DEPENDENCIES = "Cython.Compiler.Code", "Cython.Build.Dependencies"
_PIPELINE = "Cython.Compiler.Pipeline"
_PIPELINE_PARAMETERS = "source options full_module_name context"

_RUN_PIPELINE = PrivateName(_MAIN, "run_pipeline", _PIPELINE_PARAMETERS)
_PROCESS_PXD = PrivateName(_MAIN, "Context.process_pxd", "self source_desc scope module_name")
_PXD_STAGES = PrivateName(_PIPELINE, "create_pxd_pipeline", "context scope module_name")
_RUN_STAGES = PrivateName(_PIPELINE, "run_pipeline", "pipeline source")
_SCAN = PrivateName(_DEPENDENCIES, "DependencyTree.parse_dependencies", "self source_filename")
_FIND_PXD = PrivateName(_DEPENDENCIES, "DependencyTree.find_pxd")  # its decorator hides parameters
_NEW_TREE = PrivateName(_DEPENDENCIES, "create_dependency_tree", "")
_NEW_CONTEXT = PrivateName(_MAIN, "Context.from_options", "options")
_NEW_SOURCE = PrivateName(_MAIN, "FileSourceDescriptor", "filename path_description")
_NEW_RESULT = PrivateName(_MAIN, "CompilationResult", "")
_OPTIONS_CLASS = PrivateName(_OPTIONS, "CompilationOptions")
_INIT_ERRORS = PrivateName("Cython.Compiler.Errors", "init_thread", "")
_COUNT_ERRORS = PrivateName("Cython.Compiler.Errors", "get_errors_count", "")
_CLEAR_CACHES = PrivateName("Cython.Utils", "clear_function_caches", "")
_A_FUTURE = PrivateName("Cython.Compiler.Future", "division")
_CYTHON_NAMES = (
    *(_RUN_PIPELINE, _SCAN, _NEW_CONTEXT, _NEW_SOURCE, _NEW_RESULT, _OPTIONS_CLASS),
    *(_PROCESS_PXD, _PXD_STAGES, _RUN_STAGES, _INIT_ERRORS, _COUNT_ERRORS),
    *(_CLEAR_CACHES, _A_FUTURE, _FIND_PXD, _NEW_TREE),
)
_RUN_CACHED_PIPELINE = PrivateName(
    _MAIN, "run_cached_pipeline", f"{_PIPELINE_PARAMETERS} cache fingerprint", optional=True
)
_COMPRESSION = PrivateName(_CODE, "compression_algorithms", optional=True)

_BUILD_EXTENSIONS = PrivateName(
    "setuptools.command.build_ext", "build_ext.build_extensions", "self"
)
# It has two homes, one of which is vendored.
_COPY_FILE = [
    PrivateName(module, "copy_file", "src dst")
    for module in ("distutils.file_util", "setuptools._distutils.file_util")
]


# Replacing a function

_unsupported: set[Library] = set()
_originals: dict[PrivateName, Callable[..., Any]] = {}


def _hook(library: Library, name: PrivateName, wrapper: Callable[..., Any]) -> None:
    """Once its module is imported, a call of `name` goes to `wrapper(original, ...)`."""

    def replace() -> None:
        if not (_require(library, name) and name.exists()):
            return
        original = _originals[name] = name.get()

        @wraps(original)
        def hooked(*arguments: Any, **named: Any) -> Any:
            if _is_supported(library):
                return wrapper(original, *arguments, **named)
            return original(*arguments, **named)

        name.set(hooked)

    after_import(name.module, replace)


def _is_supported(library: Library) -> bool:
    if library == CYTHON:
        _check_cython()
    return library not in _unsupported


@cache
def _check_cython() -> None:
    """At the first call of a hook: until then, some of its modules are only half imported."""
    for name in _CYTHON_NAMES:
        _require(CYTHON, name)


def _require(library: Library, name: PrivateName) -> bool:
    if library not in _unsupported and not name.is_as_tested():
        _give_up_on(library, name)
    return library not in _unsupported


def _give_up_on(library: Library, name: PrivateName) -> None:
    _unsupported.add(library)
    journal.log(journal.UNSUPPORTED, library.name, library.version, str(name))


_Original = Callable[[], Any]  # the call that was hooked, with the arguments that it was given


# Through these, a date decides only whether to make a file, which a fresh copy never has yet.
STOCK_ENTRY_POINTS = {
    *("setup", "run", "run_command", "build_extension", "build_extensions", "cythonize"),
    *("build_wheel", "get_requires_for_build_wheel", "cythonize_one_helper", "__init__"),
}
_THEIR_FILE = re.compile(r"(^|site-packages/)(setuptools|wheel|Cython)/")


@cache
def is_their_file(file: str) -> bool:
    return bool(_THEIR_FILE.search(file))


# setuptools


def hook_build_extensions(before: Callable[[BuildExtCommand], None]) -> None:
    def build_extensions(original: Callable[..., Any], command: Any, *more: Any) -> Any:
        before(BuildExtCommand(command))
        return original(command, *more)

    _hook(SETUPTOOLS, _BUILD_EXTENSIONS, build_extensions)


class BuildExtCommand:
    def __init__(self, command: Any) -> None:
        self._command = command
        self.extensions: list[Any] = command.extensions

    @property
    def is_customised(self) -> bool:
        stock = sys.modules[_BUILD_EXTENSIONS.module].build_ext
        return type(self._command) is not stock or self._command.parallel is not None

    @property
    def builds_a_library(self) -> bool:
        return any(type(extension).__name__ == "Library" for extension in self.extensions)

    def run_jobs(self, count: int) -> None:
        self._command.parallel = count


def hook_copying(around: Callable[[Any, _Original], object]) -> None:
    """`around(source, copy)` calls `copy`, which returns the new file, or None if it made none."""

    def copy_file(original: Callable[..., Any], src: Any, *more: Any, **named: Any) -> Any:
        result = []

        def copy() -> Any:
            result.append(original(src, *more, **named))
            target, was_copied = result[0]
            return target if was_copied else None

        around(src, copy)
        return result[0]

    for name in _COPY_FILE:
        _hook(SETUPTOOLS, name, copy_file)


# Cython: what it does while it is imported

_LEXICON, _TEMPITA = "Cython.Compiler.Lexicon", "Cython.Tempita._tempita"
_MAKE_LEXICON = PrivateName(_LEXICON, "make_lexicon")
_IDENTIFIER_CLASSES = [
    [PrivateName(_LEXICON, f"unicode_{place}_ch_{form}") for form in ("any", "range")]
    for place in ("start", "continuation")
]
_RUN_TEMPLATE_CODE = {mode: PrivateName(_TEMPITA, f"Template._{mode}") for mode in ("eval", "exec")}

LexiconState = dict[str, Any]  # the next state for each character


class CharacterClass(NamedTuple):
    singles: str
    ranges: str  # the first and last character of each


def hook_lexicon(around: Callable[[list[CharacterClass], Any], None]) -> None:
    """`around(classes, make)` gets the characters that start an identifier, and those that only
    continue one. It calls `make(classes)`, which returns the states of a lexicon for those.
    """

    def set_classes(classes: list[CharacterClass]) -> None:
        for place, (singles, ranges) in enumerate(_IDENTIFIER_CLASSES):
            singles.set(classes[place].singles)
            ranges.set(classes[place].ranges)

    def make_lexicon(original: Callable[..., Any]) -> Any:
        whole = [CharacterClass(*(name.get() for name in names)) for names in _IDENTIFIER_CLASSES]
        result = []

        def make(classes: list[CharacterClass]) -> Any:
            set_classes(classes)
            result.append(original())
            set_classes(whole)
            return result[0].machine.states

        around(whole, make)
        return result[0]

    _hook_if_tested(_MAKE_LEXICON, make_lexicon)


def hook_template_code(compiled: Callable[[str, str], object]) -> None:
    """A template runs `compiled(code, mode)` in place of each piece of its code."""

    def run(mode: str, original: Callable[..., Any], template: Any, code: str, *more: Any) -> Any:
        return original(template, compiled(code, mode), *more)

    for mode, name in _RUN_TEMPLATE_CODE.items():
        _hook_if_tested(name, partial(run, mode))


def _hook_if_tested(name: PrivateName, wrapper: Callable[..., Any]) -> None:
    """For a hook that only saves time, and is called too early for `_check_cython`."""

    def replace() -> None:
        if CYTHON.is_tested and name.exists():
            original = name.get()
            name.set(wraps(original)(lambda *arguments: wrapper(original, *arguments)))

    after_import(name.module, replace)


# Cython: scanning a file for what it depends on


class SearchPath(NamedTuple):
    """Where a scan looks for the .pxd file of a cimport."""

    cwd: str
    include_path: list[str]
    sys_path: list[str]


class Scan(NamedTuple):
    """What the build backend learns of a file before it is cythonized."""

    cimports: list[str]
    others: object  # includes and `# distutils:` settings


def hook_scanning(around: Callable[[str, SearchPath, Callable[[], Scan]], None]) -> None:
    """`around(file, search_path, scan)` calls `scan`."""

    def parse_dependencies(original: Callable[..., Any], tree: Any, source_filename: str) -> Any:
        result = []

        def scan() -> Scan:
            result.append(original(tree, source_filename))
            return _as_scan(result[0])

        folders = tree.context.include_directories, sys.path
        search_path = SearchPath(os.getcwd(), *([*map(os.fspath, some)] for some in folders))
        around(source_filename, search_path, scan)
        return result[0]

    _hook(CYTHON, _SCAN, parse_dependencies)


def _as_scan(dependencies: Any) -> Scan:
    cimports, *others, distutils = dependencies
    return Scan([*map(str, cimports)], [others, distutils.values])


class Scanner:
    """For a process that is about to end."""

    def __init__(self, search_path: SearchPath) -> None:
        os.chdir(search_path.cwd)
        sys.path[:] = search_path.sys_path
        self._tree = _NEW_TREE.get()()
        self._tree.context.include_directories = search_path.include_path

    def scan(self, file: str) -> Scan:
        return _as_scan(self._tree.parse_dependencies(file))

    def real_cimports(self, file: str, cimports: list[str]) -> list[str]:
        """Cython takes a later line, as `return a, b`, for the names after `from x cimport`."""
        if file.endswith(".pxi"):  # its names are looked up from the file that includes it
            return cimports
        parents, find_pxd = tuple(f"{name}." for name in cimports), self._tree.find_pxd
        return [name for name in cimports if not name.startswith(parents) or find_pxd(name, file)]


# Cython: cythonizing one module

_RESULT_FIELDS = ("c_file", "h_file", "i_file", "api_file", "main_source_file", "embedded_metadata")
# Those that cythonizing would import for itself, each time.
_COMPILER_MODULES = (
    *("Main", "Parsing", "Pipeline", "ModuleNode", "Optimize", "FlowControl", "FusedNode"),
    *("AnalysedTreeTransforms", "AutoDocTransforms", "CodeGeneration", "TypeInference"),
    *("Buffer", "CythonScope", "Dataclass", "MemoryView", "TreeFragment", "UtilityCode"),
)
_OPTIONS_WITHOUT_EFFECT = ("cache", "quiet", "timestamps", "verbose")
SELF_CHANGING_ATTRIBUTES = ("counter",)  # it only puts includes in order


class CythonResult(NamedTuple):
    errors: int
    fields: dict[str, Any]  # for Cython's caller


class CythonCall(NamedTuple):
    source: str
    module: str | None
    options: Any
    context: Any

    @classmethod
    def alone(cls, source: str, module: str | None, options: Any) -> CythonCall:
        return cls(source, module, options, _NEW_CONTEXT.get()(options))

    def run(self) -> CythonResult:
        _CLEAR_CACHES.get()()  # or it would not look again for a file that an earlier call did
        result = _originals[_RUN_PIPELINE](self.source, self.options, self.module, self.context)
        fields = {name: getattr(result, name, None) for name in _RESULT_FIELDS}
        return CythonResult(result.num_errors, fields)


def hook_cythonizing(instead: Callable[[CythonCall], CythonResult | None]) -> None:
    """`instead` returns None if it crashed, and Cython then runs as it does under pip."""

    def run_pipeline(
        original: Callable[..., Any],
        source: str,
        options: Any,
        full_module_name: str | None = None,
        context: Any = None,
        *more: Any,
        **named: Any,
    ) -> Any:
        # With a common folder, what is written depends on the other modules.
        if options.common_utility_include_dir or more or named:
            return original(source, options, full_module_name, context, *more, **named)
        if not (done := instead(CythonCall(source, full_module_name, options, context))):
            _give_up_on(CYTHON, _RUN_PIPELINE)
            return original(source, options, full_module_name, context)
        result = _NEW_RESULT.get()()
        vars(result).update(done.fields, num_errors=done.errors)
        return result

    def run_cached_pipeline(original: Callable[..., Any], *arguments: Any) -> Any:
        """Cython's own cache misses changed directives and cimports."""
        return _RUN_PIPELINE.get()(*arguments[:4])

    _hook(CYTHON, _RUN_PIPELINE, run_pipeline)
    _hook(CYTHON, _RUN_CACHED_PIPELINE, run_cached_pipeline)


@cache
def import_cython() -> bool:
    """Import all that cythonizing would. Returns whether the hooks are in place."""
    for name in _COMPILER_MODULES:
        with suppress(ImportError):
            import_module(f"Cython.Compiler.{name}")
    return _is_supported(CYTHON)


def cython_namespaces() -> Iterator[Mapping[str, Any]]:
    """Those of the compiler's modules and classes, where a build script could patch it."""
    for name in sorted(sys.modules):
        if (name.startswith("Cython.Compiler.") and name != _OPTIONS) or name == "Cython.Utils":
            namespace = vars(sys.modules[name])
            yield namespace
            for value in namespace.values():
                if isinstance(value, type) and value.__module__ == name:
                    yield vars(value)


def cython_lists_for() -> str:
    """The names that Cython is after when it lists a folder: those of versioned .pxd files."""
    return "*.cython-*" if CYTHON.is_tested else "*"


def cython_folders() -> list[str]:
    return list(sys.modules["Cython"].__path__)


def option_values(options: Any) -> dict[str, Any]:
    """Less `create_extension`, which cythonizing does not call."""
    return {name: value for name, value in vars(options).items() if not callable(value)}


def effective_option_values(options: Any) -> dict[str, Any]:
    values = option_values(options)
    return {name: value for name, value in values.items() if name not in _OPTIONS_WITHOUT_EFFECT}


def options_from(values: Mapping[str, Any]) -> Any:
    options = object.__new__(_OPTIONS_CLASS.get())
    vars(options).update(values)
    return options


def global_options() -> dict[str, Any]:
    """Those that hold for the whole process, as `Cython.Compiler.Options.docstrings` does."""
    plain = (type(None), int, float, str, bytes, list, tuple, set, frozenset, dict)
    return {
        name: value
        for name, value in vars(sys.modules[_OPTIONS]).items()
        if isinstance(value, plain) and not name.startswith("__") and name != "directive_types"
    }


def set_global_options(values: Mapping[str, Any]) -> None:
    vars(sys.modules[_OPTIONS]).update(values)


@contextmanager
def using_global_options(values: Mapping[str, Any]) -> Iterator[None]:
    """A build script may have added names to them, which go again too."""
    options = vars(sys.modules[_OPTIONS])
    before = dict(options)
    options.update(values)
    try:
        yield
    finally:
        options.clear()
        options.update(before)


def leave_out_zstd() -> None:
    """Only Python 3.14 and later have it, and there Cython would add a branch for it."""
    if _COMPRESSION.exists():
        algorithms = _COMPRESSION.get()
        algorithms[:] = [algorithm for algorithm in algorithms if "zstd" not in algorithm]


# Cython: parsing its utility code

_UTILITY_FOLDER = PrivateName(_CODE, "get_utility_dir")
_LOAD_UTILITY_FILE = PrivateName(_CODE, "UtilityCode.load_utilities_from_file")
_UTILITY_CACHE = PrivateName(_CODE, "UtilityCode._utility_cache")


def parse_utility_files() -> dict[str, Any]:
    """The C files that its cache lacks, which is left as it was. Only a tested release is asked."""
    names = _UTILITY_FOLDER, _LOAD_UTILITY_FILE, _UTILITY_CACHE
    if not (CYTHON.is_tested and all(name.exists() for name in names)):
        return {}
    folder, load, cached = (name.get() for name in names)
    parsed = {}
    for file in os.listdir(folder()):
        if file.endswith((".c", ".cpp")) and file not in cached:
            with suppress(Exception):  # Cython will say so itself, if it needs that file
                load(file)
                parsed[file] = cached.pop(file)
    return parsed


def cache_utility_files(parsed: dict[str, Any]) -> None:
    for file, sections in parsed.items():
        _UTILITY_CACHE.get().setdefault(file, sections)


# Cython: parsing a .pxd file

# The stages that follow the parser and only rewrite its tree. The next one looks names up.
_TREE_STAGES = {
    *("NormalizeTree", "PostParse", "PxdPostParse", "TrackNumpyAttributes"),
    *("InterpretCompilerDirectives", "ParallelRangeTransform", "WithTransform"),
    *("AdjustDefByDirectives", "MarkClosureVisitor"),
}


class PxdParse(NamedTuple):
    """A file, and all else that its syntax tree follows from."""

    path: str
    description: str
    module: str
    language_level: int | None
    futures: str
    settings: str  # a digest of those that the parser and the tree stages can read


def hook_pxd_parsing(find_tree: Callable[[PxdParse], Any]) -> None:
    """`find_tree` returns a tree from `parse_pxd`, or None to have Cython parse it.

    A tree that a later Cython cannot use would give wrong code, so only tested releases are asked.
    """

    def process_pxd(
        original: Callable[..., Any], context: Any, source_desc: Any, scope: Any, module_name: str
    ) -> Any:
        is_plain = str(getattr(source_desc, "filename", "")).endswith(".pxd")
        if is_plain and not getattr(source_desc, "in_utility_code", False) and CYTHON.is_tested:
            tree = find_tree(_describe_parse(context, source_desc, module_name))
            if tree is not None:
                tree.scope, scope.cpp = scope, context.cpp
                return _RUN_STAGES.get()(_pxd_stages(context, scope, module_name)[1], tree)
        return original(context, source_desc, scope, module_name)

    _hook(CYTHON, _PROCESS_PXD, process_pxd)


def parse_pxd(wanted: PxdParse, options: Any) -> Any:
    """After the tree stages. None if `options` would give another, or there are side effects."""
    context = _NEW_CONTEXT.get()(options)
    context.language_level = wanted.language_level
    context.future_directives = {_futures()[name] for name in wanted.futures.split()}
    source = _NEW_SOURCE.get()(wanted.path, wanted.description)
    if wanted != _describe_parse(context, source, wanted.module):
        return None
    scope = SimpleNamespace(included_files=[])  # a stage that asks anything else of it fails
    _INIT_ERRORS.get()()
    try:
        error, tree = _RUN_STAGES.get()(_pxd_stages(context, scope, wanted.module)[0], source)
    except AttributeError:
        return None
    if error or _COUNT_ERRORS.get()() or scope.included_files:
        return None
    return tree if wanted == _describe_parse(context, source, wanted.module) else None


def _pxd_stages(context: Any, scope: Any, module: str) -> tuple[list[Any], list[Any]]:
    """The parser with the tree stages, and the rest."""
    parse, *stages = filter(None, _PXD_STAGES.get()(context, scope, module))
    first = list(takewhile(lambda stage: type(stage).__name__ in _TREE_STAGES, stages))
    return [parse, *first], stages[len(first) :]


def _describe_parse(context: Any, source: Any, module: str) -> PxdParse:
    settings = (
        context.cpp,
        getattr(context, "legacy_implicit_noexcept", None),
        context.compiler_directives,
        getattr(context.options, "compile_time_env", None),
    )
    turned_on = set(map(id, context.future_directives))
    futures = [name for name, feature in _futures().items() if id(feature) in turned_on]
    return PxdParse(
        str(source.filename),
        str(source.path_description),
        str(module),
        context.language_level,
        " ".join(futures),
        memos.cache_key(ascii(settings), global_options()),
    )


def _futures() -> dict[str, Any]:
    return vars(sys.modules[_A_FUTURE.module])
