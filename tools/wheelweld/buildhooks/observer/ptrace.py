"""Following a tree of processes with ptrace.

Not seccomp's user notification, under which a signal makes `stat` and `open` fail, and not a
preloaded library, which misses statically linked programs.
"""

from __future__ import annotations

import ctypes
import errno
import os
import signal
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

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

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = _libc.syscall.argtypes = [ctypes.c_long] * 4
_libc.prctl.argtypes = [ctypes.c_ulong] * 5


class Called(NamedTuple):
    tid: int
    arch: int
    number: int
    arguments: tuple[int, ...]


class Forked(NamedTuple):
    tid: int
    child: int


class Executed(NamedTuple):
    tid: int


class Exiting(NamedTuple):
    tid: int
    status: int  # as `wait` has it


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


def _check(result: int) -> None:
    if result == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


class Tracer:
    def __init__(self, root: int) -> None:
        self._known = {root}
        self._waiting: set[int] = set()  # new ones that stopped before their parent reported them
        self._memory: dict[int, int] = {}  # the descriptor of each /proc/TID/mem

    def events(self) -> Iterator[Called | Forked | Executed | Exiting]:
        """Until no process is left. The one that an event is about is stopped until the next."""
        buffer = ctypes.create_string_buffer(_SYSCALL_INFO.size)
        address, ptrace = ctypes.addressof(buffer), _libc.ptrace
        while True:
            try:
                tid, status = os.waitpid(-1, _WAIT_FOR_ALL)
            except ChildProcessError:
                return
            event, pending_signal = status >> 16, 0
            if not os.WIFSTOPPED(status):
                self._known.discard(tid)
                self._forget_memory(tid)
                continue
            if event == _SECCOMP:
                size = ptrace(_GET_SYSCALL_INFO, tid, _SYSCALL_INFO.size, address)
                arch, number, *arguments = _SYSCALL_INFO.unpack(buffer.raw)
                if size > 0:
                    yield Called(tid, arch, number, tuple(arguments))
                elif ctypes.get_errno() != errno.ESRCH:  # Linux before 5.3
                    yield Called(tid, 0, 0, ())
            elif event in (_FORK, _VFORK, _CLONE):
                if ptrace(_GET_EVENT_MESSAGE, tid, 0, address) == 0:
                    (child,) = struct.unpack_from("Q", buffer)
                    yield Forked(tid, child)
                    self._adopt(child)
            elif event == _EXEC:
                self._forget_memory(tid)
                yield Executed(tid)
            elif event == _EXIT:
                is_known = ptrace(_GET_EVENT_MESSAGE, tid, 0, address) == 0
                yield Exiting(tid, struct.unpack_from("Q", buffer)[0] if is_known else -1)
            elif event != _STOP:
                pending_signal = os.WSTOPSIG(status)
            elif os.WSTOPSIG(status) != signal.SIGTRAP:  # as by Ctrl-Z
                ptrace(_LISTEN, tid, 0, 0)
                continue
            elif tid not in self._known:
                self._waiting.add(tid)
                continue
            ptrace(_CONTINUE, tid, 0, pending_signal)

    def read(self, tid: int, address: int, size: int) -> bytes:
        """Fewer bytes where the memory ends. The call that was given such an address fails too."""
        if tid not in self._memory:
            self._memory[tid] = os.open(f"/proc/{tid}/mem", os.O_RDONLY)
        with suppress(OSError, OverflowError):
            return os.pread(self._memory[tid], size, address)
        return b""

    def read_string(self, tid: int, address: int) -> str:
        text = b""
        while chunk := self.read(tid, address + len(text), _CHUNK):
            start, end, _ = chunk.partition(b"\0")
            text += start
            if end:
                break
        return os.fsdecode(text)

    def _adopt(self, child: int) -> None:
        self._known.add(child)
        if child in self._waiting:
            self._waiting.remove(child)
            _libc.ptrace(_CONTINUE, child, 0, 0)

    def _forget_memory(self, tid: int) -> None:
        if tid in self._memory:
            os.close(self._memory.pop(tid))
