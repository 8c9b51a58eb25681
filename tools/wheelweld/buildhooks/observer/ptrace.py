"""Following a tree of processes with ptrace.

Not seccomp's user notification, under which a signal makes `stat` and `open` fail, and not a
preloaded library, which misses statically linked programs.
"""

from __future__ import annotations

import ctypes
import os
import signal
import struct
import sys
from typing import Protocol

from ..syscalls import Machine, seccomp_filter

_CONTINUE, _SEIZE, _LISTEN = 7, 0x4206, 0x4208
_GET_EVENT_MESSAGE, _GET_SYSCALL_INFO = 0x4201, 0x420E
_FORK, _VFORK, _CLONE, _EXEC, _EXIT, _SECCOMP, _STOP = 1, 2, 3, 4, 6, 7, 128
# Without a tracer the filter would fail each call, so the build must not outlive it.
_KILL_WITH_TRACER = 1 << 20
_OPTIONS = sum(1 << e for e in (_FORK, _VFORK, _CLONE, _EXEC, _EXIT, _SECCOMP)) | _KILL_WITH_TRACER
_WAIT_FOR_ALL = 0x40000000
_SET_PTRACER, _SET_NO_NEW_PRIVS = 0x59616D61, 38
_SET_MODE_FILTER, _LEAVE_SPECULATION_ON = 1, 4
_SYSCALL_INFO = struct.Struct("4xI16xQ6Q8x")
_CHUNK = 256
_ENCODING = sys.getfilesystemencoding()

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = _libc.syscall.argtypes = [ctypes.c_long] * 4
_libc.prctl.argtypes = [ctypes.c_ulong] * 5
# For the two calls at each stop. With no `argtypes` and no errno, it takes a third of the time.
_bare_ptrace = ctypes.PyDLL(None).ptrace


class Listener(Protocol):
    """The thread `tid` is stopped until the method returns."""

    def on_call(self, tid: int, arch: int, number: int, arguments: tuple[int, ...]) -> None: ...

    def on_fork(self, tid: int, child: int) -> None: ...

    def on_exec(self, tid: int) -> None: ...

    def on_exit(self, tid: int, status: int) -> None:
        """`status` is as `wait` has it."""

    def on_error(self, tid: int, error: Exception) -> None:
        """One of the others has raised it."""


def allow_tracer(pid: int) -> None:
    """Yama lets only an ancestor attach, unless it is told. Without Yama this fails, to no harm."""
    _libc.prctl(_SET_PTRACER, pid, 0, 0, 0)


def seize(pid: int) -> None:
    _check(_libc.ptrace(_SEIZE, pid, 0, _OPTIONS))


def install_filter(machine: Machine) -> None:
    """From now on, this process and its descendants stop for their tracer at each path."""
    code = seccomp_filter(machine)
    instructions = ctypes.create_string_buffer(code)
    header = struct.pack("HP", len(code) // 8, ctypes.addressof(instructions))
    program = ctypes.create_string_buffer(header)
    _check(_libc.prctl(_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
    mode, flags = _SET_MODE_FILTER, _LEAVE_SPECULATION_ON
    _check(_libc.syscall(machine.seccomp, mode, flags, ctypes.addressof(program)))


def _event_message(tid: int) -> int | None:
    """None if the thread has been killed."""
    message = ctypes.c_ulong()
    failed = _libc.ptrace(_GET_EVENT_MESSAGE, tid, 0, ctypes.addressof(message))
    return None if failed else message.value


def _check(result: int) -> None:
    if result == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


class Tracer:
    def __init__(self, root: int) -> None:
        self._known = {root}
        self._waiting: set[int] = set()  # new ones that stopped before their parent reported them
        self._memory: dict[int, int] = {}  # the descriptor of each /proc/TID/mem

    def follow(self, listener: Listener) -> None:
        """Until no process is left."""
        buffer = ctypes.create_string_buffer(_SYSCALL_INFO.size)
        size = ctypes.c_void_p(_SYSCALL_INFO.size)
        while True:
            try:
                tid, status = os.waitpid(-1, _WAIT_FOR_ALL)
            except ChildProcessError:
                return
            try:
                if status >> 16 != _SECCOMP:
                    self._on_other_event(listener, tid, status)  # which lets it go on
                    continue
                if _bare_ptrace(_GET_SYSCALL_INFO, tid, size, buffer) > 0:
                    fields = _SYSCALL_INFO.unpack_from(buffer)
                    listener.on_call(tid, fields[0], fields[1], fields[2:])
                elif _event_message(tid) is not None:  # it was not killed: Linux is before 5.3
                    listener.on_call(tid, 0, 0, ())
            except Exception as error:
                listener.on_error(tid, error)
            _bare_ptrace(_CONTINUE, tid, None, None)

    def _on_other_event(self, listener: Listener, tid: int, status: int) -> None:
        event, pending_signal = status >> 16, 0
        if not os.WIFSTOPPED(status):
            self._known.discard(tid)
            self._forget_memory(tid)
            return
        if event in (_FORK, _VFORK, _CLONE):
            if (child := _event_message(tid)) is not None:
                listener.on_fork(tid, child)
                self._adopt(child)
        elif event == _EXEC:
            self._forget_memory(tid)
            listener.on_exec(tid)
        elif event == _EXIT:
            exit_status = _event_message(tid)
            listener.on_exit(tid, -1 if exit_status is None else exit_status)
        elif event != _STOP:
            pending_signal = os.WSTOPSIG(status)
        elif os.WSTOPSIG(status) != signal.SIGTRAP:  # as by Ctrl-Z
            _libc.ptrace(_LISTEN, tid, 0, 0)
            return
        elif tid not in self._known:
            self._waiting.add(tid)
            return
        _libc.ptrace(_CONTINUE, tid, 0, pending_signal)

    def read(self, tid: int, address: int, size: int) -> bytes:
        """Fewer bytes where the memory ends. The call that was given such an address fails too."""
        if tid not in self._memory:
            self._memory[tid] = os.open(f"/proc/{tid}/mem", os.O_RDONLY)
        try:
            return os.pread(self._memory[tid], size, address)
        except (OSError, OverflowError):
            return b""

    def read_string(self, tid: int, address: int) -> str:
        text = self.read(tid, address, _CHUNK)
        while (end := text.find(0)) < 0 and (more := self.read(tid, address + len(text), _CHUNK)):
            text += more
        return (text if end < 0 else text[:end]).decode(_ENCODING, "surrogateescape")

    def _adopt(self, child: int) -> None:
        self._known.add(child)
        if child in self._waiting:
            self._waiting.remove(child)
            _libc.ptrace(_CONTINUE, child, 0, 0)

    def _forget_memory(self, tid: int) -> None:
        if tid in self._memory:
            os.close(self._memory.pop(tid))
