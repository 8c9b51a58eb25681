"""Which targets a package is built for, and which its pure wheel stands for. No backend runs."""

import sysconfig

import pytest

from support.projects import write
from support.wheels import make_wheel
from wheelweld.building.builder import PureWheelError
from wheelweld.building.builders.sysroot.builder import SysrootBuilder
from wheelweld.building.flow import Flow
from wheelweld.building.results import BuiltWheel
from wheelweld.config.platforms import PLATFORMS
from wheelweld.config.project import find_project
from wheelweld.console import Progress
from wheelweld.errors import WheelweldError
from wheelweld.releasing import assembly, flow, machine, verification
from wheelweld.releasing.flow import join, release

pytestmark = pytest.mark.skipif(
    sysconfig.get_platform() != "linux-x86_64", reason="needs Linux on x86_64"
)

X86, ARM, WINDOWS = "linux-64", "linux-aarch64", "win-64"
PLATFORM_TAGS = {X86: "manylinux_2_28_x86_64", ARM: "manylinux_2_28_aarch64", WINDOWS: "win_amd64"}
PURE = "demo-1.0-py3-none-any.whl"


class Checkout:
    """Its packages compile for the targets in `compiles`, by their labels or platforms."""

    def __init__(self, root, monkeypatch):
        self.root, self.compiles, self.builds, self.here = root, {}, [], PLATFORMS[X86]
        monkeypatch.setenv("WHEELWELD_CACHE_DIR", str(root / "dist/cache"))
        monkeypatch.setattr(Flow, "run", lambda _, *arguments: self._run(*arguments))
        monkeypatch.setattr(flow, "import_everything", lambda *_, **__: {})
        monkeypatch.setattr(verification, "variant_faults", lambda *_: [])  # nothing is merged
        monkeypatch.setattr(machine, "python_of", lambda target: None)
        monkeypatch.setattr(machine, "_is_emulated", lambda platform: False)
        for module in (assembly, flow, machine):
            monkeypatch.setattr(module, "host_platform", lambda: self.here)

    def declare(self, *platforms):
        versions = "cuda: {13: {toolkit: 13.5.1}}\npython: [3.11, 3.12]\nplatforms: "
        write(self.root, {"ci/versions.yml": f"{versions}[{', '.join(platforms)}]"})

    def add(self, name, *compiles, files=(), settings=""):
        self.compiles[name] = set(compiles)
        pyproject = f"[project]\nname = '{name}'\nversion = '1.0'\n"
        pyproject += f"[tool.wheelweld]\nsdist = false\n{settings}"
        write(
            self.root / "packages" / name, {"pyproject.toml": pyproject, **dict.fromkeys(files, "")}
        )

    def release(self, part="whole", **options):
        folder = self.root / "dist/parts" / part
        return release(find_project(self.root), folder, progress=Progress(), **options)

    def release_on(self, platform):
        self.here = PLATFORMS[platform]
        return self.release(platform, platforms=[platform])

    def join(self):
        folders = self.root / "dist/parts", self.root / "dist/joined"
        return join(find_project(self.root), *folders, progress=Progress())

    def _run(self, specs, builder):
        spec, folder = specs[0], self.root / "dist/built" / str(len(self.builds))
        self.builds.append(spec)
        name, platform = spec.package.name, (spec.platform or self.here).name
        if not self.compiles[name].isdisjoint([platform, f"{platform}/{spec.python}"]):
            abi = "cp" + spec.python.replace(".", "")
            tag = f"{abi}-{abi}-{PLATFORM_TAGS[platform]}"
        elif spec.platform and not (isinstance(builder, SysrootBuilder) and builder._accept_pure):
            raise PureWheelError("nothing is compiled")
        else:
            tag = "py3-none-any"
        wheel = make_wheel(folder, {f"{name}.py": ""}, name=name, tag=tag)
        return [BuiltWheel(spec.package, wheel, ())]


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    return Checkout(tmp_path, monkeypatch)


def served(result, name="demo"):
    """The tags of the wheel that each target installs."""
    return {
        label: entry["file"].removesuffix(".whl").split("-", 2)[2]
        for entry in result.manifest["files"]
        for label in entry["imports"]
        if entry["package"] == name
    }


@pytest.mark.parametrize(
    ("files", "settings", "builds"),
    [([], "", 1), (["kernel.cu"], "per-major = false", 1), ([], "per-major = true", 2)],
)
def test_a_pure_package_is_one_wheel_from_one_machine(checkout, files, settings, builds):
    checkout.declare(X86, ARM, WINDOWS)
    checkout.add("demo", files=files, settings=settings)
    result = checkout.release()
    assert (result.complete, len(checkout.builds)) == (True, builds)
    assert [entry["file"] for entry in result.manifest["files"]] == [PURE]
    assert f"taken to be pure on {ARM} and {WINDOWS} with no build there: demo" in result.notes


@pytest.mark.parametrize("compiles", [X86, ARM, f"{X86}/3.12", f"{ARM}/3.11"])
def test_one_that_looks_compiled_is_built_for_each_target(checkout, compiles):
    checkout.declare(X86, ARM)
    checkout.add("demo", compiles, files=["fast.c"])
    result = checkout.release()
    assert result.complete
    tags = served(result)
    assert len(tags) == 4
    for label, tag in tags.items():
        assert (tag != "py3-none-any") == label.startswith(compiles)
    assert not any("taken to be pure" in note for note in result.notes)


@pytest.mark.parametrize("compiles", [[WINDOWS], []])
def test_its_pure_wheel_does_not_stand_for_a_system_that_is_out_of_reach(checkout, compiles):
    checkout.declare(X86, WINDOWS)
    checkout.add("demo", *compiles, files=["fast.c"])
    result = checkout.release()
    assert not result.complete
    assert "release --platform win-64 --python 3.11 3.12" in result.notes[-1]
    with pytest.raises(WheelweldError, match=r"may compile for win-64, Python 3\.11"):
        checkout.join()

    checkout.release_on(WINDOWS)
    tags = served(checkout.join())
    assert tags[f"{X86}/3.12"] == "py3-none-any"
    assert tags[f"{WINDOWS}/3.12"] == ("cp312-cp312-win_amd64" if compiles else "py3-none-any")


def test_the_join_learns_from_one_part_that_a_package_compiles(checkout):
    checkout.declare(X86, ARM, WINDOWS)
    checkout.add("demo", WINDOWS)
    checkout.release_on(X86)
    checkout.release_on(WINDOWS)
    with pytest.raises(WheelweldError, match="may compile for linux-aarch64") as refusal:
        checkout.join()
    assert "win-64" not in str(refusal.value)

    checkout.release_on(ARM)
    joined = checkout.join()
    assert {tag.rpartition("-")[2] for tag in served(joined).values()} == {"any", "win_amd64"}
    assert served(joined)[f"{WINDOWS}/3.11"] == "cp311-cp311-win_amd64"


@pytest.mark.parametrize("others", [[], [WINDOWS]])
def test_a_late_need_of_cibuildwheel_leaves_a_platform_to_another_part(checkout, others):
    checkout.declare(X86, ARM, *others)
    checkout.add("early", X86, ARM, files=["fast.c"])
    checkout.add("late", X86, ARM, settings="builder = 'cibuildwheel'")
    result = checkout.release()
    assert not result.complete
    assert set(served(result, "early")) == set(served(result, "late"))
    assert not list(result.folder.glob("*aarch64*"))
    assert len(list(result.folder.glob("*x86_64.whl"))) == 4
    assert any(f"release --platform {ARM} --python 3.11 3.12" in note for note in result.notes)
