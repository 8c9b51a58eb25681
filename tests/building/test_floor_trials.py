"""What a build says of its floor, for each way in which a trial can end. Nothing is installed."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from merge_wheels import Stamp, Variant
from support.projects import write
from support.wheels import make_wheel
from wheelweld.building import floors
from wheelweld.building.spec import BuildSpec, Options
from wheelweld.config.platforms import PLATFORMS
from wheelweld.config.project import load_package
from wheelweld.console import Progress
from wheelweld.environments.uv import UnresolvableError

OLD, OWN = "13.0.3", "13.0.9"  # torch's pin, and the bindings that the build had
BOTH = {OLD, OWN}
UNPROVED = f"is {OLD}, which torch pins, though that is not proved, as "


@pytest.mark.parametrize(
    ("installs", "imports", "platform", "said"),
    [
        (BOTH, BOTH, None, f"is {OLD}, which torch pins, as the build works beside it"),
        ({OWN}, BOTH, None, f"Beside {OLD}, which torch pins, its requirements cannot be"),
        (BOTH, {OWN}, None, f"Beside {OLD}, which torch pins, demo does not import"),
        ((), (), None, f"{UNPROVED}its requirements cannot be installed beside {OLD} or {OWN}"),
        (BOTH, (), None, f"{UNPROVED}beside {OWN} too, demo does not import"),
        (BOTH, BOTH, "other", f"{UNPROVED}the wheel cannot be imported on this machine"),
    ],
)
def test_only_an_import_proves_a_floor(tmp_path, monkeypatch, installs, imports, platform, said):
    installed = []

    def install(environment, wanted, *_, **__):
        installed.append(wanted[0].partition("==")[2])
        if installed[-1] not in installs:
            raise UnresolvableError("no solution")

    def failures(*_):
        return {} if installed[-1] in imports else {"demo": "demo does not import"}

    def oldest_release(specifier, *_, **__):
        return SimpleNamespace(version=OWN if OWN in specifier else OLD)

    monkeypatch.setenv("WHEELWELD_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(floors, "temporary_environment", nullcontext)
    monkeypatch.setattr(floors, "_failures", failures)
    monkeypatch.setattr(floors, "oldest_release", oldest_release)
    monkeypatch.setattr(floors, "newer_name", lambda *_: None)
    package = load_package(write(tmp_path / "demo", {"pyproject.toml": "[project]\nname = 'demo'"}))
    other = next(one for one in PLATFORMS.values() if one != floors.host_platform())
    options = Options()
    request = SimpleNamespace(
        spec=BuildSpec(package, Variant(13), options.pythons[0].version, platform and other),
        cuda=SimpleNamespace(floor=None),
        snapshot=SimpleNamespace(paths=[]),
        resolver=SimpleNamespace(install=install, fingerprint=""),
        sibling_wheels=[],
        label="demo",
        dev=False,
    )
    stamp, wheel = Stamp(13, "13.0", OWN, "13.0.0"), make_wheel(tmp_path, {"demo/__init__.py": ""})
    for _ in ("tried", "cached"):
        installed.clear()
        _, (note,) = floors.settle_floor(None, request, stamp, wheel, options, Progress())
        assert said in note
    assert not installed
