"""An edit reaches the cached wheel with no backend, unless a backend might do more with it."""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from support.cache import conda_env
from support.git import commit_all, git
from support.projects import Wheelweld, c_module, copy_project, edit, why_the_backend_ran, write

slow = pytest.mark.tier("slow")


def clean_bytes(tmp_path, project, *arguments):
    return Wheelweld(tmp_path / "clean").build(project, *arguments).wheel.read_bytes()


def test_an_edit_a_mistake_and_its_repair_need_no_backend(wheelweld, c_project, tmp_path):
    write(c_project, {"seven.h": "#define SEVEN 7"})
    wheelweld.build(c_project)

    write(c_project, {"demo.c": c_module("UNDECLARED")})
    said = wheelweld.refusal(c_project)
    assert "UNDECLARED" in said
    assert not why_the_backend_ran(wheelweld)
    command = re.search(r"to reproduce: (.*)", said)[1]
    again = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert "UNDECLARED" in again.stderr

    write(c_project, {"demo.c": c_module("SEVEN", '#include "seven.h"')})
    assert wheelweld.build(c_project).evaluate("demo.value") == 7
    write(c_project, {"seven.h": "#define SEVEN 8"})
    built = wheelweld.build(c_project)

    assert not why_the_backend_ran(wheelweld)
    assert (built.reason, built.compiled) == ("seven.h changed", 1)
    assert built.wheel.read_bytes() == clean_bytes(tmp_path, c_project)


def test_a_wheel_in_which_a_file_was_only_packed_again_is_up_to_date(wheelweld, c_project):
    edit(c_project / "setup.py", "setup(", 'setup(py_modules=["plain"], ')
    wheelweld.build(write(c_project, {"plain.py": "value = 1"}))
    built = wheelweld.build(write(c_project, {"plain.py": "value = 2"}))

    assert not why_the_backend_ran(wheelweld)
    assert built.evaluate("plain.value", "plain") == 2
    assert wheelweld.build(c_project).reason is None


def test_an_edit_that_was_undone_after_it_failed_leaves_no_trace(wheelweld, c_project):
    write(c_project, {"n.h": "#define NUMBER 1", "demo.c": c_module("NUMBER", '#include "n.h"')})
    wheelweld.build(c_project)
    write(c_project, {"n.h": "#define NUMBER 2", "demo.c": c_module("NUMBER +", '#include "n.h"')})
    wheelweld.refusal(c_project)

    write(
        c_project, {"n.h": "#define NUMBER 1", "demo.c": c_module("NUMBER + 10", '#include "n.h"')}
    )

    assert wheelweld.build(c_project).evaluate("demo.value") == 11


def test_an_edit_that_was_undone_after_a_kill_leaves_no_trace(wheelweld, c_project, tmp_path):
    os.mkfifo(pipe := tmp_path / "never-written.h")
    write(c_project, {"n.h": "#define NUMBER 1", "demo.c": c_module("NUMBER", '#include "n.h"')})
    wheelweld.build(c_project)
    write(c_project, {"n.h": f'#define NUMBER 2\n#include "{pipe}"'})
    arguments = "build", c_project, "--cuda", "13", "-o", tmp_path
    with wheelweld.start(*arguments, start_new_session=True) as build, pipe.open("w"):
        os.killpg(build.pid, signal.SIGKILL)  # the compiler has opened it

    write(
        c_project, {"n.h": "#define NUMBER 1", "demo.c": c_module("NUMBER + 10", '#include "n.h"')}
    )

    assert wheelweld.build(c_project).evaluate("demo.value") == 11


@pytest.mark.parametrize(
    ("name", "options", "compiler"),
    [
        ("c-module", [], shutil.which("gcc")),  # by its full path, as conda names it
        pytest.param("c-module", ["--debug-info"], "gcc", marks=slow),
        pytest.param("kernel", ["--dev"], "gcc", marks=slow),
    ],
    ids=["named-compiler", "debug-info", "kernel"],
)
def test_the_backend_takes_over_from_a_patch_that_has_begun(
    wheelweld, sample, tmp_path, name, options, compiler
):
    project, outside = sample(name), write(tmp_path / "outside", {"number.h": "#define NUMBER 1"})
    env = {"CC": compiler, "CPATH": str(outside)}
    wheelweld.build(
        write(project, {"demo.c": c_module("NUMBER", "#include <number.h>")}), *options, env=env
    )
    edit(project / "demo.c", "NUMBER", "NUMBER + 10")
    write(outside, {"number.h": "#define NUMBER 2"})

    built = wheelweld.build(project, *options, env=env)

    assert "more has changed than the text" in why_the_backend_ran(wheelweld)
    assert built.evaluate("demo.value") == 12
    assert built.members() == wheelweld.build(project, *options, "--refresh", env=env).members()


@pytest.mark.parametrize(
    "number",
    [
        "len(open('demo.c').read())",
        pytest.param("os.path.getsize('demo.c')", marks=slow),
        pytest.param("len(open(shutil.copy('demo.c', 'copy')).read())", marks=slow),
        pytest.param("len(open(copy_file('demo.c', 'copy')[0]).read())", marks=slow),
    ],
)
def test_a_source_that_setup_py_looks_at_goes_to_the_backend(wheelweld, c_project, number):
    script = f"""
        import os, shutil
        from setuptools import Extension, setup
        from distutils.file_util import copy_file

        macros = [("LENGTH", str({number}))]
        setup(ext_modules=[Extension("demo", ["demo.c"], define_macros=macros)])
        """
    write(c_project, {"setup.py": script, "demo.c": c_module("LENGTH")})
    before = wheelweld.build(c_project).evaluate("demo.value")

    write(c_project, {"demo.c": c_module("LENGTH  ")})

    assert wheelweld.build(c_project).evaluate("demo.value") == before + 2
    assert "does more with demo.c than compile or pack it" in why_the_backend_ran(wheelweld)


@slow
def test_a_binary_that_is_changed_after_the_link_is_changed_again(wheelweld, c_project):
    script = """
        import subprocess
        from setuptools import Extension, setup
        from setuptools.command.build_ext import build_ext

        class Stripping(build_ext):
            def run(self):
                super().run()
                subprocess.check_call(["strip", *self.get_outputs()])

        setup(ext_modules=[Extension("demo", ["demo.c"])], cmdclass={"build_ext": Stripping})
        """
    wheelweld.build(write(c_project, {"setup.py": script}))

    built = wheelweld.build(write(c_project, {"demo.c": c_module("5")}))

    assert built.evaluate("demo.value") == 5
    assert not any(b".symtab" in data for data in built.members().values())


@slow
def test_a_file_that_a_tool_is_given_in_an_option_is_an_input(wheelweld, c_project):
    script = """
        import subprocess
        from setuptools import Extension, setup
        from setuptools.command.build_ext import build_ext

        class Adding(build_ext):
            def run(self):
                super().run()
                subprocess.check_call(["objcopy", "--add-section=.x=x.txt", *self.get_outputs()])

        setup(ext_modules=[Extension("demo", ["demo.c"])], cmdclass={"build_ext": Adding})
        """
    wheelweld.build(write(c_project, {"setup.py": script, "x.txt": "the first text"}))

    built = wheelweld.build(write(c_project, {"x.txt": "the second text"}))

    assert any(b"the second text" in data for data in built.members().values())


@slow
def test_a_module_that_setup_py_did_without_is_built_once_it_is_mended(wheelweld, c_project):
    script = """
        from Cython.Build import cythonize
        from setuptools import Extension, setup

        try:
            optional = cythonize("extra.pyx")
        except Exception:
            optional = []
        setup(ext_modules=[Extension("demo", ["demo.c"]), *optional])
        """
    edit(c_project / "pyproject.toml", '["setuptools"]', '["setuptools", "cython"]')
    wheelweld.build(write(c_project, {"setup.py": script, "extra.pyx": "value = ("}))

    built = wheelweld.build(write(c_project, {"extra.pyx": "value = 3"}))

    assert built.evaluate("extra.value", "extra") == 3


@slow
def test_one_edit_may_have_cython_write_a_header_and_a_c_file_include_it(wheelweld, c_project):
    script = """
        from Cython.Build import cythonize
        from setuptools import Extension, setup

        setup(ext_modules=cythonize([Extension("demo", ["demo.pyx", "twice.c"])]))
        """
    declared = "cdef extern int twice()\nvalue = twice()\n"
    edit(c_project / "pyproject.toml", '["setuptools"]', '["setuptools", "cython"]')
    (c_project / "demo.c").unlink()
    plain = "#include <Python.h>\n#include <cuda.h>\nint twice(void) { return 2; }"
    wheelweld.build(write(c_project, {"setup.py": script, "demo.pyx": declared, "twice.c": plain}))

    calling = '#include "demo.h"\n' + plain.replace("2", "2 * once()")
    public = f"cdef public int once(): return 4\n{declared}"
    built = wheelweld.build(write(c_project, {"demo.pyx": public, "twice.c": calling}))

    assert built.evaluate("demo.value") == 8


@slow
@pytest.mark.oldest
def test_cython_sources_are_patched_until_a_line_that_the_backend_reads_changes(
    wheelweld, sample, tmp_path
):
    project = sample("edit-loop")
    wheelweld.build(project)
    for name in ("first.pyx", "shared.pxd", "numbers.h", "__init__.py"):
        edit(project / "demo" / name, "1000", "2000")

    built = wheelweld.build(project)

    assert not why_the_backend_ran(wheelweld)
    assert (built.cythonized, built.compiled) == (1, 1)
    assert built.wheel.read_bytes() == clean_bytes(tmp_path, project)

    line = "# distutils: extra_compile_args = -DX=3\ncdef extern from *:\n    int X\nvalue = X"
    built = wheelweld.build(write(project, {"demo/second.pyx": line}))

    assert built.evaluate("demo.second.value", "demo.second") == 3
    assert "`# distutils:` line has changed" in why_the_backend_ran(wheelweld)


@slow
def test_a_setup_py_that_patches_cython_keeps_its_patch(wheelweld, sample):
    project = sample("edit-loop")
    patch = "from Cython.Compiler import Naming\nNaming.module_cname = 'patched_module'\nmacros = "
    edit(project / "setup.py", "macros = ", patch)
    wheelweld.build(project)
    edit(project / "demo/second.pyx", "1000", "2000")

    members = wheelweld.build(project).members()

    assert any(b"patched_module" in data for name, data in members.items() if "second" in name)
    assert "a step cannot run alone" in why_the_backend_ran(wheelweld)


@slow
def test_an_error_in_generated_code_names_its_cython_line(wheelweld, sample):
    project = sample("edit-loop")
    source = "cdef extern from *:\n    int no_such_function()\n\nvalue = no_such_function()\n"
    write(project, {"demo/second.pyx": source})

    said = wheelweld.refusal(project)

    assert f"{project}/demo/second.pyx:4: in the code that Cython made of:" in said
    assert "value = no_such_function()" in said
    command = re.search(r"to reproduce: (.*)", said)[1]
    again = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert re.search(r"error: .no_such_function. was not declared", again.stderr)


@slow
def test_a_debugger_and_an_editor_find_every_source(wheelweld, sample, tmp_path):
    project = sample("edit-loop")
    write(project, {"demo/numbers.h": "#include <cuda.h>\nstatic long from_c() { return 1; }"})
    tools = conda_env("editor", "gdb", "clang-22", "clang-tools=22") / "bin"
    built = wheelweld.build(project, "--debug-info")
    (binary,) = (data for name, data in built.members().items() if re.search(r"first.*\.so", name))
    write(tmp_path, {"first.so": binary})

    asked = ["-batch", "-ex", "maintenance expand-symtabs", "-ex", "info sources", "first.so"]
    listed = subprocess.check_output([tools / "gdb", *asked], cwd=tmp_path, text=True)
    sources = {Path(path) for path in re.findall(r"/[^\n,<]+\.(?:cpp|h)\b", listed)}
    assert project / "demo/numbers.h" in sources
    assert "first.cpp" in {path.name for path in sources}
    assert [path for path in sources if not path.exists()] == []

    database = Path(built.entry["builds"][0]["compile_commands"])
    assert {entry["directory"] for entry in json.loads(database.read_bytes())} == {str(project)}
    check = [f"--compile-commands-dir={database.parent}", f"--check={project}/demo/numbers.h"]
    subprocess.run([tools / "clangd", "--check-locations=false", *check], check=True)


def test_compile_commands_name_the_checkout_and_need_no_variables(wheelweld, c_project):
    (build,) = wheelweld.build(c_project).entry["builds"]

    (entry,) = json.loads(Path(build["compile_commands"]).read_bytes())

    assert entry["file"] == str(c_project / "demo.c")
    subprocess.run([*entry["arguments"], "-fsyntax-only"], cwd=entry["directory"], check=True)


@slow
def test_gits_answers_are_the_inputs_and_not_its_files(wheelweld, tmp_path):
    package = copy_project(tmp_path / "checkout/package", "c-module", "overlays/setuptools-scm")
    checkout = package.parent
    commit_all(write(checkout, {"A": "", "B": ""}))
    git(checkout, "tag", "v1.0")
    assert "1.1.dev0" in wheelweld.build(write(checkout, {"A": "dirty"}) / "package").wheel.name

    write(checkout, {"B": "more"})
    git(checkout, "branch", "another")
    git(checkout, "add", "A")
    assert wheelweld.build(package).reason is None

    commit_all(checkout)
    assert "1.1.dev1" in wheelweld.build(package).wheel.name


@slow
@pytest.mark.parametrize("asks_which", [False, True])
def test_one_more_modified_file_counts_only_for_a_script_that_asks(wheelweld, sample, asks_which):
    project = sample("c-module", "overlays/setuptools-scm")
    edit(project / "pyproject.toml", 'root = ".."', "")
    script = f"""
        import ctypes.util, subprocess
        from setuptools import Extension, setup

        ctypes.CDLL(ctypes.util.find_library("dl"))  # as cuda-pathfinder does
        said = subprocess.check_output(["git", "status", "-suno"]) if {asks_which} else b""
        macros = [("MODIFIED", str(len(said.splitlines())))]
        setup(ext_modules=[Extension("demo", ["demo.c"], define_macros=macros)])
        """
    commit_all(write(project, {"setup.py": script, "demo.c": c_module("MODIFIED"), "NOTES": ""}))
    wheelweld.build(write(project, {"NOTES": "dirty"}))

    built = wheelweld.build(write(project, {"demo.c": c_module("MODIFIED + 10")}))

    assert built.evaluate("demo.value") == (12 if asks_which else 10)
    assert bool(why_the_backend_ran(wheelweld)) == asks_which


@slow
def test_a_line_that_cython_takes_for_a_cimport_counts_only_if_it_names_a_pxd(wheelweld, sample):
    def built_with(line):
        text = f"from demo cimport shared\ndef f(a, b, other):\n    {line}\n"
        return wheelweld.build(write(project, {"demo/second.pyx": text}), "--dev")

    project = write(sample("edit-loop"), {"demo/other.pxd": "# distutils: libraries = m\n"})
    built_with("return a, b")

    assert built_with("return b, a").cythonized == 1
    assert not why_the_backend_ran(wheelweld)
    built_with("return b, other")
    assert "a cimport, include or" in why_the_backend_ran(wheelweld)
