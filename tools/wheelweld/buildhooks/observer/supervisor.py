"""The process that follows a build, and says which of its steps used each file."""

from __future__ import annotations

import json
import os
import re
import signal
import stat
from functools import lru_cache
from typing import NamedTuple

from .. import journal, native_code
from ..confinement import outside
from ..cuda_releases import cuda_releases
from ..mirror import Mirror
from ..observation import NOT_BY_GIT, Observation, git_subcommand, record
from ..settings import Settings
from ..syscalls import (
    AT_FDCWD,
    CHANGE,
    CONNECT,
    ESCAPE,
    EXPLAINED_FD,
    LIST,
    LOOK,
    MKDIR,
    MOVE,
    OPEN,
    READ,
    REMOVE,
    RUN,
    SET_STATUS,
    TELL_ONLY_THE_KIND,
    WRITE,
    Machine,
    PathArgument,
    Syscall,
)
from . import markers
from .processes import Process, argv_of
from .ptrace import Tracer
from .sockets import Sockets

_INT = 0xFFFFFFFF  # the part of a register that holds one
_SPECIAL_FILE = re.compile(
    r"/(dev|proc|sys)(/|$)(?!shm/)"  # the kernel's own files
    r"|/tmp$"  # which nvcc lists, to remove what it has left there
)
_DERIVED_FILE = re.compile(
    r"/__pycache__(/|$)"  # bytecode, whose source is looked at too
    r"|\.git(/.*)?/objects(/|$)"  # which never change under one name
)
_INHERITED_STREAM = re.compile(r"/dev/(stdin|fd/)|/proc/self/fd/")
_COMPILER = re.compile(r"cc1\w*|clang.*|(.*-)?ld(\..*)?|lld|mold|nvlink|nvc\S*|tcc|build.script.*")
_NEEDS_MEMORY = re.compile(
    r"cc1\w*|f951|lto1|clang.*|rustc|cicc|ptxas|cudafe\+\+|nvlink|(.*-)?(as|ld(\..*)?)|lld|mold"
)
# They look at the whole work tree to sum it up, and what they say is part of the cache key.
_GIT_SUMMARIES = {"describe", "ls-files", "status", "update-index"}
_CHANGES = (WRITE, CHANGE, MOVE, REMOVE, MKDIR, SET_STATUS)
_cached = lru_cache(maxsize=2**14)  # a step makes the same calls again and again


class _Run:
    """One process that wheelweld started, with its descendants."""

    def __init__(self, pid: int, settings: Settings, mirror: Mirror | None) -> None:
        self.given_up: set[str] = set()  # the reasons that are in the journal
        self.journal = settings.journal
        self.own = settings.own_folder + "/" if settings.own_folder else "\0"
        self.ways_in: tuple[str, ...] = (self.own,)  # and each link that it has made elsewhere
        # The folders that each run of the backend fills anew.
        self.work = (settings.copy or "\0", os.path.dirname(settings.journal) + "/")
        self.mirror = mirror
        self.confined_to = settings.confined_to
        self.confined: set[str] = set()  # the paths that were found to lie within those
        self.root = Process(pid, None)
        self.running: set[Process] = set()  # the others
        self.scope = _Scope()
        self.is_over = False


class _Scope:
    def __init__(self) -> None:
        self.observation = Observation.empty()
        self.seen: set[tuple[str, str, bool]] = set()
        self.sockets = Sockets()
        self.is_over = False


class _Thread(NamedTuple):
    """A new thread or process starts with its parent's."""

    run: _Run | None = None
    mode: str = markers.IGNORED
    step: _Scope | None = None
    process: Process | None = None
    program: str = ""
    is_compiler: bool = False  # or a linker
    sums_up_git: bool = False
    outer: _Thread | None = None  # what it was before the last marker


_OF_NO_RUN = _Thread()


class Supervisor:
    """The tracer's `Listener`. One compile makes thousands of calls, so `on_call` must be quick."""

    def __init__(self, root: int, machine: Machine) -> None:
        self._tracer = Tracer(root)
        self._arch, self._syscalls = machine.audit_arch, machine.syscalls()
        self._threads = {root: _OF_NO_RUN}
        self._runs: dict[int, _Run] = {}

    def serve(self) -> None:
        """Until every process has ended: a server that the build started needs its tracer too."""
        self._tracer.follow(self)

    def on_error(self, tid: int, error: Exception) -> None:
        if not _was_killed(tid):
            self._give_up(self._threads.get(tid, _OF_NO_RUN), f"could not be observed ({error})")

    def on_fork(self, tid: int, child: int) -> None:
        self._threads[child] = self._threads.get(tid, _OF_NO_RUN)

    def on_call(self, tid: int, arch: int, number: int, arguments: tuple[int, ...]) -> None:
        thread, syscall = self._threads.get(tid, _OF_NO_RUN), self._syscalls.get(number)
        if arch != self._arch or syscall is None:
            self._give_up(thread, "ran a program whose system calls are not known")
        elif syscall.paths:
            for argument in syscall.paths:
                self._on_path(tid, thread, syscall, argument, arguments)
        elif syscall.other == ESCAPE:
            self._give_up(thread, f"called {syscall.name}")
        else:
            address = self._tracer.read(tid, arguments[1], min(arguments[2], 128))
            _on_socket(thread, address, connects=syscall.other == CONNECT)

    def _on_path(
        self,
        tid: int,
        thread: _Thread,
        syscall: Syscall,
        argument: PathArgument,
        arguments: tuple[int, ...],
    ) -> None:
        use, folder_at, path_at = argument
        path = ""
        if path_at is not None:
            path = self._tracer.read_string(tid, arguments[path_at])
            if path.startswith(markers.PREFIX):
                self._on_marker(tid, thread, *path[len(markers.PREFIX) :].split(" ", 1))
                return
            if not path:
                return
        run = thread.run
        if run is None or run.is_over or thread.mode == markers.UNSEEN:
            return
        folder = AT_FDCWD if folder_at is None else arguments[folder_at] & _INT
        if path[:1] != "/":
            start = "cwd" if folder == AT_FDCWD else f"fd/{folder}"
            try:
                path = f"{os.readlink(f'/proc/{tid}/{start}')}/{path}"
            except FileNotFoundError:  # a bad descriptor, with which the call fails too
                return
        flags = 0
        if use == OPEN:
            assert syscall.flags is not None
            flags = arguments[syscall.flags]
            if syscall.name == "openat2":  # its flags are the first field of a struct
                flags = int.from_bytes(self._tracer.read(tid, flags, 8), "little")
            use, tells_only_kind = _use_of_open(flags), bool(flags & os.O_DIRECTORY)
        else:
            tells_only_kind = syscall.name in TELL_ONLY_THE_KIND
        is_explained = tells_only_kind or folder == EXPLAINED_FD or thread.mode == markers.EXPLAINED
        path = _tidy(path)
        self._use(run, thread, path, use, is_explained=is_explained)
        # The loader and glibc open their own files with O_CLOEXEC; gcc and ld open theirs without.
        if run.confined_to and use == READ and not flags & os.O_CLOEXEC and thread.is_compiler:
            _confine(run, thread, path)
        if use == WRITE and syscall.name.startswith("symlink") and not path.startswith(run.own):
            run.ways_in += (f"{path}/",)

    def _use(self, run: _Run, thread: _Thread, path: str, use: str, *, is_explained: bool) -> None:
        if path[:1] != "/":  # a pipe or a socket
            return
        scope, real = _scope_of(thread), path
        may_be_own = f"{path}/".startswith(run.ways_in)
        if may_be_own:
            if thread.sums_up_git and "/.git" not in path:
                return
            if run.mirror:
                real = run.mirror.prepare(path, use)
        if scope is None:
            return
        if scope is run.scope and run.mirror:
            _attribute(run, thread, real, use, is_explained=is_explained)
        is_of_git = may_be_own and "/.git/" in real and real.startswith(run.own)
        if is_of_git and use == READ and thread.program != "git" and os.path.isfile(real):
            scope.observation.git_commands.append(("", [NOT_BY_GIT]))
        if (key := (path, use, is_explained)) in scope.seen:
            return
        scope.seen.add(key)
        seen = scope.observation
        if _is_no_input(path):
            if thread.step and _INHERITED_STREAM.match(path) and use == READ:
                seen.why_uncacheable.append(f"read {path}")
            return
        record(seen, path, use)
        if not real.startswith(run.own):
            if real != path and not _is_no_input(real):  # through a link that leads out
                record(seen, real, use)
        elif scope is not run.scope and not is_explained and _is_touch(real, use):
            seen.used_by_backend.setdefault(real, []).append(use)
        if path not in seen.read:
            return
        if use == READ and (thread.is_compiler or path.endswith(".pxd")):
            seen.releases.update(cuda_releases([path]))
        if use == RUN and os.stat(path).st_mode & stat.S_ISUID:
            self._give_up(thread, f"ran {path}, which is setuid")

    def on_exec(self, tid: int) -> None:
        thread = self._threads.get(tid, _OF_NO_RUN)
        if thread.run is None or thread.run.is_over:
            return
        program = os.readlink(f"/proc/{tid}/exe")  # for a script, its interpreter
        name, sums_up_git, scope = os.path.basename(program), False, _scope_of(thread)
        process = _process_of(thread.run, thread)
        if scope is thread.run.scope and thread.run.mirror and process.pid != tid:
            thread.run.running.add(process := Process(tid, process))
        self._use(thread.run, thread._replace(process=process), program, READ, is_explained=False)
        is_compiler = bool(_COMPILER.fullmatch(name))
        if thread.run.confined_to and is_compiler:
            _confine(thread.run, thread, program)
        if name == "git":
            argv = argv_of(tid)[1:]
            sums_up_git = git_subcommand(argv) in _GIT_SUMMARIES
            if scope and thread.program != "git":
                scope.observation.git_commands.append((_cwd_of(tid), argv))
        takes_flags = native_code.is_any_compiler(name)
        if scope and takes_flags and native_code.compiles_unmarked(argv_of(tid), _cwd_of(tid)):
            scope.observation.native.append(name)
        if scope and name not in scope.observation.programs:
            scope.observation.programs.append(name)
        self._threads[tid] = thread._replace(
            process=process, program=name, is_compiler=is_compiler, sums_up_git=sums_up_git
        )

    def _on_marker(self, tid: int, thread: _Thread, kind: str, detail: str = "") -> None:
        if kind == markers.RUN:
            self._threads[tid] = _Thread(self._begin_run(tid, Settings.parse(detail)), markers.RUN)
        elif kind == markers.RUNS_A_STEP and thread.process:
            thread.process.runs_a_step()
        elif kind == markers.STEP:
            self._threads[tid] = thread._replace(mode=kind, step=_Scope(), outer=thread)
        elif kind == markers.EXPLAINED and thread.mode != markers.RUN:
            self._threads[tid] = thread._replace(outer=thread)
        elif kind in (markers.EXPLAINED, markers.IGNORED, markers.UNSEEN):
            self._threads[tid] = thread._replace(mode=kind, outer=thread)
        elif kind == markers.END and thread.outer:
            self._threads[tid] = thread.outer
            if thread.step and thread.step is not thread.outer.step:
                thread.step.is_over = True
                with open(detail, "w", encoding="utf-8") as stream:
                    stream.write(json.dumps(thread.step.observation))

    def _begin_run(self, tid: int, settings: Settings) -> _Run:
        # The runs of one patch work on one copy at the same time.
        mirror = next((run.mirror for run in self._runs.values()), None)
        if mirror is None and settings.mirror:
            mirror = Mirror.load(settings.mirror)
        self._runs[tid] = _Run(tid, settings, mirror)
        return self._runs[tid]

    def on_exit(self, tid: int, status: int) -> None:
        """Its parent is told of its end only after this."""
        thread = self._threads.get(tid, _OF_NO_RUN)
        run, process = thread.run, thread.process
        was_killed = status == signal.SIGKILL
        if run and not run.is_over and was_killed and _NEEDS_MEMORY.fullmatch(thread.program):
            journal.append(run.journal, journal.KILLED, thread.program)
        if run and process and process.pid == tid and process in run.running:
            run.running.remove(process)
            process.end(status, run.journal, run.scope.observation)
        if run := self._runs.pop(tid, None):
            run.is_over = True
            while run.running:
                run.running.pop().end(None, run.journal, run.scope.observation)
            run.root.end(None, run.journal, run.scope.observation)
            for link, state in run.mirror.links.items() if run.mirror else ():
                if not link.startswith(run.own):  # on the way out, and may yet lead elsewhere
                    run.scope.observation.looked.setdefault(link, state)
            journal.append(run.journal, journal.OBSERVED, run.scope.observation)
            if run.mirror and not self._runs:
                journal.append(run.journal, journal.MIRRORED, run.mirror.finish())
        self._threads.pop(tid, None)

    def _give_up(self, thread: _Thread, reason: str) -> None:
        """Being observed may have changed what the build did, so wheelweld runs it again."""
        if thread.run and not thread.run.is_over and reason not in thread.run.given_up:
            thread.run.given_up.add(reason)
            journal.append(thread.run.journal, journal.UNOBSERVABLE, reason)


def _scope_of(thread: _Thread) -> _Scope | None:
    if thread.run is None or thread.run.is_over or thread.mode == markers.IGNORED:
        return None
    return thread.step if thread.step and not thread.step.is_over else thread.run.scope


def _on_socket(thread: _Thread, address: bytes, *, connects: bool) -> None:
    scope = _scope_of(thread)
    if scope is None:
        return
    if not connects:
        scope.sockets.bind(address)
    elif server := scope.sockets.server_at(address):
        scope.observation.why_uncacheable.append(server.why_uncacheable)
        # Such a server, as sccache's, may read any file of the copy, and nothing would bring it.
        if server.is_on_this_machine and thread.run and thread.run.mirror:
            thread.run.mirror.fill_checkout()


def _confine(run: _Run, thread: _Thread, path: str) -> None:
    """Log a compiler, or an input of one, that is this machine's. Such a step is never cached."""
    scope = _scope_of(thread)
    if scope is None or path in run.confined or path not in scope.observation.read:
        return
    if found := outside([path], run.confined_to):
        scope.observation.why_uncacheable.append(f"used {found[0]} of this machine")
        journal.append(run.journal, journal.OF_THIS_MACHINE, found[0])
    else:
        run.confined.add(path)


def _process_of(run: _Run, thread: _Thread) -> Process:
    """A fork that has outlived its process is the backend's."""
    return thread.process if thread.process and not thread.process.is_over else run.root


def _attribute(run: _Run, thread: _Thread, path: str, use: str, *, is_explained: bool) -> None:
    """Tell the process of a use that is in no step."""
    is_work = path.startswith(run.work)
    if not (is_work or use in _CHANGES) or _is_no_input(path):
        return
    process = _process_of(run, thread)
    process.note(path, use)
    if is_work and not is_explained and _is_touch(path, use):
        process.note_unexplained(path, use, thread.program)


@_cached
def _is_no_input(path: str) -> bool:
    if "/__pycache__" in path or "/objects" in path:  # the search is slow
        return bool(_SPECIAL_FILE.match(path) or _DERIVED_FILE.search(path))
    return bool(_SPECIAL_FILE.match(path))


def _is_touch(path: str, use: str) -> bool:
    if use in (LIST, REMOVE, MKDIR, SET_STATUS):
        return False
    if use == MOVE:
        return True
    return not os.path.isdir(path) if use in (WRITE, CHANGE) else os.path.isfile(path)


@_cached
def _use_of_open(flags: int) -> str:
    if flags & (os.O_PATH | os.O_DIRECTORY):
        return LOOK
    if flags & (os.O_TRUNC | os.O_EXCL):
        return WRITE
    return CHANGE if flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT) else READ


@_cached
def _tidy(path: str) -> str:
    """Unlike `normpath`, it leaves `..` alone, which after a link is not the folder before."""
    if "//" in path or "/./" in path or path.endswith(("/", "/.")):
        start = "/" if path.startswith("/") else ""
        return start + "/".join(part for part in path.split("/") if part not in ("", "."))
    return path


def _cwd_of(tid: int) -> str:
    return os.readlink(f"/proc/{tid}/cwd")


def _was_killed(tid: int) -> bool:
    try:
        with open(f"/proc/{tid}/stat", "rb") as stream:
            return not stream.read().rpartition(b") ")[2].startswith(b"t")  # stopped for its tracer
    except OSError:
        return True
