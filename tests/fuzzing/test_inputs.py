"""Each input that once broke a parser, and some that were made to. fuzz/run.py finds more."""

import struct
import sys
import tracemalloc
from pathlib import Path

import pytest

from support.audits import pe
from support.fuzz_targets import TARGETS, time_limit
from wheelweld.pe_tables import PeError, PeTables

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a timer of CPU time")

INPUTS = sorted(Path(__file__).with_name("inputs").glob("*/*"))


@pytest.mark.parametrize("file", INPUTS, ids=lambda file: f"{file.parent.name}/{file.name}")
def test_it_ends_soon_and_in_little_memory(file):
    tracemalloc.start()
    try:
        with time_limit():
            TARGETS[file.parent.name](file.read_bytes())
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 2**28


def test_dlls_that_all_share_one_long_list_are_refused():
    dll = bytearray(pe("a.dll " + "f " * 300, *["b.dll"] * 300))
    tables = PeTables(bytes(dll))
    start = tables.headers.get_offset_from_rva(
        tables.headers.OPTIONAL_HEADER.DATA_DIRECTORY[1].VirtualAddress
    )
    for row in range(1, 301):
        struct.pack_into("20s", dll, start + 20 * row, dll[start : start + 20])
    assert len(list(tables.imports())) == 301
    with pytest.raises(PeError, match="its tables overlap"):
        list(PeTables(bytes(dll)).imports())
