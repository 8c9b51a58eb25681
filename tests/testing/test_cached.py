"""A cached testbed holds what a fresh one would."""

import pytest

from merge_wheels import Stamp, stamp_wheel
from support.projects import write
from support.wheels import make_wheel
from wheelweld.config.project import load_package
from wheelweld.config.versions import Cuda
from wheelweld.console import PlainProgress
from wheelweld.environments.pythons import find_python
from wheelweld.testing.cached import cached_testbed
from wheelweld.testing.testbed import Trial


@pytest.fixture
def use(tmp_path, monkeypatch, capsys):
    """Each call gives the files in site-packages and what was said."""
    for name, versions in {"pytest": ["99"], "helper": ["1", "2"]}.items():
        for version in versions:
            make_wheel(tmp_path / "index", {f"{name}.py": version}, name=name, version=version)
    monkeypatch.setenv("WHEELWELD_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    monkeypatch.setenv("UV_FIND_LINKS", str(tmp_path / "index"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    python = find_python()

    def use(files=None, requires=(), group=(), refresh=False, then=lambda site: None):
        write(tmp_path, {"demo/pyproject.toml": f"[dependency-groups]\ntest = {list(group)}"})
        plain = make_wheel(tmp_path / "plain", files or {"demo.py": "1"}, requires=requires)
        wheel = stamp_wheel(plain, Stamp(13, "13.0", None, None), tmp_path / "stamped")
        package = load_package(tmp_path / "demo")
        trial = Trial({package: wheel}, Cuda(13, "13.0.2"), tested=[package])
        with cached_testbed(trial, python, PlainProgress(), use="test", refresh=refresh) as testbed:
            found = {
                file.stem: file.read_text() for file in testbed.site_packages.glob("[a-z]*.py")
            }
            then(testbed.site_packages)
        return found, capsys.readouterr().err.partition(" ...")[0]

    return use


FIRST = {"demo": "1", "pytest": "99"}


def test_nothing_is_installed_until_a_wheel_changes(use):
    assert use({"demo.py": "1", "old.py": ""}) == (FIRST | {"old": ""}, "cu13: install")
    assert use({"demo.py": "1", "old.py": ""}) == (FIRST | {"old": ""}, "")
    assert use({"demo.py": "2"}) == (FIRST | {"demo": "2"}, "cu13: install")
    task = use({"demo.py": "2"}, refresh=True)[1]
    assert task == "cu13: install, as --refresh or --no-cache was given"


@pytest.mark.tier("slow")
def test_requirements_come_and_go(use, tmp_path, monkeypatch):
    assert use(requires=["helper<2"])[0] == FIRST | {"helper": "1"}
    assert use() == (FIRST, "cu13: install, as a package's metadata changed")
    found, said = use(group=["helper"])
    assert (found["helper"], said) == ("2", "cu13: install, as the test requirements changed")
    monkeypatch.setenv("UV_CONSTRAINT", str(write(tmp_path, {"c.txt": "helper<2"}) / "c.txt"))
    assert use(group=["helper"])[0]["helper"] == "1"


def test_bindings_that_only_a_dependency_needs_are_of_the_major(use, tmp_path):
    index = tmp_path / "index"
    make_wheel(index, {"user.py": ""}, name="user", requires=["cuda-bindings"])
    for version in ("13.1", "14.0"):
        make_wheel(index, {"bindings.py": version}, name="cuda-bindings", version=version)
    assert use(group=["user"])[0]["bindings"] == "13.1"


def test_what_was_done_to_it_is_undone(use):
    use(then=lambda site: (site / "added.py").touch())
    said = "cu13: install, as files in the environment changed"
    assert use(then=lambda site: (site / "pytest.py").write_text("edited")) == (FIRST, said)
    assert use() == (FIRST, said)
    assert use(refresh=True)[0] == FIRST  # though uv's cache still has the edit


@pytest.mark.tier("slow")
def test_a_requirement_from_a_path_is_never_taken_on_trust(use, tmp_path):
    for text in ("one", "two"):
        wheel = make_wheel(tmp_path / "local", {"local.py": text}, name="local", version="1")
        assert use(group=[f"local @ {wheel.as_uri()}"])[0]["local"] == text
