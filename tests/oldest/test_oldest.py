"""The oldest tier really runs on what is oldest, and every module loads there."""

import pkgutil
import tomllib
from importlib import import_module, metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from merge_wheels import read_manifest
from support.cache import OLD_BUILD_TOOLS
from support.projects import Wheelweld

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
LISTS = [PROJECT["dependencies"], *PROJECT["optional-dependencies"].values()]
DECLARED = [r for lines in LISTS for r in map(Requirement, lines) if r.name != "wheelweld"]
# Programs, and code that only a build environment or a merged wheel can import.
RUNS_ELSEWHERE = (".__main__", "._runtime", ".buildhooks.", ".programs.")


def lower_bound(requirement):
    return next((Version(s.version) for s in requirement.specifier if s.operator == ">="), None)


def test_every_dependency_has_a_lower_bound():
    assert [str(requirement) for requirement in DECLARED if not lower_bound(requirement)] == []


@pytest.mark.tier("oldest")
def test_every_dependency_is_at_its_lower_bound():
    """If not, the bound is untested: no such release exists, or another package forbids it."""
    here = [r for r in DECLARED if not r.marker or r.marker.evaluate()]
    installed = {
        requirement.name: Version(metadata.version(requirement.name)) for requirement in here
    }
    assert installed == {requirement.name: lower_bound(requirement) for requirement in here}


@pytest.mark.tier("oldest")
def test_packages_are_built_with_the_old_tools(sample, tmp_path):
    lines = OLD_BUILD_TOOLS.read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    built = Wheelweld(tmp_path).build(sample("cython-pxd"))
    built_with = read_manifest(built.wheel).stamps[13].built_with
    assert {name: built_with[name] for name in pins} == pins


@pytest.mark.tier("oldest")
@pytest.mark.parametrize("package", ["merge_wheels", "wheelweld"])
def test_every_module_imports(package):
    found = pkgutil.walk_packages(import_module(package).__path__, f"{package}.")
    names = [m.name for m in found if not any(part in m.name for part in RUNS_ELSEWHERE)]
    assert len(names) > 10
    for name in names:
        import_module(name)
