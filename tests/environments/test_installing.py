"""What is installed is sound, and our own wheels stay out of uv's cache."""

import subprocess
import time

import pytest

from support.projects import write
from support.wheels import make_wheel
from wheelweld.environments.cached import CachedEnvironment
from wheelweld.environments.installing import install_verified
from wheelweld.environments.pythons import find_python
from wheelweld.environments.uv import UnreadableCacheError, run_uv
from wheelweld.environments.virtual import pinned_by_file, temporary_environment
from wheelweld.errors import WheelweldError
from wheelweld.testing.jobs.lock import install_lock, lock_installed


@pytest.fixture(autouse=True)
def index(tmp_path, monkeypatch):
    for name in ("helper", "demo"):
        make_wheel(tmp_path / "index", {f"{name}.py": "WORD = 'index'"}, name=name, version="1")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "index"))


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_an_edit_leaves_nothing_in_uvs_cache(tmp_path):
    python = find_python()

    def edit_and_install(word):
        folder = tmp_path / f"edit {word}é%20"
        demo = make_wheel(folder, {"demo.py": word}, requires=["sibling", "helper"])
        others = [make_wheel(folder, {f"{n}.py": word}, name=n) for n in ("sibling", "unused")]
        write(folder, {"pins.txt": "\n".join(map(pinned_by_file, others))})
        with temporary_environment(python) as environment:
            pins = (folder / "pins.txt").as_uri()
            environment.install([pinned_by_file(demo)], "--constraint", pins, purpose="install")
            assert list(environment.installed()) == ["demo", "helper", "sibling"]
            lock = lock_installed(environment, python, [], [], {})
        with temporary_environment(python) as environment:
            install_lock(environment, lock)
            assert (environment.site_packages / "sibling.py").read_text() == word
        return lock

    with temporary_environment(python) as environment:  # the user's own entry, of the same name
        environment.install(["demo"], purpose="install")
    users = files_in(next(tmp_path.glob("uv/archive-*")))
    edit_and_install("one")
    before = files_in(tmp_path / "uv")
    lock = edit_and_install("two")
    assert files_in(tmp_path / "uv").keys() == before.keys()
    assert b"one" not in before.values()
    assert users.items() <= files_in(tmp_path / "uv").items()

    make_wheel(lock.packages["demo"].file.parent, {"demo.py": "another"})
    with temporary_environment(python) as other, pytest.raises(WheelweldError, match="Hash mism"):
        install_lock(other, lock)


def test_a_file_that_a_removed_package_had_too_is_installed(tmp_path):
    old, new = (make_wheel(tmp_path, {"ns/__init__.py": ""}, name=name) for name in ("old", "new"))
    with temporary_environment(find_python()) as environment:
        for wheel in (old, new):
            environment.install([pinned_by_file(wheel), "helper"], "--exact", purpose="install")
        assert list(environment.installed()) == ["helper", "new"]
        assert (environment.site_packages / "ns/__init__.py").exists()


@pytest.mark.parametrize("name", ["helper.py", "WHEEL", "METADATA"])
def test_damage_that_reached_uvs_cache_does_not_come_back(name):
    with temporary_environment(find_python()) as environment:
        environment.install(["helper"], "--link-mode=hardlink", purpose="install")
        file = next(environment.site_packages.rglob(name))
        sound = file.read_bytes()
        file.write_bytes(b"")
    with temporary_environment(find_python()) as environment:
        environment.install(["helper"], "--link-mode=hardlink", purpose="install")
        assert file.read_bytes() == sound


def test_damage_that_a_failed_install_has_put_in_is_replaced():
    calls = []

    def install(*options):
        calls.append(options)
        if len(calls) == 1:
            raise UnreadableCacheError("Failed to install: demo")
        run_uv("pip", "install", "-p", environment.python, *options, "helper", purpose="install")

    with temporary_environment(find_python()) as environment:
        environment.install(["helper"], purpose="install")
        (environment.site_packages / "helper.py").write_text("damaged")
        install_verified(environment.site_packages, install)
        assert (environment.site_packages / "helper.py").read_text() == "WORD = 'index'"


@pytest.mark.parametrize("seen_before", [False, True])
def test_damaged_bytecode_is_removed_and_sound_bytecode_is_not(tmp_path, seen_before):
    def cached():
        return CachedEnvironment(tmp_path / "env", find_python(), {})

    with cached().changing(anew=True) as environment:
        environment.install(["helper", "demo"], purpose="install")
    subprocess.run([environment.python, "-I", "-c", "import helper, demo"], check=True)
    if seen_before:
        assert cached().why_stale() is None
    time.sleep(0.011)  # the file system's clock may tick as seldom as this
    bytecode = next(environment.site_packages.glob("__pycache__/helper.*"))
    bytecode.write_bytes(bytecode.read_bytes()[:20])
    assert cached().why_stale() is None
    assert not bytecode.exists()
    assert list(environment.site_packages.glob("__pycache__/demo.*"))


def test_an_environment_whose_change_failed_is_gone(tmp_path):
    def cached(key=1):
        return CachedEnvironment(tmp_path / "env", find_python(), {"the key": key})

    first = cached()
    with first.changing(anew=True):
        first.filled_from["requirements"] = ["none"]
    second = cached()
    assert (second.why_stale(), second.filled_from) == (None, {"requirements": ["none"]})
    assert cached(key=2).why_stale() == "the key changed"
    with second.changing():
        pass
    assert cached().identity == second.identity != first.identity
    with pytest.raises(WheelweldError), cached().changing() as environment:
        environment.install(["missing"], purpose="install")
    assert cached().why_stale() == "the environment is gone"
