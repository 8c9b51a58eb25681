"""Python modules and data behave as in each major's own wheel, in every layout."""

import zipfile

import pytest

from support.merging import Trial, make_wheel
from support.wheels import Executable

MODULE = '''\
    """The docstring of @MAJOR@."""
    from __future__ import annotations
    import time
    time.sleep(0.02)
    MAJOR = @MAJOR@
    RUNS = globals().get("RUNS", 0) + 1
    class Thing:
        size: NotDefined
    def fail():
        raise ValueError(MAJOR)
    if __name__ == "__main__":
        print("main", MAJOR, __spec__ and __spec__.name)
'''

PACKAGE = {
    "__init__.py": '"""Same."""',
    "__main__.py": "print('package main', @MAJOR@)",
    "mod.py": MODULE,
    "same.py": "from . import mod",
    "same.txt": "same",
    "only12.py": {12: "MAJOR = 12"},
    "broken.py": "import no_such_module_@MAJOR@",
    "ping.py": "MAJOR = @MAJOR@\nfrom . import pong",
    "pong.py": "from .ping import MAJOR as SEEN  # @MAJOR@",
    "sub/__init__.py": "from . import deep\nMAJOR = @MAJOR@",
    "sub/deep.py": "MAJOR = @MAJOR@",
    "new/__init__.py": {13: ""},
    "new/inner.py": {13: ""},
    "spaced/leaf.py": {13: ""},
}
LAYOUTS = {
    "in place": ("pkg", {}),
    "whole": ("pkg", {"differs.txt": "@MAJOR@"}),
    "in place in a namespace": ("ns.pkg", {}),
    "whole in a namespace": ("ns.pkg", {"sub/differs.txt": "@MAJOR@"}),
}


@pytest.fixture(scope="module", params=LAYOUTS)
def trial(request, tmp_path_factory):
    package, more = LAYOUTS[request.param]
    folder = package.replace(".", "/")
    files = {f"{folder}/{path}": text for path, text in (PACKAGE | more).items()}
    trial = Trial(tmp_path_factory.mktemp("trial"), files, compact=True)
    assert (f"{folder}.cu12/same.txt" in trial.names) == bool(more)
    trial.package = package
    return trial


CASES = {
    "name and docstring": (
        "import PKG.mod as m; print(m.__name__, m.__spec__.name, m.__package__, m.__doc__)",
        "PKG.mod PKG.mod PKG The docstring of @MAJOR@.",
    ),
    "the package's own name and docstring": (
        "import PKG as p; print(p.__name__, p.__spec__.name, p.__doc__)",
        "PKG PKG Same.",
    ),
    "no stray names": (
        "import PKG.ping as m, PKG.sub as s\n"
        "print([n for n in [*vars(m), *vars(s)] if not n.startswith('__')])",
        "['MAJOR', 'pong', 'deep', 'MAJOR']",
    ),
    "one copy of a module": (
        "import sys, PKG.same as s, PKG.mod as m\n"
        "print(s.mod is m, m.RUNS, [n for n in sys.modules if 'cu1' in n])",
        "True 1 []",
    ),
    "a differing __init__": (
        "import PKG.sub as s; print(s.MAJOR, s.deep.MAJOR)",
        "@MAJOR@ @MAJOR@",
    ),
    "a circular import": ("import PKG.ping as p; print(p.pong.SEEN)", "@MAJOR@"),
    "traceback": (
        """
        import traceback, PKG.mod as m
        try: m.fail()
        except ValueError as error: frame = traceback.extract_tb(error.__traceback__)[-1]
        print(frame.lineno, frame.line)
        """,
        "10 raise ValueError(MAJOR)",
    ),
    "getsource": (
        "import inspect, PKG.mod as m\n"
        "print(inspect.getsource(m).splitlines()[4], inspect.getsource(m.Thing).split()[-1])",
        "MAJOR = @MAJOR@ NotDefined",
    ),
    "reload": (
        "import importlib, PKG as p, PKG.mod as m, PKG.sub as s\n"
        "print(*(importlib.reload(x) is x for x in (p, s, m)), m.RUNS, m.MAJOR, p.__doc__)",
        "True True True 2 @MAJOR@ Same.",
    ),
    "a failing module's own error": (
        """
        import sys
        try: import PKG.broken
        except ModuleNotFoundError as error: print(error.name, "PKG.broken" in sys.modules)
        """,
        "no_such_module_@MAJOR@ False",
    ),
    "importing what one major lacks": (
        """
        try: import PKG.only12 as m; print(m.MAJOR)
        except ModuleNotFoundError as error: print(error.name)
        """,
        {12: "12", 13: "PKG.only12"},
    ),
    "find_spec": (
        "from importlib.util import find_spec as f\n"
        "print([n for n in ('mod', 'only12', 'new', 'spaced') if f('PKG.' + n)])",
        {12: "['mod', 'only12']", 13: "['mod', 'new', 'spaced']"},
    ),
    "find_spec after the caches are dropped": (
        """
        import importlib.util, sys, PKG
        sys.path_importer_cache.clear()
        importlib.invalidate_caches()
        print(bool(importlib.util.find_spec("PKG.only12")))
        """,
        {12: "True", 13: "False"},
    ),
    "a lazy loader": (
        """
        import importlib.util as util, sys
        spec = util.find_spec("PKG.mod")
        spec.loader = util.LazyLoader(spec.loader)
        module = sys.modules[spec.name] = util.module_from_spec(spec)
        spec.loader.exec_module(module)
        print(module.MAJOR)
        """,
        "@MAJOR@",
    ),
    "walk_packages": (
        "import pkgutil, PKG as p\n"
        "print(*(m.name[len('PKG.'):] + '/' * m.ispkg"
        " for m in pkgutil.walk_packages(p.__path__, 'PKG.')))",
        {
            12: "__main__ broken mod only12 ping pong same sub/ sub.deep",
            13: "__main__ broken mod new/ new.inner ping pong same sub/ sub.deep",
        },
    ),
    "data": (
        """
        import importlib.resources, pathlib, pkgutil, PKG.mod as m
        print(pathlib.Path(m.__file__).with_name("same.txt").read_text(),
              importlib.resources.files("PKG").joinpath("same.txt").read_text(),
              pkgutil.get_data("PKG", "same.txt"))
        """,
        "same same b'same'",
    ),
    "eight threads": (
        """
        import sys, threading
        sys.setswitchinterval(1e-6)
        barrier, seen = threading.Barrier(8), []
        def work():
            barrier.wait()
            from PKG.mod import MAJOR, RUNS, Thing
            seen.append((MAJOR, RUNS, Thing))
        threads = [threading.Thread(target=work) for _ in range(8)]
        [t.start() for t in threads], [t.join() for t in threads]
        print(len(seen), len(set(seen)), *seen[0][:2])
        """,
        "8 1 @MAJOR@ 1",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_behaves_as_the_unmerged_wheel(trial, case):
    code, expected = CASES[case]
    by_major = expected if isinstance(expected, dict) else dict.fromkeys(trial.plain, expected)
    by_major = {major: text.replace("PKG", trial.package) for major, text in by_major.items()}
    trial.check(code.replace("PKG", trial.package), by_major)


def test_python_dash_m(trial):
    for major in trial.plain:
        module = trial.merged.command(major, "-m", f"{trial.package}.mod")
        assert module.stdout.strip() == f"main {major} {trial.package}.mod", module.stderr
        assert trial.merged.command(major, "-m", trial.package).stdout == f"package main {major}\n"


def test_a_module_runs_by_its_old_path(trial):
    script = trial.merged.folder.joinpath(*trial.package.split("."), "mod.py")
    assert trial.merged.command(12, script).stdout.strip() == "main 12 None"


def test_pickles_cross_majors_and_name_none(trial):
    dump = f"import pickle, {trial.package}.mod as m; print(pickle.dumps(m.Thing()).hex())"
    data = trial.merged.run(12, dump)
    assert data == trial.plain[12].run(12, dump)
    load = f"import pickle; print(type(pickle.loads(bytes.fromhex({data!r}))).__module__)"
    assert trial.merged.run(13, load) == f"{trial.package}.mod"


def test_no_import_reaches_the_other_major(trial):
    code = f"""
        import importlib
        for name in ("mod.cu12", "cu12", "cu12.mod", "only12"):
            try: print(importlib.import_module("{trial.package}." + name))
            except ModuleNotFoundError: pass
    """
    assert trial.merged.run(13, code) == ""


def test_differing_data_is_the_majors_own(tmp_path):
    files = {"pkg/__init__.py": "", "pkg/sub/__init__.py": "", "pkg/sub/table.txt": "@MAJOR@"}
    Trial(tmp_path, files).check(
        """
        import importlib.resources, pathlib, pkgutil
        print(pkgutil.get_data("pkg", "sub/table.txt").decode(), end=" ")
        import pkg.sub
        print(pathlib.Path(pkg.sub.__file__).with_name("table.txt").read_text(),
              pathlib.Path(pkg.__path__[0], "sub/table.txt").read_text(),
              importlib.resources.files("pkg.sub").joinpath("table.txt").read_text())
        """,
        "@MAJOR@ @MAJOR@ @MAJOR@ @MAJOR@",
    )


@pytest.mark.parametrize("name", ["top", "ns.leaf"])
def test_a_module_outside_any_package(tmp_path, name):
    trial = Trial(tmp_path, {f"{name.replace('.', '/')}.py": MODULE})
    trial.check(
        f"import importlib, {name} as m; print(importlib.reload(m).RUNS, m.__name__, m.__doc__)",
        f"2 {name} The docstring of @MAJOR@.",
    )
    trial.check(CASES["eight threads"][0].replace("PKG.mod", name), "8 1 @MAJOR@ 1")
    assert trial.merged.command(13, "-m", name).stdout.strip() == f"main 13 {name}"


def test_a_top_level_module_of_one_major_is_noted(tmp_path):
    trial = Trial(tmp_path, {"top.py": {13: "print(13)"}, "pkg/__init__.py": ""})
    code = "try: import top\nexcept ModuleNotFoundError as error: print(error.name)"
    trial.check(code, {12: "top", 13: "13"})
    assert any("only cu13 can import top" in note for note in trial.result.notes)


def test_a_module_that_becomes_a_package(tmp_path):
    files = {"pkg/__init__.py": "", "pkg/x.py": {12: ""}, "pkg/x/__init__.py": {13: ""}}
    code = "import pkg.x; print(hasattr(pkg.x, '__path__'))"
    Trial(tmp_path, files).check(code, {12: "False", 13: "True"})


def test_a_folder_that_becomes_a_package(tmp_path):
    files = {"pkg/__init__.py": "", "pkg/x/a.py": "", "pkg/x/__init__.py": {13: ""}}
    code = "import pkg.x.a; print(bool(pkg.x.__file__))"
    Trial(tmp_path, files).check(code, {12: "False", 13: "True"})


def test_a_module_may_replace_itself(tmp_path):
    files = {"pkg/__init__.py": "import sys\nsys.modules[__name__] = [@MAJOR@]"}
    Trial(tmp_path, files).check("import pkg; print(pkg)", "[@MAJOR@]")


@pytest.mark.parametrize(
    "source",
    [
        b"# coding: latin-1\nTEXT = '\xe9%d'",
        b"\xef\xbb\xbfTEXT = '\xc3\xa9%d'\r\nif TEXT:\r\n\tpass\r\n",
        b"from __future__ import (\n    annotations,\n)\nfrom os import *\nTEXT = '\\xe9' \\\n'%d'",
        b"TEXT = '\\xe9%d'\nif TEXT:\n\x0c    pass",
    ],
)
def test_any_source_text_survives(tmp_path, source):
    trial = Trial(tmp_path, {"top.py": lambda major: source % major})
    trial.check("import top; print(ascii(top.TEXT))", r"'\xe9@MAJOR@'")


def test_a_syntax_error_in_one_major_spares_the_other(tmp_path):
    trial = Trial(tmp_path, {"top.py": {12: "print(12)", 13: "print(13"}})
    assert trial.merged.run(12, "import top") == "12"
    assert "SyntaxError" in trial.merged.command(13, "-c", "import top").stderr


def test_any_number_of_majors(tmp_path):
    files = {
        "pkg/__init__.py": "",
        "pkg/a.py": "MAJOR = @MAJOR@",
        "pkg/b.py": {12: "MAJOR = 'old'", 13: "MAJOR = 'old'", 15: "MAJOR = 'new'"},
    }
    trial = Trial(tmp_path, files, majors=(12, 13, 15))
    code = "from pkg import a, b; print(a.MAJOR, b.MAJOR)"
    trial.check(code, {12: "12 old", 13: "13 old", 15: "15 new"})


def test_site_packages_under_data(tmp_path):
    files = {"@DATA@/purelib/pkg/__init__.py": "", "@DATA@/purelib/pkg/m.py": "MAJOR = @MAJOR@"}
    trial = Trial(tmp_path, files)
    trial.check("import pkg.m; print(pkg.m.MAJOR)", "@MAJOR@")
    assert "pkg-1.0.data/purelib/pkg.cu12/m.py" in trial.names


@pytest.mark.parametrize(
    "init", [None, "# old style\n__path__ = __import__('pkgutil').extend_path(__path__, __name__)"]
)
def test_two_merged_wheels_share_a_namespace(tmp_path, init):
    def project(name):
        files = {
            "ns/__init__.py": init,
            f"ns/{name}/__init__.py": "",
            f"ns/{name}/data.txt": "@MAJOR@",
            f"ns/{name}_leaf.py": "MAJOR = @MAJOR@",
        }
        return Trial(tmp_path / name, files, name=f"ns-{name}")

    one, two = project("one"), project("two")
    assert one.names & two.names == ({"ns/__init__.py"} if init else set())
    site = one.merged.install(two.result.wheel)
    code = """
        import pkgutil
        from ns import one_leaf, two_leaf
        print(one_leaf.MAJOR, two_leaf.MAJOR, pkgutil.get_data("ns.two", "data.txt"))
    """
    assert site.run(12, code) == "12 12 b'12'"


def test_a_script_that_differs_stays_a_script(tmp_path):
    script = {m: Executable(b"#!/usr/bin/env python3\nprint(%d)" % m) for m in (12, 13)}
    trial = Trial(tmp_path, {"pkg/__init__.py": "", "pkg/run-me.py": script})
    with zipfile.ZipFile(trial.result.wheel) as wheel:
        assert wheel.read("pkg/run-me.py").startswith(b"#!/usr/bin/env python3\n")
        assert wheel.getinfo("pkg/run-me.py").external_attr >> 16 & 0o777 == 0o755
    assert trial.merged.command(12, "merged/pkg/run-me.py").stdout == "12\n"


@pytest.mark.parametrize(
    "start",
    [
        "from __future__ import \\\n annotations",
        "from \\\n\t__future__  import division, \\\n annotations",
        "from __future__ import(  # why (not)\n annotations,\n)",
        '"Doc."; from __future__ import division; from __future__ import annotations',
    ],
)
def test_every_spelling_of_a_future_import(tmp_path, start):
    trial = Trial(tmp_path, {"pkg/__init__.py": "", "pkg/m.py": f"{start}\nX: Unknown = @MAJOR@"})
    trial.check("import pkg.m; print(pkg.m.X)", "@MAJOR@")


def test_other_distributions_modules_in_a_doubled_package(tmp_path):
    files = {"ns/__init__.py": "", "ns/a/__init__.py": "", "ns/a/data": "@MAJOR@"}
    trial = Trial(tmp_path, files | {"ns/a/new.py": {13: ""}, "ns/spaced/leaf.py": {13: ""}})
    guests = {"ns/b/__init__.py": "B = 1", "ns/a/plugin.py": "P = 2"}
    trial.install(make_wheel(tmp_path, guests, name="guest"))
    code = """
        import importlib.util, pkgutil, ns.b, ns.a.plugin
        print(ns.b.B, ns.a.plugin.P, *sorted(m.name for m in pkgutil.iter_modules(ns.a.__path__)))
        print(*(bool(importlib.util.find_spec(name)) for name in ("ns.a.new", "ns.spaced")))
    """
    trial.check(code, {12: "1 2 plugin\nFalse False", 13: "1 2 new plugin\nTrue True"})
