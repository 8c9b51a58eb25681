"""One function for each parser. Given any bytes it must return soon, and raise nothing.

fuzz/run.py feeds them, and the tests replay the inputs that once broke one.
"""

import signal
import struct
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from merge_wheels import MergeError, files_under, read_stamp
from merge_wheels._read.binaries import parse_binary
from merge_wheels._runtime.selector import _libraries
from wheelweld.building.binaries import read_binaries
from wheelweld.checking.binaries import ELF_MAGIC, PE_MAGIC, Binary, BinaryError, read_binary
from wheelweld.checking.cython.compiled import read_compiled
from wheelweld.checking.cython.image import Image
from wheelweld.checking.cython.string_table import find_string_table, symbol_lists
from wheelweld.checking.flow import check
from wheelweld.cuda.fatbins import read_fatbins
from wheelweld.errors import WheelweldError

WHEEL_NAME = "demo-1.0-cp311-cp311-manylinux_2_28_x86_64.whl"
# Before a string table: the size that it unpacks to, and the lengths of three lists' signatures.
TABLE_HEADER = struct.Struct("<I3i")
MOST_SECONDS = 5
MOST_BYTES = 2**30


class TooSlowError(BaseException):
    """No `except Exception` of a parser may catch it."""


@contextmanager
def time_limit():
    """In CPU seconds, so that a busy machine does not count."""

    def interrupt(*_):
        raise TooSlowError

    before = signal.signal(signal.SIGPROF, interrupt)
    signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)


def fuzz_zip(data):
    with _as_file(data, WHEEL_NAME) as wheel:
        with suppress(MergeError):
            read_stamp(wheel)
            files_under(wheel, 13)
        with suppress(WheelweldError):
            read_binaries(wheel)
        with suppress(WheelweldError):
            check([wheel])


def fuzz_elf(data):
    _read_with_both(ELF_MAGIC + data[len(ELF_MAGIC) :])
    with _as_file(data, "library") as path:
        _libraries._needed_by(path)  # the selector's


def fuzz_pe(data):
    _read_with_both(PE_MAGIC + data[len(PE_MAGIC) :])


def fuzz_fatbin(data):
    for fatbin in read_fatbins(data):
        assert fatbin.images or fatbin.unread
        assert all(str(image.architecture) for image in fatbin.images)


def fuzz_cython(data):
    """A whole module, or else a string table alone, which is many times as fast to try."""
    if data.startswith((ELF_MAGIC, PE_MAGIC)):
        machine = "EM_AARCH64" if data[18:19] == b"\xb7" else "EM_X86_64"
        if data.startswith(PE_MAGIC):
            machine = "IMAGE_FILE_MACHINE_AMD64"
        with suppress(BinaryError):
            read_compiled(data, Binary(False, machine, (), (), frozenset({"PyInit_m"})), "base.m")
    elif len(data) > TABLE_HEADER.size:
        size, *lengths = TABLE_HEADER.unpack_from(data)
        image = Image(0, bytearray(data[TABLE_HEADER.size :]), {}, {}, len(data))
        table = find_string_table(image, [0], [size])
        wanted = {8 * index: length for index, length in enumerate(lengths) if length}
        for found in symbol_lists(table, wanted, is_sorted=size % 2 == 0).values():
            found.by_name(())


TARGETS = {
    "zip": fuzz_zip,
    "elf": fuzz_elf,
    "pe": fuzz_pe,
    "fatbin": fuzz_fatbin,
    "cython": fuzz_cython,
}


def _read_with_both(data):
    """The merger and the checker each have a reader of their own."""
    parse_binary(lambda offset, size: data[offset : offset + size])
    with _as_file(data, "binary") as path, suppress(BinaryError):
        read_binary(path)


@contextmanager
def _as_file(data, name):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_bytes(data)
        yield Path(folder, name)
