"""A monorepo: dependency order, siblings of the same major, and pure packages."""

import json

import pytest

from support.projects import write


@pytest.fixture
def monorepo(sample):
    return sample("siblings")


@pytest.mark.tier("slow")
def test_a_package_that_cimports_its_sibling(wheelweld, monorepo):
    built = wheelweld.build_all(monorepo / "packages/app")
    assert list(built) == ["helper", "six", "app"]
    assert built["helper"].wheel.name == "helper-1.0-py3-none-any.whl"
    assert len(built["helper"].reasons) == 1
    for major in (12, 13):
        value = built["app"].evaluate("app.value", "app", major, beside=[built["six"]])
        assert value == [major, major, 1]

    done = wheelweld.run("test", "app", "--json", cwd=monorepo, status=1)
    results = {(r["package"], r["major"]): r for r in json.loads(done.stdout)["results"]}
    assert [results["app", major]["tests"] for major in (12, 13)] == ["passed", "failed"]
    assert results["six", 12] | {"modules": 2, "tests": "not run"} == results["six", 12]
    assert "1 failed, 1 passed" in done.stderr
    assert not (monorepo / "dist").exists()

    done = wheelweld.run("test", "app", "--under=13", "--pytest=-k 'one and major'", cwd=monorepo)
    assert "1 passed, 1 deselected" in done.stderr
    assert "cu12: testing" not in done.stderr

    pxd = "cdef int major()\ncdef inline int number(): return 2"
    write(monorepo, {"packages/base/base/cuda.pxd": pxd})
    built = wheelweld.build_all(monorepo, "--cuda", "13")
    assert [built[name].reason for name in built] == [None, "base/cuda.pxd changed", "six changed"]
    assert built["app"].evaluate("app.value", "app", beside=[built["six"]]) == [13, 13, 2]


def test_an_undeclared_sibling_never_comes_from_the_index(wheelweld, monorepo):
    setup = 'from setuptools import setup\nsetup(py_modules=["helper"], setup_requires=["six"])'
    write(monorepo, {"packages/helper/setup.py": setup})
    said = wheelweld.refusal(monorepo / "packages/helper")
    assert "needs its sibling six, which would come from the index" in said


def test_a_module_that_does_not_import_fails_the_build_unless_it_is_skipped(wheelweld, monorepo):
    write(monorepo, {"packages/helper/helper.py": "import no_such_module"})
    build = ["build", "helper", "--import-all", "--cuda", "13"]
    done = wheelweld.run(*build, cwd=monorepo, status=1)
    assert "helper does not import beside cuda-bindings 13." in done.stderr
    assert "No module named 'no_such_module'" in done.stderr
    assert "list it under skip-imports" in done.stderr
    assert not (monorepo / "dist").exists()

    with (monorepo / "packages/helper/pyproject.toml").open("a") as pyproject_file:
        pyproject_file.write('\n[tool.wheelweld]\nskip-imports = ["help*"]\n')
    wheelweld.run(*build, cwd=monorepo)
    assert len(list(monorepo.glob("dist/helper-*.whl"))) == 1
