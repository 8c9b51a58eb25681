"""Each way in which a cached build could go stale, and the value that the wheel must then give."""

import os
import sys

import pytest

from support.projects import c_module, edit, snapshot, static_library, write

# Other tests build in the same cache for other Pythons.
SLOT = f"v2/builds/demo-cu13-cp3{sys.version_info.minor}"


def test_no_change_runs_no_backend(wheelweld, c_project):
    before = snapshot(c_project)
    first = wheelweld.build(c_project)
    assert snapshot(c_project) == before
    log = wheelweld.cache / SLOT / "build.log"
    written = log.stat().st_mtime_ns
    os.utime(c_project / "demo.c")
    again = wheelweld.build(c_project, env={"SHLVL": "7", "SSH_TTY": "/dev/pts/9"})
    assert again.reason is None
    assert log.stat().st_mtime_ns == written
    assert again.wheel.read_bytes() == first.wheel.read_bytes()
    assert "SSH2_ROOT" in wheelweld.build(c_project, env={"SSH2_ROOT": "/opt"}).reason


def test_an_edit_that_keeps_size_and_date(wheelweld, c_project):
    source = write(c_project, {"demo.c": c_module("1")}) / "demo.c"
    wheelweld.build(c_project)
    dates = source.stat()
    write(c_project, {"demo.c": c_module("2")})
    os.utime(source, ns=(dates.st_atime_ns, dates.st_mtime_ns))
    built = wheelweld.build(c_project)
    assert (built.reason, built.compiled, built.evaluate("demo.value")) == ("demo.c changed", 1, 2)


@pytest.mark.parametrize(
    "compiler", ["cc -B /usr/bin", "cc -save-temps=obj"], ids=["conda", "opaque"]
)
@pytest.mark.tier("slow")
@pytest.mark.oldest
def test_headers_outside_the_package(wheelweld, c_project, tmp_path, compiler):
    early, late = tmp_path / "early", write(tmp_path / "late", {"sub/n.h": "#define N 1"})
    (early / "sub").mkdir(parents=True)
    write(c_project, {"demo.c": c_module("N", "#include <sub/n.h>")})
    env = {"CPATH": f"{early}:{late}", "CC": compiler}
    assert wheelweld.build(c_project, env=env).evaluate("demo.value") == 1

    write(late, {"sub/n.h": "#define N 2"})
    built = wheelweld.build(c_project, env=env)
    assert (built.reason, built.evaluate("demo.value")) == (f"{late}/sub/n.h changed", 2)

    write(early, {"sub/n.h": "#define N 3"})  # it shadows a header that has not changed
    assert wheelweld.build(c_project, env=env).evaluate("demo.value") == 3


@pytest.mark.tier("slow")
@pytest.mark.oldest
def test_a_static_library_outside_the_package(wheelweld, c_project, tmp_path):
    edit(c_project / "setup.py", '.c"]', '.c"], libraries=["n"]')
    write(c_project, {"demo.c": c_module("n()", "int n(void);")})
    for value in (1, 2):
        static_library(tmp_path, value)
        built = wheelweld.build(c_project, env={"LIBRARY_PATH": str(tmp_path)})
        assert built.evaluate("demo.value") == value
    assert built.compiled == 0


def test_a_variable_that_setup_py_reads(wheelweld, sample):
    c_project = sample("c-module", "overlays/number-from-variable")
    write(c_project, {"demo.c": c_module("NUMBER")})
    wheelweld.build(c_project, env={"N": "1", "TOKEN": "hunter2"})
    built = wheelweld.build(c_project, env={"N": "2", "TOKEN": "hunter2"})
    assert (built.reason, built.evaluate("demo.value")) == ("$N changed", 2)
    records = list(wheelweld.cache.glob("v2/builds/*/build-record.json"))
    assert records
    assert not any("hunter2" in record.read_text() for record in records)


@pytest.mark.tier("slow")
@pytest.mark.oldest
def test_what_cython_itself_does_not_track(wheelweld, sample):
    project = sample("cython-pxd")
    wheelweld.build(project)

    write(project, {"demo/shared.pxd": "cdef inline int number(): return 2"})
    built = wheelweld.build(project)
    assert (built.cythonized, built.compiled) == (1, 1)
    assert built.evaluate("demo.user.value", "demo.user") == 2

    write(project, {"demo/other.pxd": "cdef int value"})  # a new .pxd for an unchanged .pyx
    (project / "demo/user.pyx").unlink()
    built = wheelweld.build(project)
    assert built.evaluate("hasattr(demo.other, 'value')", "demo.other") is False
    assert not any("user" in name for name in built.members())


@pytest.mark.tier("slow")
def test_a_damaged_cache_is_not_believed(wheelweld, c_project):
    good = wheelweld.build(c_project)
    slot = wheelweld.cache / SLOT
    for file in (*slot.glob("scratch/output/*"), *slot.glob("steps/*/*/*")):
        if file.name != "manifest":
            file.write_bytes(file.read_bytes()[:100])
    built = wheelweld.build(c_project)
    assert (built.reason, built.compiled) == ("the cached wheel is damaged", 1)
    assert built.wheel.read_bytes() == good.wheel.read_bytes()


@pytest.mark.tier("slow")
def test_build_requirements_come_and_go(wheelweld, sample):
    c_project = sample("c-module", "overlays/number-from-requirement")
    write(c_project, {"demo.c": c_module("NUMBER")})
    assert wheelweld.build(c_project).evaluate("demo.value") == 1
    edit(c_project / "pyproject.toml", ', "iniconfig"', "")
    assert wheelweld.build(c_project).evaluate("demo.value") == 0


@pytest.mark.tier("slow")
def test_an_edit_builds_offline(wheelweld, c_project, tmp_path):
    wheelweld.build(c_project)
    write(c_project, {"demo.c": c_module("5")})
    offline = {"UV_OFFLINE": "1", "UV_CACHE_DIR": str(tmp_path / "empty")}
    assert wheelweld.build(c_project, env=offline).evaluate("demo.value") == 5
