"""An installed .pxd file is parsed once for many modules, and that changes nothing else."""

import pytest

from support.projects import Wheelweld, edit, write

pytestmark = [pytest.mark.tier("slow"), pytest.mark.oldest]

MODULE = "from libc.math cimport sqrt\nvalue = sqrt(1000)"
TELLING_OF_EACH_PARSE = """
    from Cython.Build import cythonize
    from Cython.Compiler import Parsing
    from setuptools import setup

    parse = Parsing.p_module

    def p_module(scanner, pxd, name, *others, **options):
        print("parsing", name, flush=True)
        return parse(scanner, pxd, name, *others, **options)

    modules = cythonize(["a.pyx", "b.pyx"])
    Parsing.p_module = p_module
    modules += cythonize(["c.pyx", "d.pyx", "e.pyx"])
    setup(ext_modules=modules, py_modules=[])
    """
PLAIN = """
    from Cython.Build import cythonize
    from setuptools import setup

    setup(ext_modules=cythonize("[abc].pyx"), py_modules=[])
    """


@pytest.fixture
def project(c_project):
    edit(c_project / "pyproject.toml", '["setuptools"]', '["setuptools", "cython"]')
    return write(c_project, {f"{name}.pyx": MODULE for name in "abcde"})


def log_of(wheelweld):
    logs = wheelweld.cache.glob("v2/builds/*/build.log")
    return max(logs, key=lambda log: log.stat().st_mtime_ns).read_text()


def test_it_is_parsed_once_more_after_a_script_has_patched_the_parser(wheelweld, project):
    wheelweld.build(write(project, {"setup.py": TELLING_OF_EACH_PARSE}), "--dev")

    # A patched Cython's output is not cached, so each of the two hooks cythonizes.
    hooks = log_of(wheelweld).split("\n$ ")[-2:]
    assert [hook.count("parsing libc.math") for hook in hooks] == [1, 1]


def test_a_later_module_is_the_same_when_it_is_cythonized_alone(wheelweld, project, tmp_path):
    wheelweld.build(write(project, {"setup.py": PLAIN}), "--dev")
    edit(project / "c.pyx", "1000", "2000")

    built = wheelweld.build(project, "--dev")

    assert "The backend runs" not in log_of(wheelweld)
    assert built.members() == Wheelweld(tmp_path / "clean").build(project, "--dev").members()
