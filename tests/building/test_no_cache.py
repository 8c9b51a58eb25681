"""`--no-cache` builds the same wheel from nothing, with no hooks in Cython or setuptools."""

import re
from pathlib import Path

import pytest

from merge_wheels import read_manifest
from support.projects import Wheelweld, c_module, edit, write

slow = pytest.mark.tier("slow")

TELLING_OF_HOOKS = """
import sys
import Cython.Build.Dependencies, Cython.Compiler.Main, distutils.file_util
from setuptools.command.build_ext import build_ext
functions = (
    Cython.Compiler.Main.run_pipeline,
    Cython.Compiler.Main.Context.process_pxd,
    distutils.file_util.copy_file,
    build_ext.build_extensions,
)
hooked = [f.__name__ for f in functions if "buildhooks" in f.__code__.co_filename]
open("demo/hooked.py", "w").write(f"names = {hooked}")
"""


def test_it_gives_the_cached_wheel_and_leaves_no_build_in_the_cache(c_project, tmp_path):
    wheelweld = Wheelweld(tmp_path / "home")
    plain = wheelweld.build(c_project, "--no-cache")
    assert (plain.reason, plain.compiled) == ("--no-cache was given", 1)
    assert not list(wheelweld.cache.glob("v*/builds/*"))
    assert plain.wheel.read_bytes() == wheelweld.build(c_project).wheel.read_bytes()


def test_it_meets_the_guard_against_another_toolkit(wheelweld, c_project, tmp_path):
    other = write(tmp_path / "other", {"cuda.h": "#define CUDA_VERSION 12090"})
    said = wheelweld.refusal(c_project, "--no-cache", env={"CFLAGS": f"-I{other}"})
    assert f"the CUDA 13.5 build used {other}/cuda.h, of CUDA 12.9" in said


@slow
def test_the_log_of_a_failure_outlives_the_build(wheelweld, c_project, tmp_path):
    write(c_project, {"demo.c": c_module("mistake")})
    said = wheelweld.refusal(c_project, "--no-cache", env={"TMPDIR": str(tmp_path)})
    assert re.search(r"demo\.c:\d+:\d+: error: .mistake. undeclared", said)
    assert "mistake" in Path(re.search("full log: (.*)", said)[1]).read_text()


@slow
@pytest.mark.oldest
def test_cython_and_setuptools_are_their_own(wheelweld, sample):
    project = sample("cython-pxd")
    write(project, {"setup.py": TELLING_OF_HOOKS + (project / "setup.py").read_text()})
    assert len(wheelweld.build(project).evaluate("demo.hooked.names", "demo.hooked")) == 4

    built = wheelweld.build(project, "--no-cache")

    assert built.evaluate("demo.hooked.names", "demo.hooked") == []
    assert (built.cythonized, built.compiled) == (2, 2)


@slow
def test_the_stamp_is_the_same_and_other_bindings_are_refused(wheelweld, sample, tmp_path):
    project = sample("cython-bindings")
    cached, plain = (wheelweld.build(project, "--dev", *more) for more in ([], ["--no-cache"]))
    assert read_manifest(plain.wheel).stamps == read_manifest(cached.wheel).stamps

    declarations = 'cdef extern from "cuda.h":\n    int CUDA_VERSION'
    other = {"cuda/bindings/cydriver.pxd": declarations, "cuda/bindings/__init__.py": ""}
    write(tmp_path / "other", {**other, "cuda_bindings-12.9.4.dist-info/METADATA": ""})
    edit(
        project / "setup.py",
        "setup(",
        f"import sys\nsys.path.insert(0, '{tmp_path}/other')\nsetup(",
    )
    source = "from cuda.bindings.cydriver cimport CUDA_VERSION\nvalue = CUDA_VERSION"
    write(project, {"src/demo/_version.pyx": source})
    assert "of CUDA 12.9.4" in wheelweld.refusal(project, "--dev", "--no-cache")


@slow
@pytest.mark.parametrize("command", [["test"], ["shell", "13"]])
def test_the_other_commands_that_build_take_it(wheelweld, c_project, command):
    write(c_project, {"tests/test_demo.py": "def test():\n    import demo\n    assert demo.value"})
    more = ["--", "python", "-c", "import demo"] if "shell" in command else ["--cuda", "13"]
    said = wheelweld.run(*command, c_project, "--no-cache", *more).stderr
    assert "demo cu13: --no-cache was given" in said
