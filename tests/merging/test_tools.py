"""mypy, Cython, auditwheel and PyInstaller work with a merged wheel as with a plain one."""

import os
import subprocess
import sys
import sysconfig
from textwrap import dedent

import pytest

from merge_wheels import merge
from support.cache import conda_env, environment
from support.merging import Site, Trial, make_inputs
from support.tiny_c import SUFFIX, extension, library, needs_compiler
from support.wheels import contents

pytestmark = needs_compiler


def run(*command, **options):
    done = subprocess.run(command, text=True, capture_output=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def typed_package(name):
    files = {
        "__init__.py": "from .inline import Thing as Thing  # @MAJOR@",
        "py.typed": "",
        "inline.py": """\
            from __future__ import annotations
            from typing import TYPE_CHECKING
            if TYPE_CHECKING:
                from .same import Alias
            __all__ = ["Thing"]
            class Thing:  # @MAJOR@
                def size(self) -> Alias: return 1
            def _private() -> bytes: return b""
        """,
        "same.py": "Alias = int\nfrom ._opaque import anything as anything",
        "_described.abi3.so": "@MAJOR@",
        "_described.pyi": "def described() -> str: ...  # @MAJOR@",
        "_opaque.abi3.so": "@MAJOR@",
    }
    return {f"{name}/{path}": text for path, text in files.items()}


def test_mypy_sees_the_same_types(tmp_path):
    files = typed_package("pkg") | typed_package("whole") | {"whole/data.txt": "@MAJOR@"}
    trial = Trial(tmp_path, files, compact=True)
    use = """
        import NAME, NAME._described, NAME.inline, NAME.same
        reveal_type((NAME.Thing().size(), NAME._described.described(), NAME.inline._private()))
        reveal_type(NAME.same.anything)
        NAME.inline.absent
    """
    (tmp_path / "use.py").write_text(
        "".join(dedent(use).replace("NAME", n) for n in ("pkg", "whole"))
    )

    def report(site):
        command = [environment("mypy"), "-m", "mypy", "--strict", "use.py"]
        env = site.environment(None)
        return subprocess.run(command, cwd=tmp_path, env=env, text=True, capture_output=True).stdout

    merged = report(trial.merged)
    assert merged.replace("builtins.", "").count("tuple[int, str, bytes]") == 2
    assert "Found 2 errors" in merged
    assert merged == report(trial.plain[13])


def cythonized(folder, name, source, *include):
    """Compile `source` as the module `name`."""
    pyx = folder.joinpath(*name.split(".")).with_suffix(".pyx")
    pyx.write_text(dedent(source))
    flags = [f"-I{path}" for path in include]
    run(environment("cython"), "-m", "cython", "-3", *flags, "--module-name", name, pyx)

    def compiled(*more):
        command = ["gcc", "-shared", "-fPIC", "-O0", "-s", f"-I{sysconfig.get_path('include')}"]
        run(*command, *flags, *more, pyx.with_suffix(".c"), "-o", folder / "out.so")
        return (folder / "out.so").read_bytes()

    return compiled


STREAM_PXD = """\
    cdef extern from "pkg/major.h":
        int BUILT_FOR
    cdef class Stream:
        cdef public int handle
        cdef int major(self)
"""


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    folder = tmp_path_factory.mktemp("provider")
    files = {
        "pkg/__init__.py": "from pkg._stream import Stream",
        "pkg/_stream.pxd": dedent(STREAM_PXD),
        "pkg/major.h": "#ifndef BUILT_FOR\n#define BUILT_FOR 0\n#endif",
    }
    (folder / "pkg").mkdir()
    for path, text in files.items():
        (folder / path).write_text(text)
    source = "cdef class Stream:\n    cdef int major(self): return BUILT_FOR"
    compiled = cythonized(folder, "pkg._stream", source, folder)
    return files | {f"pkg/_stream{SUFFIX}": {m: compiled(f"-DBUILT_FOR={m}") for m in (12, 13)}}


CONSUMER = "from pkg._stream cimport Stream\ndef major(Stream stream): return stream.major()"
CONSUME = (
    "import consumer, pickle, pkg; print(consumer.major(pickle.loads(pickle.dumps(pkg.Stream()))))"
)


@pytest.mark.parametrize(
    "differing",
    [{}, {"pkg/data.txt": "@MAJOR@"}, {"pkg/_stream.pxd": dedent(STREAM_PXD) + "# @MAJOR@"}],
    ids=["in place", "whole", "differing pxd"],
)
@pytest.mark.tier("slow")
def test_a_cython_consumer(tmp_path, provider, differing):
    trial = Trial(tmp_path, provider | differing)
    against = [trial.merged.folder]
    if "pkg/_stream.pxd" in differing:
        code = "import _wheelweld_pkg; print(_wheelweld_pkg.selector.include_folder())"
        against.append(trial.merged.run(12, code))
    if not differing:
        against = [trial.plain[12].folder]
        cythonized(tmp_path, "consumer", CONSUMER, trial.merged.folder)
    consumer = cythonized(tmp_path, "consumer", CONSUMER, *against)()
    (tmp_path / f"consumer{SUFFIX}").write_bytes(consumer)
    trial.check(CONSUME, "@MAJOR@")


def test_wheels_repaired_by_auditwheel(tmp_path):
    """The outer library is the same for both, so both bundle it under one hashed name."""
    python = environment("auditwheel", "patchelf")
    tag = f"cp3{sys.version_info[1]}-cp3{sys.version_info[1]}-linux_{os.uname().machine}"
    files = {"pkg/__init__.py": "", f"pkg/_ext{SUFFIX}": extension("pkg._ext", 0, links="outer")}
    for major, wheel in zip((12, 13), make_inputs(tmp_path, files, tag=tag), strict=True):
        (wheel.parent / "libouter.so").write_bytes(library("outer", 100, links="x"))
        (wheel.parent / "libx.so").write_bytes(library("x", major))
        env = os.environ | {"LD_LIBRARY_PATH": str(wheel.parent)}
        env["PATH"] = f"{python.parent}:{env['PATH']}"
        run(python, "-m", "auditwheel", "repair", wheel, "-w", tmp_path / f"r/cu{major}", env=env)
    wheel = merge(list(tmp_path.glob("r/*/*.whl")), tmp_path / "out").wheel
    assert "manylinux" in wheel.name
    assert sum(name.startswith("pkg.libs/libx-") for name in contents(wheel)) == 2
    site = Site(tmp_path / "site").install(wheel)
    for major in (12, 13):
        assert site.run(major, "import pkg._ext as e; print(e.call())") == f"1{major}"


@pytest.mark.tier("slow")
@pytest.mark.parametrize("bindings", [12, None])
def test_pyinstaller(tmp_path, bindings):
    files = {
        "pkg/__init__.py": "",
        "pkg/mod.py": {
            12: "from xml.dom import minidom\nfrom . import helper\nMAJOR = 12",
            13: "MAJOR = 13",
        },
        "pkg/helper.py": "",
        "pkg/only.py": {13: ""},
        "pkg/hooks/__init__.py": "def folders(): return __path__",
        "pkg/hooks/hook-pkg.py": "hiddenimports = ['colorsys']",
        f"pkg/_ext{SUFFIX}": lambda m: extension(
            "pkg._ext", m, links="x", rpath="$ORIGIN/../pkg.libs"
        ),
        "pkg.libs/libx.so": lambda major: library("x", major),
        "whole/__init__.py": "from . import part",
        "whole/part.py": "import pathlib\nTEXT = pathlib.Path(__file__).with_name('t').read_text()",
        "whole/t": "@MAJOR@",
        "@INFO@/entry_points.txt": "[pyinstaller40]\nhook-dirs = pkg.hooks:folders",
    }
    site = Trial(tmp_path, files).merged
    (tmp_path / "app.py").write_text(
        "import importlib, pkg.mod, pkg._ext, whole\n"
        "importlib.import_module('color' + 'sys')\n"
        "print(pkg.mod.MAJOR, pkg._ext.MAJOR, pkg._ext.call(), whole.part.TEXT)"
    )
    env = site.environment(bindings) | {"PYINSTALLER_CONFIG_DIR": str(tmp_path / "config")}
    run(environment("pyinstaller"), "-m", "PyInstaller", "app.py", cwd=tmp_path, env=env)
    site.folder.rename(tmp_path / "gone")
    majors = [bindings] if bindings else [12, 13]
    for major in majors:
        chosen = {} if bindings else {"WHEELWELD_CUDA_MAJOR": str(major)}
        assert run(tmp_path / "dist/app/app", env=chosen).split() == [str(major)] * 4
    assert bool(list(tmp_path.glob("dist/**/*.cu13*"))) == (bindings is None)


@pytest.mark.tier("slow")
@pytest.mark.parametrize(
    "specs",
    [
        *(f"python=3.{minor}" for minor in (9, 10, 12, 13, 14)),
        "python=3.14 python-freethreading",
        "python>=3.15.0a0",  # the newest that there is, be it a pre-release
    ],
)
def test_other_pythons(tmp_path, specs):
    """The selector sets one private name of importlib, for threads, and wraps some of unittest."""
    python = conda_env("python", *specs.split()) / "bin/python"
    code = "import sysconfig as s; print(s.get_config_var('EXT_SUFFIX'), s.get_path('include'))"
    suffix, include = run(python, "-c", code).split(maxsplit=1)
    files = {
        f"_top{suffix}": lambda major: extension("_top", major, include=include),
        f"pkg/_ext{suffix}": lambda major: extension("pkg._ext", major, include=include),
        "pkg/__init__.py": "",
        "pkg/only.py": {13: ""},
        "whole/__init__.py": "MAJOR = @MAJOR@",
        "whole/data.txt": "@MAJOR@",
        "whole/test_it.py": "import unittest\nclass A(unittest.TestCase):\n  def test(_): pass",
    }
    trial = Trial(tmp_path, files, python=python)
    for where in (["whole"], ["-s", "merged"]):
        assert "Ran 1 test" in trial.merged.command(12, "-m", "unittest", "discover", *where).stderr
    assert "Picks the CUDA 12" in trial.merged.command(12, "-m", "_wheelweld_pkg").stdout
    describe = "import _top; print(sorted(vars(_top)), _top.__spec__.has_location)"
    assert trial.merged.run(12, describe) == trial.plain[12].run(12, describe)
    code = """
        import importlib, pkgutil, sys, threading
        barrier, seen = threading.Barrier(8), []
        def work():
            barrier.wait()
            from _top import MAJOR as a
            from pkg._ext import MAJOR as b
            from whole import MAJOR as c
            seen.append((a, b, c))
        threads = [threading.Thread(target=work) for _ in range(8)]
        [t.start() for t in threads], [t.join() for t in threads]
        import importlib.resources, _top, pkg, whole
        assert [importlib.reload(m) for m in (_top, pkg, whole)] == [_top, pkg, whole]
        assert ("free-threading" in sys.version) != getattr(sys, "_is_gil_enabled", lambda: True)()
        data = (importlib.resources.files(whole) / "data.txt").read_text()
        print(len(seen), {*sum(seen, ())}, data,
              *(module.name for module in pkgutil.iter_modules(pkg.__path__)))
    """
    for _ in range(5):
        trial.check(code, {12: "8 {12} 12 _ext", 13: "8 {13} 13 _ext only"})
