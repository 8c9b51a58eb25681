"""Logging what a backend's Python code reads and runs, outside wheelweld's own folders."""

from __future__ import annotations

import os
import re
import shutil
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import source_from_cache
from types import FrameType
from typing import Any

from . import journal, settings
from .compiler import shims
from .programs import why_untraced
from .store.dependencies import absolute, answer, file_digest, normalised

_LIBRARY = os.path.dirname(os.__file__)
_NO_INPUT = re.compile(r"/dev/|/proc/(self|\d+)(/|$)")
_BACKEND = re.compile(r"site-packages.(setuptools|wheel|Cython|_wheelweld__hooks)\b")
_ASKS_ONLY_IF_DIRTY = re.compile(r"site-packages.(setuptools_scm|vcs_versioning)\b")
# Compiled modules that open no file of their own accord. Any other might, and Python would not say.
_HARMLESS_MODULES = re.compile(
    r"(Cython|cython|numpy|markupsafe|yaml|tomli|psutil|\w+__mypyc)(\.|$)|cuda\.bindings\."
)

_thread = threading.local()
_logged: set[tuple[object, ...]] = set()


def attach() -> None:
    sys.addaudithook(_audit)
    if settings.of_cache().own_folders is not None:
        for name in ("stat", "lstat", "access", "readlink"):  # Python audits none of these
            setattr(os, name, _Watched(getattr(os, name)))


@contextmanager
def suspended() -> Iterator[tuple[set[str], set[str]]]:
    """For a step, which keeps its own account. Yields the files that it reads and writes."""
    before, _thread.opened = getattr(_thread, "opened", None), (set(), set())
    try:
        yield _thread.opened
    finally:
        _thread.opened = before


@contextmanager
def untouching() -> Iterator[None]:
    """For a use of the build's own files whose whole effect is logged in another way."""
    before, _thread.untouching = getattr(_thread, "untouching", False), True
    try:
        yield
    finally:
        _thread.untouching = before


def touch(path: Any) -> None:
    if isinstance(path, (str, bytes, os.PathLike)) and not _outside(path):
        plain = normalised(path)
        if not (plain.startswith(sys.prefix + os.sep) or _is_standard(plain)):
            _log_once(journal.TOUCHED, plain)


def is_suspended() -> bool:
    return getattr(_thread, "opened", None) is not None


def which(program: str, cwd: Any, env: Mapping[str, str] | None) -> str | None:
    if os.path.dirname(program):
        program = os.path.join(os.fsdecode(cwd or ""), program)
    return shutil.which(program, path=os.pathsep.join(os.get_exec_path(env)))


class _Watched:
    """An object, because a function would become a method in the classes that keep `os.stat`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        for functions in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
            if function in functions:
                functions.add(self)

    def __call__(self, path: Any, *arguments: Any, **options: Any) -> Any:
        if not is_suspended():
            if outside := _outside(path):
                _log_fact(f"status {outside}")
            elif _may_want_size(sys._getframe(1)):
                touch(path)
        return self._function(path, *arguments, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)


def _may_want_size(frame: FrameType | None) -> bool:
    """Whether a build script called `stat` itself, and not as `exists` and its like do."""
    while frame and frame.f_code.co_name in ("stat", "lstat", "getsize"):
        frame = frame.f_back
    caller = frame.f_code.co_filename if frame else ""
    return not (caller.startswith("<frozen") or _is_standard(caller) or _BACKEND.search(caller))


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _HANDLERS or (event == "open" and arguments[0] == settings.current().journal):
        return
    if is_suspended():
        if event == "open" and not isinstance(arguments[0], int):
            read, written = _thread.opened
            kind = written if arguments[2] & (os.O_WRONLY | os.O_RDWR) else read
            kind.add(absolute(os.fsdecode(arguments[0])))
    elif settings.of_cache().own_folders is not None:
        _HANDLERS[event](*arguments)


def _opened(path: Any, mode: object = None, flags: int = 0) -> None:
    outside = _outside(path)
    # The wheel is written to, and that is no touch; reading it back is.
    is_new_wheel = flags & os.O_TRUNC and str(path).endswith(".whl")
    # rmtree opens folders by their names alone, which would be taken for others.
    is_removal = mode is None and "rmtree" in sys._getframe(2).f_code.co_name
    if not (outside or is_new_wheel or is_removal or getattr(_thread, "untouching", False)):
        touch(path)
    if outside and not flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
        if os.path.basename(os.path.dirname(outside)) == "__pycache__":
            outside = source_from_cache(outside)
        _log_once(journal.FILE, outside, about=file_digest)


def _listed(path: Any) -> None:
    if outside := _outside(path or "."):
        _log_fact(f"listing {outside}")


def _imported(name: str, file: str | None, *search: object) -> None:
    """Python gives a file only for a compiled module."""
    if file and not _is_standard(file):
        _opened(file)
        if not _HARMLESS_MODULES.match(name):
            _log_untracked(f"imported the compiled module {name}, which is not traced")


def _loaded(library: object) -> None:
    if library is not None and not re.search(r"lib(c|dl)\.so|kernel32", str(library)):
        _log_untracked(f"loaded {os.path.basename(str(library))}, which is not traced")


def _connected(socket: object, address: object) -> None:
    if isinstance(address, tuple):  # multiprocessing talks to itself through a path
        _log_untracked("used the network")


def _linked(target: Any, link: Any, *folders: object) -> None:
    """What is then read through the link would seem to be the build's own."""
    path = os.path.join(os.path.dirname(os.fsdecode(link)), os.fsdecode(target))
    if outside := _outside(path):
        _log_untracked(f"made a link to {outside}")
    touch(path)


def _hard_linked(source: Any, link: Any, *folders: object) -> None:
    _opened(source)
    touch(source)


def _renamed(source: Any, target: Any, *folders: object) -> None:
    if not str(source).endswith(".whl"):
        touch(source)
        touch(target)


def _started(program: Any, argv: Any, cwd: Any, env: Mapping[str, str] | None) -> None:
    argv = [argv] if isinstance(argv, (str, bytes)) else argv
    command: Sequence[str] = [os.fsdecode(arg) for arg in argv]
    found = which(os.fsdecode(program or command[0]), cwd, env)
    if found is None:  # the search for it has been logged
        return
    if reason := why_untraced(found, command, env, is_own=lambda path: not _outside(path), cwd=cwd):
        _log_untracked(reason)
    if os.path.basename(found) == "git":
        _asked_git(command)
    if os.path.basename(found) == "ldconfig":
        _opened("/etc/ld.so.cache")
    if command[:4] != shims.launch_command():  # a step says for itself what it read
        with suspended():
            # As in `objcopy --add-section .name=FILE`.
            names = {name for arg in command[1:] for name in (arg, arg.rpartition("=")[2])}
            paths = (os.path.join(os.fsdecode(cwd or ""), name) for name in sorted(names))
            named = list(filter(os.path.isfile, paths))
        for path in named:
            _opened(path)


def _asked_git(command: Sequence[str]) -> None:
    if any(arg.startswith("diff") for arg in command):
        touch(settings.of_cache().home)
    elif {"status", "ls-files", "update-index"} & {*command}:
        callers = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(None))
        if not any(map(_ASKS_ONLY_IF_DIRTY.search, callers)):
            _log_once(journal.TOUCHED, journal.MODIFIED_FILES)


_HANDLERS: dict[str, Callable[..., None]] = {
    "open": _opened,
    "os.listdir": _listed,
    "os.scandir": _listed,
    "import": _imported,
    "ctypes.dlopen": _loaded,
    "socket.connect": _connected,
    "sqlite3.connect": lambda *database: _log_untracked("opened a database"),
    "os.symlink": _linked,
    "os.link": _hard_linked,
    "os.rename": _renamed,
    "os.truncate": lambda path, size: touch(path),
    "subprocess.Popen": _started,
    "os.exec": lambda program, argv, env: _started(program, argv, None, env),
    "os.posix_spawn": lambda program, argv, env: _started(program, argv, None, env),
    "os.spawn": lambda mode, program, argv, env: _started(program, argv, None, env),
    "os.system": lambda line: _log_untracked(
        f"ran `{os.fsdecode(line)[:40]}`, which is not traced"
    ),
}


def _outside(path: Any) -> str | None:
    """The absolute path, if it may be an input that wheelweld does not know of."""
    if not isinstance(path, (str, bytes, os.PathLike)):
        return None
    full = absolute(os.fsdecode(path))
    plain = os.path.normpath(full) + os.sep
    known = plain.startswith(_own_folders()) or _is_standard(plain) or _NO_INPUT.match(plain)
    return None if known or "\0" in full else full


def _own_folders() -> tuple[str, ...]:
    return tuple(folder + os.sep for folder in settings.of_cache().own_folders or ())


def _is_standard(path: str) -> bool:
    folders = (_LIBRARY + os.sep, os.path.join(sys.base_prefix, "DLLs"))
    return path.startswith(folders) and "site-packages" not in path


def _log_fact(query: str) -> None:
    _log_once(journal.FACT, query, about=answer)


def _log_untracked(reason: str) -> None:
    journal.log(journal.UNTRACKED, reason)


def _log_once(kind: str, subject: str, about: Callable[[str], str] | None = None) -> None:
    """What a file was when it was first met. If it changes later, the wheel is then not reused."""
    if (kind, subject) not in _logged:
        _logged.add((kind, subject))
        with suspended():
            journal.log(kind, subject, *([about(subject)] if about else []))
