"""The system calls that name a file or a server, and the seccomp filter that stops at them."""

from __future__ import annotations

import errno
import struct
from typing import NamedTuple

# What a call does with a path.
OPEN, LOOK, LIST, RUN = "open", "look", "list", "run"
READ, WRITE, CHANGE, REMOVE, MOVE = "read", "write", "change", "remove", "move"
MKDIR, SET_STATUS = "mkdir", "set status"
COMPARE_DATE = "compare date"  # a look of make's, which has no use for the size
# And the calls that take none.
CONNECT, BIND, ESCAPE = "connect", "bind", "escape"

# The kernel ignores the folder's descriptor beside an absolute path. A call with this one is the
# hooks' own, and does not stop.
UNOBSERVED_FD = 0x57454C44
# With this one, the hooks say that a `stat` is not after the file's size or date.
EXPLAINED_FD = UNOBSERVED_FD + 1
AT_FDCWD = 2**32 - 100  # as the low half of a register has it


class PathArgument(NamedTuple):
    use: str
    folder: int | None  # the index of the argument with the descriptor that the path starts from
    path: int | None  # and that of the path. None for the descriptor's own


class Syscall(NamedTuple):
    name: str
    x86_64: int
    aarch64: int | None
    paths: tuple[PathArgument, ...] = ()
    flags: int | None = None  # the index of that argument, where it matters
    other: str = ""


def _plain(*uses: str) -> tuple[PathArgument, ...]:
    return tuple(PathArgument(use, None, index) for index, use in enumerate(uses))


def _at(*uses: str) -> tuple[PathArgument, ...]:
    return tuple(PathArgument(use, 2 * index, 2 * index + 1) for index, use in enumerate(uses))


SYSCALLS = (
    Syscall("newfstatat", 262, 79, _at(LOOK), flags=3),
    Syscall("openat", 257, 56, _at(OPEN), flags=2),
    Syscall("statx", 332, 291, _at(LOOK), flags=2),
    Syscall("readlinkat", 267, 78, _at(LOOK)),
    Syscall("faccessat", 269, 48, _at(LOOK)),
    Syscall("faccessat2", 439, 439, _at(LOOK)),
    Syscall("openat2", 437, 437, _at(OPEN), flags=2),
    Syscall("open", 2, None, _plain(OPEN), flags=1),
    Syscall("stat", 4, None, _plain(LOOK)),
    Syscall("lstat", 6, None, _plain(LOOK)),
    Syscall("access", 21, None, _plain(LOOK)),
    Syscall("readlink", 89, None, _plain(LOOK)),
    Syscall("chdir", 80, 49, _plain(LOOK)),
    Syscall("statfs", 137, 43, _plain(LOOK)),
    Syscall("getdents", 78, None, (PathArgument(LIST, 0, None),)),
    Syscall("getdents64", 217, 61, (PathArgument(LIST, 0, None),)),
    Syscall("execve", 59, 221, _plain(RUN)),
    Syscall("execveat", 322, 281, _at(RUN)),
    Syscall("creat", 85, None, _plain(WRITE)),
    Syscall("mkdir", 83, None, _plain(MKDIR)),
    Syscall("mkdirat", 258, 34, _at(MKDIR)),
    Syscall("mknod", 133, None, _plain(WRITE)),
    Syscall("mknodat", 259, 33, _at(WRITE)),
    Syscall("symlink", 88, None, (PathArgument(WRITE, None, 1),)),
    Syscall("symlinkat", 266, 36, (PathArgument(WRITE, 1, 2),)),
    Syscall("link", 86, None, _plain(READ, WRITE)),
    Syscall("linkat", 265, 37, _at(READ, WRITE)),
    Syscall("rename", 82, None, _plain(MOVE, WRITE)),
    Syscall("renameat", 264, 38, _at(MOVE, WRITE)),
    Syscall("renameat2", 316, 276, _at(MOVE, WRITE)),
    Syscall("unlink", 87, None, _plain(REMOVE)),
    Syscall("rmdir", 84, None, _plain(REMOVE)),
    Syscall("unlinkat", 263, 35, _at(REMOVE)),
    Syscall("truncate", 76, 45, _plain(CHANGE)),
    Syscall("chmod", 90, None, _plain(SET_STATUS)),
    Syscall("fchmodat", 268, 53, _at(SET_STATUS)),
    Syscall("fchmodat2", 452, 452, _at(SET_STATUS)),
    Syscall("utime", 132, None, _plain(SET_STATUS)),
    Syscall("utimes", 235, None, _plain(SET_STATUS)),
    Syscall("utimensat", 280, 88, _at(SET_STATUS)),
    Syscall("connect", 42, 203, other=CONNECT),
    Syscall("bind", 49, 200, other=BIND),
    # A process has one tracer, and in another root a path means another file.
    Syscall("ptrace", 101, 117, other=ESCAPE),
    Syscall("chroot", 161, 51, other=ESCAPE),
    Syscall("pivot_root", 155, 41, other=ESCAPE),
    Syscall("mount", 165, 40, other=ESCAPE),
)
# Unlike `stat`, these looks cannot carry a file's size or date into the wheel.
TELL_ONLY_THE_KIND = {"access", "faccessat", "faccessat2", "readlink", "readlinkat", "chdir"}


class Machine(NamedTuple):
    name: str
    audit_arch: int
    seccomp: int  # the number of that call

    def syscalls(self) -> dict[int, Syscall]:
        numbered = ((getattr(call, self.name), call) for call in SYSCALLS)
        return {number: call for number, call in numbered if number is not None}


MACHINES = {
    "x86_64": Machine("x86_64", 0xC000003E, 317),
    "aarch64": Machine("aarch64", 0xC00000B7, 277),
}

_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_NUMBER, _ARCH, _ARGUMENTS = 0, 4, 16  # offsets in struct seccomp_data
_ALLOW, _TRACE, _FAIL = 0x7FFF0000, 0x7FF00000, 0x00050000
_AT_EMPTY_PATH = 0x1000
_IO_URING_SETUP, _PIDFD_OPEN = 425, 434


def seccomp_filter(machine: Machine) -> bytes:
    """A BPF program."""

    def instruction(code: int, value: int, if_true: int = 0, if_false: int = 0) -> bytes:
        return struct.pack("HBBI", code, if_true, if_false, value)

    def result_if(test: int, value: int, result: int) -> list[bytes]:
        return [instruction(test, value, 0, 1), instruction(_RETURN, result)]

    program = [
        instruction(_LOAD, _ARCH),
        instruction(_IF_EQUAL, machine.audit_arch, 1, 0),
        instruction(_RETURN, _TRACE),
        instruction(_LOAD, _NUMBER),
        # It would open files with no call. Docker refuses it too, and programs then do without.
        *result_if(_IF_EQUAL, _IO_URING_SETUP, _FAIL | errno.ENOSYS),
        # It tells of a traced child's end before that can be waited for, which crashes tokio.
        *result_if(_IF_EQUAL, _PIDFD_OPEN, _FAIL | errno.ENOSYS),
    ]
    for number, call in machine.syscalls().items():
        block = []
        if call.paths and call.paths[0].folder == 0:
            block += [instruction(_LOAD, _ARGUMENTS), *result_if(_IF_EQUAL, UNOBSERVED_FD, _ALLOW)]
        if call.flags is not None and call.paths[0].use == LOOK:  # how glibc makes `fstat`
            block += [instruction(_LOAD, _ARGUMENTS + 8 * call.flags)]
            block += result_if(_IF_ANY_BIT, _AT_EMPTY_PATH, _ALLOW)
        block.append(instruction(_RETURN, _TRACE))
        program += [instruction(_IF_EQUAL, number, 0, len(block)), *block]
    return b"".join([*program, instruction(_RETURN, _ALLOW)])
