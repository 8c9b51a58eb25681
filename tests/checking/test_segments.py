"""What the loader refuses in a library's program headers, and libraries that are there twice."""

import ctypes
import struct
from contextlib import nullcontext

import pytest

from support.audits import LINUX, SO, elf, findings, make_wheel
from support.tiny_c import compile_library, needs_compiler, program
from wheelweld.checking.flow import check

pytestmark = needs_compiler

LIB = "demo/libk.so"
PT_LOAD, PT_GNU_STACK = 1, 0x6474E551
ARM = "py3-none-manylinux_2_28_aarch64"


def library(*flags):
    return compile_library("int n = 1; int k_value(void) { return n; }", "-nostdlib", *flags)


def edited(content, kind, offset, layout, change):
    """With a field of its last program header of that kind changed."""
    data = bytearray(content)
    start, count = struct.unpack_from("<32xQ16xH", data)
    rows = range(start, start + 56 * count, 56)
    at = offset + max(row for row in rows if struct.unpack_from("<I", data, row)[0] == kind)
    struct.pack_into(layout, data, at, change(struct.unpack_from(layout, data, at)[0]))
    return bytes(data)


def for_arm(content):
    return content[:18] + struct.pack("<H", 183) + content[20:]


def codes(folder, files, tag=LINUX):
    return [code for code, _ in findings(make_wheel(folder, files, tag=tag))]


def test_an_executable_stack(tmp_path):
    asking = {LIB: library("-Wl,-z,execstack")}
    assert findings(make_wheel(tmp_path, asking)) == [("executable-stack", LIB)]
    assert codes(tmp_path, asking, "py3-none-musllinux_1_2_x86_64") == []
    assert codes(tmp_path, {LIB: library("-Wl,-z,noexecstack")}) == []


def test_no_word_on_the_stack_means_an_executable_one_on_x86_only(tmp_path):
    silent = edited(library("-Wl,-z,max-page-size=65536"), PT_GNU_STACK, 0, "<I", lambda _: 0)
    assert codes(tmp_path, {LIB: silent}) == ["executable-stack"]
    assert codes(tmp_path, {LIB: for_arm(silent)}, ARM) == []


def test_a_program_may_have_an_executable_stack_and_so_may_its_libraries(tmp_path):
    tool = edited(program("k", "$ORIGIN"), PT_GNU_STACK, 4, "<I", lambda _: 7)
    files, tag = {"demo/tool": tool, LIB: library("-Wl,-z,execstack")}, "cp311-cp311-linux_x86_64"
    assert codes(tmp_path, files, tag) == []
    files[f"demo/_ext{SO}"] = elf("libk.so", runpath="$ORIGIN")
    assert findings(make_wheel(tmp_path, files, tag=tag)) == [("executable-stack", LIB)]


@pytest.mark.parametrize("shift", [0, -8])
def test_a_misaligned_segment_is_what_the_real_loader_refuses(tmp_path, shift):
    content = edited(library(), PT_LOAD, 8, "<Q", lambda offset: offset + shift)
    assert codes(tmp_path, {LIB: content}) == (["misaligned-segment"] if shift else [])
    # Both cases may get one folder, and the loader would know the path from the first.
    (file := tmp_path / f"libk{shift}.so").write_bytes(content)
    with pytest.raises(OSError, match="aligned") if shift else nullcontext():
        ctypes.CDLL(file)


def test_an_old_glibc_holds_a_segment_to_its_own_alignment(tmp_path):
    moved = edited(library(), PT_LOAD, 16, "<Q", lambda address: address + 4096)
    files = {LIB: edited(moved, PT_LOAD, 48, "<Q", lambda _: 2**21)}
    assert codes(tmp_path, files, "py3-none-manylinux2014_x86_64") == ["misaligned-segment"]
    assert codes(tmp_path, files, "py3-none-manylinux_2_35_x86_64") == []


@pytest.mark.parametrize(("page", "found"), [(4096, 1), (16384, 1), (65536, 0)])
def test_aarch64_may_have_pages_of_64_kib(tmp_path, page, found):
    content = library(f"-Wl,-z,max-page-size={page}")
    assert codes(tmp_path, {LIB: for_arm(content)}, ARM) == ["small-pages"] * found
    assert codes(tmp_path, {LIB: content}) == []


@pytest.mark.parametrize("folder", ["demo", "@DATA@/data/lib"])
def test_a_chain_of_links_that_became_copies(tmp_path, folder):
    names, content = ["libk.so", "libk.so.1", "libk.so.1.2"], library("-Wl,-soname,libk.so.1")
    files = {f"{folder}/{name}": content for name in names} | {"demo/libother.so": library()}
    (report,) = check([make_wheel(tmp_path, files)])
    (finding,) = report.findings
    assert finding.code == "library-copies"
    assert [file.rpartition("/")[2] for file in finding.files] == names
    assert "the one that is loaded, libk.so.1;" in finding.fix


def test_one_copy_for_each_major_is_no_finding(tmp_path):
    files = {f"demo/cu{major}/libk.so": library() for major in (12, 13)}
    assert codes(tmp_path, files) == []
