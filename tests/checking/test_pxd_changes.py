"""Finer points of comparing .pxd files. test_cython_abi.py runs a module for each kind of break."""

import subprocess
import sys

import pytest

from support.cache import environment
from support.wheels import make_wheel
from wheelweld.checking.cython import declarations
from wheelweld.checking.flow import check
from wheelweld.cli import main


def said(tmp_path, old, new):
    wheels = [
        make_wheel(tmp_path, {f"demo/{name}": text for name, text in files.items()}, version=number)
        for number, files in (("1", old), ("2", new))
    ]
    (report,) = check(wheels[1:], since=wheels[:1])
    found = (f for f in report.findings if f.code in ("abi-break", "unread-abi"))
    return "\n".join(finding.message for finding in found)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("cdef struct S:\n int a, b", "cdef struct S:\n int a  # why\n\n const int b", ""),
        ("cdef struct S:\n int a", "cdef struct S:\n int a, b", "gains the field b"),
        ("cdef struct S:\n int a, b", "cdef struct S:\n int a", "loses the field b"),
        ("cdef struct S:\n int a[2]", "cdef struct S:\n int a[1 + 2]", "from int[2] to int[3]"),
        ("cdef enum: N = sizeof(int)", "cdef enum: N = sizeof(long)", "changes N from sizeof(int)"),
        ("cdef struct S:\n int a", "cdef packed struct S:\n int a", "is now a packed struct"),
        ("cdef struct S:\n int (*f)(int a)", "cdef struct S:\n int (*f)(int b)", ""),
        ("cdef union U:\n int a\n float b", "cdef union U:\n float b\n int a, c", ""),
        ("cdef union U:\n int a", "cdef union U:\n int a\n double b", "gains the field b"),
        ("cdef enum E:\n A = 1 << 2\n B", "cdef enum E:\n B = 0x5\n A = B - 1", ""),
        ("cdef enum E:\n A\n B", "cdef enum E:\n A\n RENAMED", ""),
        ("cdef enum E:\n A\n B", "cdef enum E:\n A", "loses B"),
        ("cdef enum: MY_VERSION = 1", "cdef enum: MY_VERSION = 2", ""),
        ("cdef enum E:\n A\n A_VERSION", "cdef enum E:\n A\n B\n A_VERSION", "changes A_VERSION"),
        ("cdef enum:\n A\n B", "cdef enum:\n Z\n A\n B", "changes A from 0 to 1"),
        ("cdef class T:\n cdef f(self, a)", "cdef class T:\n cdef f(self, b)", ""),
        ("cdef class T:\n cdef f(self, a)", "cdef class T:\n cdef f(self, int a)", "method f"),
        ("cdef class T:\n cdef f(self)", "cdef class T:\n cpdef f(self)", "method f"),
        ("cdef class T:\n cdef a", "cdef class T:\n cdef public object a", ""),
        ("cdef void f() noexcept nogil", "cdef void f() noexcept", "no longer nogil"),
        ("cdef void f() noexcept", "cdef void f() except *", "no longer noexcept"),
        ("cdef struct S:\n int a", "cdef struct S:\n int (", "Cython cannot parse demo/m.pxd"),
        ("cdef struct S:\n int a\n", "\ufeffcdef struct S:\r\n int a\r\n", ""),
    ],
)
def test_one_file(tmp_path, old, new, message):
    found = said(tmp_path, {"m.pxd": old}, {"m.pxd": new})
    assert message in found if message else not found


@pytest.mark.parametrize("holder", ["struct", "union", "class"])
@pytest.mark.parametrize(("fields", "is_break"), [("a, b", False), ("b, a", True), ("a", True)])
def test_a_struct_that_is_renamed_counts_by_its_fields(tmp_path, holder, fields, is_break):
    def release(name, fields):
        field = f"cdef {name} part" if holder == "class" else f"{name} part"
        return {"m.pxd": f"cdef struct {name}:\n int {fields}\ncdef {holder} H:\n {field}"}

    found = said(tmp_path, release("anon1", "a, b"), release("anon2", fields))
    assert "part from anon1 to anon2" in found if is_break else not found


def test_constants_that_are_now_left_to_c_have_not_changed(tmp_path):
    function = "\ncdef int f() except? FAILED"
    old = {"m.pxd": f"cdef enum: FLAG = 4\ncdef enum: FAILED = 500{function}"}
    new = {"m.pxd": f'cdef extern from "cuda.h":\n enum:\n  OTHER, FLAG, FAILED{function}'}
    assert not said(tmp_path, old, new)
    other = {"m.pxd": old["m.pxd"].replace("? FAILED", "? FLAG")}
    assert "from `except 500` to `except 4`" in said(tmp_path, old, other)
    renumbered = {"m.pxd": old["m.pxd"].replace("500", "501")}
    assert said(tmp_path, old, renumbered).endswith("changes FAILED from 500 to 501")


def test_a_method_added_to_a_base_moves_those_of_its_subclasses(tmp_path):
    base = "cdef class Base:\n cdef f(self)\n"
    old = {"a.pxd": base, "b.pxd": "cdef class Sub(a.Base):\n cdef f(self)\n cdef g(self)"}
    found = said(tmp_path, old, old | {"a.pxd": f"{base} cdef more(self)"})
    assert found == "since 1, in demo.b, type Sub moves the method g from place 2 to 3"


def test_what_c_defines_changes_only_with_a_shipped_header(tmp_path):
    old, new = (f'cdef extern from "s.h":\n struct S:\n  int {order}' for order in ("a, b", "b, a"))
    first, second = "struct S { int a, b; };", "struct S { int b, a; };"
    assert not said(tmp_path, {"m.pxd": old}, {"m.pxd": new})
    assert not said(tmp_path, {"m.pxd": old, "s.h": first}, {"m.pxd": new, "s.h": f"{first} // a"})
    assert "struct S" in said(tmp_path, {"m.pxd": old, "s.h": first}, {"m.pxd": new, "s.h": second})


def test_includes_and_conditions_are_read_as_each_major_reads_them(tmp_path):
    def release(under_13):
        text = f"IF BUILD_MAJOR == 13:\n ctypedef {under_13} real\nELSE:\n ctypedef int real"
        files = {"m.pxd": 'include "s.pxi"', "s.pxi": text}
        return {f"cu{major}/{name}": files[name] for major in (12, 13) for name in files}

    found = said(tmp_path, release("float"), release("double"))
    assert found == "since 1, in demo.m, ctypedef real was float and is double"
    only_13 = {name: text for name, text in release("float").items() if "13" in name}
    later = only_13 | {name.replace("13", "14"): text for name, text in only_13.items()}
    assert said(tmp_path, release("float"), later) == "since 1, the build for CUDA 12 is gone"


@pytest.mark.parametrize(
    "change",
    [
        "del TreeFragment.parse_from_strings",
        "Nodes.CPtrDeclaratorNode.__name__ = 'PointerDeclaratorNode'",
        *(
            pytest.param(change, marks=pytest.mark.tier("slow"))
            for change in (
                "del Errors.local_errors",
                "del ExprNodes.compile_time_binary_operators",
                "Nodes.CStructOrUnionDefNode.__name__ = 'CStructDefNode'",
                "Nodes.CFuncDeclaratorNode.nogil = property(lambda node: None, lambda *_: None)",
            )
        ),
    ],
)
def test_a_private_name_that_cython_has_changed_never_passes(tmp_path, change):
    old, new = (
        make_wheel(tmp_path, {"demo/m.pxd": f"cdef struct S:\n {field}"}, version=version)
        for version, field in (("1", "int a"), ("2", "int *a"))
    )
    code = f"""
from Cython.Compiler import Errors, ExprNodes, Nodes, TreeFragment
from wheelweld.cli import main
{change}
raise SystemExit(main(["check", {str(new)!r}, "--since", {str(old)!r}]))
"""
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 1, done.stderr
    assert "unread-abi: demo/m.pxd: was not compared: this Cython's parser differs" in done.stdout
    assert "fix: install 'cython==" in done.stdout


@pytest.mark.tier("slow")
@pytest.mark.parametrize("cython", declarations.TESTED_CYTHONS)
def test_each_tested_cython_reads_the_sample(cython):
    code = "import runpy, sys; print(runpy.run_path(sys.argv[1])['_parser_fault']())"
    command = [environment(f"cython=={cython}.*"), "-c", code, declarations.__file__]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "None\n"


def test_hundreds_of_changes_are_cut_short_in_the_text_only(tmp_path, capsys, monkeypatch):
    def release(version, field):
        pxd = "".join(f"cdef struct S{number}:\n {field} a\n" for number in range(200))
        return str(make_wheel(tmp_path, {"demo/m.pxd": pxd}, version=version))

    monkeypatch.chdir(tmp_path)
    command = ["check", release("2", "long"), "--since", release("1", "int")]
    assert main(command) == 1
    text = capsys.readouterr().out
    assert "and more, which --json lists" in text
    assert "S199" not in text
    assert main([*command, "--json"]) == 1
    assert "S199" in capsys.readouterr().out
