"""Files that are missing, and files that are too many."""

import subprocess
import sys
import sysconfig
import zipfile

import pytest

from support.audits import elf, findings, pe
from support.tiny_c import SUFFIX, extension, needs_compiler
from support.wheels import make_wheel
from wheelweld.checking.flow import check

WHOLE = {
    "demo/__init__.py": "",
    "demo/a.pxd": 'from .b cimport B\ninclude "c.pxi"\nfrom libc.stdint cimport int8_t\n',
    "demo/b.pxd": 'ctypedef int B\ncdef extern from "f.c":\n    pass\n',
    "demo/f.c": "",
    "demo/_cpp/alone.h": "",
    "demo/c.pxi": 'cdef extern from "d.h":\n    int D\ncdef extern from "math.h":\n    pass\n',
    "demo/d.h": '#ifndef D_H\n#define D_H\n#include "sub/e.h"\n#endif\n'
    '#ifdef X\n#include "x.h"\n#endif',
    "demo/sub/e.h": '// #include "gone.h"\n#include "stdio.h"\n#include <demo/g.h>\n',
    "demo/g.h": '#include <sys/types.h>\n#include "_cpp/alone.h"\n#define D 1\n',
    "demo/sub/other.txt": "",
}
USERS = {
    "demo/b.pxd": "demo/a.pxd",
    "demo/c.pxi": "demo/a.pxd",
    "demo/d.h": "demo/c.pxi",
    "demo/sub/e.h": "demo/d.h",
    "demo/f.c": "demo/b.pxd",
    "demo/g.h": "demo/sub/e.h",
    "demo/_cpp/alone.h": "demo/g.h",
}


def unpack(site, *wheels):
    for wheel in wheels:
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(site)
    return site


@pytest.mark.parametrize("lost", [None, *USERS])
def test_what_a_shipped_file_needs(tmp_path, lost):
    wheel = make_wheel(tmp_path, WHOLE | ({lost: None} if lost else {}))
    assert findings(wheel) == ([("missing-include", USERS[lost])] if lost else [])


@needs_compiler
@pytest.mark.tier("slow")
@pytest.mark.parametrize("lost", [None, *USERS])
def test_a_user_can_compile_against_the_whole_wheel_only(tmp_path, lost):
    site = unpack(tmp_path / "site", make_wheel(tmp_path, WHOLE | ({lost: None} if lost else {})))
    (site / "user.pyx").write_text("from demo.a cimport B, D\ncdef B b = D\n")
    commands = [
        [sys.executable, "-m", "cython", "user.pyx"],
        ["gcc", "-fsyntax-only", "-Idemo", "-I.", f"-I{sysconfig.get_path('include')}", "user.c"],
    ]
    assert all(subprocess.run(c, cwd=site).returncode == 0 for c in commands) == (lost is None)


def test_headers_of_others_are_not_missed(tmp_path):
    headers = ["cuda.h", "<own.h>", "numpy/arrayobject.h", "zmq.h", "demo/x.h", "<vector>"]
    pxd = "".join(f'cdef extern from "{header}":\n    pass\n' for header in headers)
    files = {"demo/__init__.py": "", "demo/a.pxd": f"{pxd}from other.m cimport f\n"}
    assert findings(make_wheel(tmp_path, files, requires=["libzmq", "libdemo-cu12"])) == []


@needs_compiler
@pytest.mark.parametrize("header", ["c_api.h", "kernel.h", "psapi.h", "geos_c.h"])
def test_a_library_excuses_only_its_own_header(tmp_path, header):
    files = {
        "demo/a.pxd": f'cdef extern from "{header}":\n    pass\n',
        "demo/liba.so": elf("libc.so.6", "libgeos_c.so.1"),
        "demo/a.dll": pe("KERNEL32.dll", "psapi.dll"),
    }
    is_missed = ("missing-include", "demo/a.pxd") in findings(make_wheel(tmp_path, files))
    assert is_missed == (header in ("c_api.h", "kernel.h"))


@pytest.mark.parametrize(
    ("header", "is_missed"),
    [("lib/gone/a.h", True), ("adapters/b.h", True), ("tensorflow/core/op.h", False)],
)
def test_a_folder_that_is_only_named_for_another_project(tmp_path, header, is_missed):
    user = "demo/include/lib/adapters/tensorflow/convert.h"
    wheel = make_wheel(tmp_path, {user: f'#include "{header}"'})
    assert findings(wheel) == ([("missing-include", user)] if is_missed else [])


@pytest.mark.parametrize("stray", ["tests/__init__.py", "docs/conf.py", "setup.py", "LICENSE"])
def test_two_wheels_overwrite_what_both_put_at_the_top(tmp_path, stray):
    wheels = [make_wheel(tmp_path, {stray: name}, name=name) for name in ("first", "second")]
    assert (unpack(tmp_path / "site", *wheels) / stray).read_text() == "second"
    assert findings(wheels[0]) == [("stray-file", "".join(stray.partition("/")[:2]))]
    assert findings(make_wheel(tmp_path, {f"demo/{stray}": ""})) == []


def test_a_package_beside_the_namespace_is_stray_unless_it_is_declared(tmp_path):
    paths = ["cuda/toy/__init__.py", "bindings/__init__.py", "_hook.py", "cuda_toy.libs/a.txt"]
    files = dict.fromkeys(paths, "")
    assert findings(make_wheel(tmp_path, files, name="cuda-toy")) == [("stray-file", "bindings/")]
    declared = ["Import-Name: bindings"]
    assert findings(make_wheel(tmp_path, files, name="cuda-toy", metadata=declared)) == []
    files = {"cuda/tools/a.py": "", "cuda/tools/tests/a.py": "", "cuda/tests/a.py": ""}
    wheel = make_wheel(tmp_path, files, name="cuda-tools")
    assert findings(wheel) == [("stray-file", "cuda/tests/")]
    assert findings(make_wheel(tmp_path, {"examples/__init__.py": ""}, name="examples")) == []


@pytest.mark.parametrize(
    ("path", "text", "is_stray"),
    [
        ("cuda/toy/a.py", "def f():\n    from toy_cache.keys import key\n", False),
        ("@INFO@/entry_points.txt", "[console_scripts]\ncache = toy_cache.cli:main\n", False),
        ("cuda/toy/a.py", "import toy_cache_of_another\nfrom . import toy_cache\n", True),
        ("toy_cache/cli.py", "import toy_cache\n", True),
        ("_leftover.py", "import toy_cache\n", True),
    ],
)
def test_a_package_that_the_wheel_uses_is_not_stray(tmp_path, path, text, is_stray):
    files = {"cuda/toy/__init__.py": "", "toy_cache/__init__.py": "", path: text}
    wheel = make_wheel(tmp_path, files, name="cuda-toy")
    assert findings(wheel) == ([("stray-file", "toy_cache/")] if is_stray else [])


@needs_compiler
@pytest.mark.parametrize("majors", [(12, 13), (13,)])
def test_a_copy_that_no_major_loads(tmp_path, majors):
    chooser = "import sys; __path__.insert(0, f'{__path__[0]}/cu{sys.argv[1]}')"
    files = {"demo/__init__.py": chooser, f"demo/m{SUFFIX}": extension("demo.m", 1)}
    files |= {f"demo/cu{major}/other.py": "" for major in (12, 13)}
    files |= {f"demo/cu{major}/m{SUFFIX}": extension("demo.m", major) for major in majors}
    wheel = make_wheel(tmp_path, files, tag=f"cp3{sys.version_info.minor}-none-linux_x86_64")
    site = unpack(tmp_path / "site", wheel)
    command = [sys.executable, "-Sc", "import demo.m; print(demo.m.MAJOR)"]
    loaded = {int(subprocess.check_output([*command, major], cwd=site)) for major in ("12", "13")}
    assert findings(wheel) == ([] if 1 in loaded else [("dead-copy", f"demo/m{SUFFIX}")])
    assert (1 in loaded) == (len(majors) == 1)


def test_one_cause_is_one_finding(tmp_path):
    files = {f"demo/m{number}.pxd": 'include "gone.pxi"' for number in range(30)}
    (report,) = check([make_wheel(tmp_path, files)])
    (finding,) = report.findings
    assert set(finding.files) == files.keys()
