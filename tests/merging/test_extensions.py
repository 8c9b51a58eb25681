"""Real extension modules behave as in each major's own wheel."""

import pytest

from support.merging import Trial, make_inputs, refusal
from support.tiny_c import SUFFIX, extension, needs_compiler

pytestmark = needs_compiler

ABI3 = "-DPy_LIMITED_API=0x03090000"
# path -> module, and flags
KINDS = {
    f"pkg/sub/_ext{SUFFIX}": ("pkg.sub._ext",),
    f"pkg/_old{SUFFIX}": ("pkg._old", "-DSINGLE_PHASE"),
    "pkg/_stable.abi3.so": ("pkg._stable", ABI3),
    "pkg/_bare.so": ("pkg._bare",),
    f"pkg/compiled/__init__{SUFFIX}": ("pkg.compiled",),
    f"_top{SUFFIX}": ("_top",),
    f"_top_old{SUFFIX}": ("_top_old", "-DSINGLE_PHASE"),
    f"ns/_leaf{SUFFIX}": ("ns._leaf",),
    f"root/__init__{SUFFIX}": ("root",),
    f"whole/__init__{SUFFIX}": ("whole",),
    f"whole/_ext{SUFFIX}": ("whole._ext",),
}
MODULES = [kind[0] for kind in KINDS.values()]


def built(name, *flags):
    return lambda major: extension(name, major, *flags)


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    """Its `check` runs in the default layout too."""
    files = {path: built(*kind) for path, kind in KINDS.items()}
    files |= dict.fromkeys(["pkg/__init__.py", "pkg/sub/__init__.py", "pkg/compiled/child.py"], "")
    files |= {
        "pkg/_bare.py": "MAJOR = 'the source of the compiled module'",
        "pkg/_new.so": {13: extension("pkg._new", 13)},
        "pkg/_same.so": extension("pkg._same", 0),
        "root/child.py": "",
        "whole/data.txt": "@MAJOR@",
    }
    return Trial(tmp_path_factory.mktemp("trial"), files, compact=True)


def test_only_what_differs_is_stored_twice(trial):
    assert {f"pkg/sub/_ext.cu12{SUFFIX}", f"pkg/sub/_ext.cu13{SUFFIX}"} < trial.names
    assert {"pkg/_stable.cu12.abi3.so", "pkg/_bare.cu13.so", "pkg/sub/__init__.py"} < trial.names
    assert [name for name in trial.names if "_same" in name] == ["pkg/_same.so"]


@pytest.mark.parametrize("name", MODULES)
def test_import_reload_and_pickle(trial, name):
    trial.check(
        f"""
        import importlib, pickle, sys
        import {name} as m
        assert m is sys.modules[{name!r}] and type(m) is type(sys)
        assert m.__file__ == m.__spec__.origin and m.__file__.endswith(".so")
        before = dict(vars(m))
        assert importlib.reload(m) is m
        assert m.__file__ == m.__spec__.origin == before["__file__"] and m.Thing is before["Thing"]
        assert pickle.loads(pickle.dumps(m.Thing)) is m.Thing
        print(m.__name__, m.__spec__.name, m.MAJOR, m.RUNS, m.__doc__, end=" ")
        print((vars(m).keys() ^ before) - {{"__builtins__"}})
        """,
        f"{name} {name} @MAJOR@ 1 Compiled. set()",
    )


@pytest.mark.parametrize("name", MODULES)
def test_first_import_from_eight_threads(trial, name):
    trial.check(
        f"""
        import sys, threading, time
        sys.setswitchinterval(1e-6)
        seen = []
        def work(delay):
            time.sleep(delay)
            module = __import__({name!r}, fromlist=["Thing"])
            seen.append((module.MAJOR, module.RUNS, module.Thing, module))
        threads = [threading.Thread(target=work, args=[n * n * 3e-4]) for n in range(8)]
        [t.start() for t in threads], [t.join() for t in threads]
        print(len(seen), len(set(seen)), *seen[0][:2])
        """,
        "8 1 @MAJOR@ 1",
    )


def test_a_thread_that_caught_the_stub_works_on_the_real_module(trial):
    code = """
        import sys
        class Spy:
            def find_spec(self, name, *_):
                if name == "cuda.bindings": caught.append(sys.modules["_top"])
        caught = []
        sys.meta_path.insert(0, Spy())
        import _top
        stub, = caught
        stub.added = 1
        print(stub is _top, stub.MAJOR, _top.added, vars(stub) is vars(_top))
    """
    assert trial.merged.run(13, code) == "False 13 1 True"


def test_a_compiled_init_is_a_package(trial):
    code = "import pkg.compiled.child as a, root.child as b; print(a.__name__, b.__name__)"
    trial.check(code, "pkg.compiled.child root.child")


def test_listing_and_finding(trial):
    trial.check(
        """
        import importlib.util, pkgutil
        print(bool(importlib.util.find_spec("pkg._new")),
              importlib.util.find_spec("pkg._old").origin.endswith(".so"), end=" ")
        import pkg
        print(*(m.name for m in pkgutil.iter_modules(pkg.__path__)))
        """,
        {
            12: "False True _bare _old _same _stable compiled sub",
            13: "True True _bare _new _old _same _stable compiled sub",
        },
    )


def test_only_one_major_is_ever_mapped(trial):
    code = f"import {', '.join(MODULES)}; print(open('/proc/self/maps').read())"
    maps = trial.merged.run(12, code)
    assert ".cu12" in maps
    assert ".cu13" not in maps


def test_an_extension_is_no_main_module(trial):
    for site in (trial.plain[12], trial.merged):
        done = site.command(12, "-m", "pkg.sub._ext")
        assert done.returncode == 1
        assert "No code object available for pkg.sub._ext" in done.stderr
    assert "cannot be directly executed" in trial.merged.command(12, "-m", "_top").stderr


def test_loading_from_a_spec(trial):
    code = """
        import importlib.util as util
        spec = util.find_spec("_top")
        module = util.module_from_spec(spec)
        spec.loader.exec_module(module)
        print(module.MAJOR)
    """
    trial.check(code, "@MAJOR@")


def test_a_single_input_still_guards_its_major(tmp_path):
    trial = Trial(tmp_path, {f"_top{SUFFIX}": built("_top")}, majors=[12])
    trial.check("import _top; print(_top.MAJOR)", "12")
    assert "has builds for CUDA 12, but" in trial.merged.command(13, "-c", "import _top").stderr


def test_a_wrong_machine_is_refused_whatever_the_tag_says(tmp_path):
    def for_machine(major):
        data = extension("_top", major)
        return data[:18] + {12: b"\x3e\0", 13: b"\xb7\0"}[major] + data[20:]

    message = refusal(make_inputs(tmp_path, {f"_top{SUFFIX}": for_machine}), tmp_path)
    assert "the architecture of their extensions" in message


@pytest.mark.parametrize(("package", "child"), [("whole", "_ext"), ("root", "child")])
def test_a_submodule_is_imported_while_another_thread_runs_the_packages_stub(trial, package, child):
    code = f"""
        import sys, threading
        from importlib import import_module
        from importlib.machinery import SourceFileLoader
        get_code = SourceFileLoader.get_code
        def interrupted(loader, name):
            if name == "{package}":
                other = threading.Thread(target=import_module, args=["{package}.{child}"])
                other.start(), other.join()
            return get_code(loader, name)
        SourceFileLoader.get_code = interrupted
        import {package} as package
        print(package.MAJOR, package.{child}.__file__.startswith(package.__path__[0] + "/"))
    """
    assert trial.merged.run(12, code) == "12 True"


def test_a_package_that_a_pth_file_puts_on_the_path(tmp_path):
    files = {
        "vendor.pth": "vendor/python",
        "vendor/python/lib/__init__.py": "",
        "vendor/python/lib/_a.so": built("lib._a"),
        "vendor/python/lib/b.py": "MAJOR = @MAJOR@",
    }
    code = """
        import site, sys
        site.addsitedir(sys.path[1])
        from lib import _a, b
        print(_a.__name__, _a.MAJOR, b.__name__, b.MAJOR, "vendor" in str([*sys.modules]))
    """
    Trial(tmp_path, files).check(code, "lib._a @MAJOR@ lib.b @MAJOR@ False")


@pytest.mark.parametrize("name", ["_top", "_top_old", "pkg._old", "root"])
def test_importing_again_after_removal_from_sys_modules(trial, name):
    code = f"import sys, {name}\ndel sys.modules[{name!r}]\nimport {name} as m\nprint(m.MAJOR)"
    trial.check(code, "@MAJOR@")
