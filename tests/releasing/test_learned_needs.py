"""What a release takes from an earlier build that was seen to need more. Nothing is built."""

import sysconfig
from types import SimpleNamespace

import pytest

from support.projects import edit, write
from wheelweld.building.builder import ToolsUsed
from wheelweld.building.flow import Flow
from wheelweld.building.inputs import PackageSources
from wheelweld.building.spec import BuildSpec, Options
from wheelweld.building.toolkits import Toolkits
from wheelweld.config.project import find_project
from wheelweld.console import Progress
from wheelweld.cuda.toolkit import Toolkit
from wheelweld.environments.cache import cache_home
from wheelweld.errors import WheelweldError
from wheelweld.releasing import machine
from wheelweld.releasing.flow import release

pytestmark = pytest.mark.skipif(
    sysconfig.get_platform() != "linux-x86_64", reason="needs Linux on x86_64"
)


@pytest.fixture
def root(sample, tmp_path, monkeypatch):
    monkeypatch.setenv("WHEELWELD_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(machine, "python_of", lambda target: None)
    monkeypatch.setattr(Toolkits, "toolkit", lambda *_: Toolkit(cache_home(), "13.5"))
    return write(sample("c-module"), {"ci/versions.yml": "cuda: {13: {toolkit: 13.5.1}}"})


def sources_of(root):
    """As `build` has them, with the spec of their one build."""
    project = find_project(root)
    spec = BuildSpec(project.packages[0], project.versions.cuda[0].variant, "3.11")
    return PackageSources(project, Options(), root / "dist", Progress()), spec


def learn(sources, spec, *looked_for, complaint=""):
    toolkit = sources.toolkit(spec, frozenset())
    request = SimpleNamespace(spec=spec, toolkit=toolkit, components=frozenset(), cuda=None)
    return sources.learn(request, ToolsUsed([], {}, looked_for=looked_for), complaint)


def first_attempt_of_a_release(root, monkeypatch, **options):
    """The components and the added requirements that it gets."""
    got = []

    def run(flow, specs, builder):
        got.extend(flow.inputs.components(specs[0].package))
        got.extend(flow.inputs.with_torch(specs[0]).more_requires)
        raise WheelweldError("far enough")

    monkeypatch.setattr(Flow, "run", run)
    with pytest.raises(WheelweldError, match="far enough"):
        release(find_project(root), root / "dist", pythons=["3.11"], progress=Progress(), **options)
    return sorted(got)


def test_a_release_remembers_nvcc_alone_and_forgets_nothing(root, monkeypatch):
    sources, spec = sources_of(root)
    assert learn(sources, spec, "/usr/bin/nvcc") == ["nvcc"]
    assert learn(sources, spec, complaint="No module named 'torch'") == ["torch"]
    for _ in range(2):
        assert first_attempt_of_a_release(root, monkeypatch, builder="sysroot") == [
            "cudart",
            "nvcc",
        ]
    assert sources_of(root)[0].with_torch(spec).more_requires == ("torch",)

    edit(root / "setup.py", "setup(", "setup( ")
    assert first_attempt_of_a_release(root, monkeypatch, builder="sysroot") == ["cudart"]


@pytest.mark.parametrize(("builder", "use_cache"), [("cibuildwheel", True), ("sysroot", False)])
def test_not_in_a_container_nor_with_no_cache(root, monkeypatch, builder, use_cache):
    learn(*sources_of(root), "/usr/bin/nvcc")
    options = {"builder": builder, "use_cache": use_cache}
    assert first_attempt_of_a_release(root, monkeypatch, **options) == ["cudart"]


def test_a_build_that_waited_gets_what_another_has_learned(root, tmp_path):
    spec = sources_of(root)[1]
    flow = Flow(find_project(root), Options(), tmp_path, root / "dist", Progress())
    flow._side_by_side[spec.package] = 2
    waiting = flow._request(spec)
    learn(flow.inputs, spec, "/usr/bin/nvcc")

    def build(request, output_dir):
        raise WheelweldError(" ".join(sorted(request.components)))

    with pytest.raises(WheelweldError, match="cudart nvcc"):
        flow._build_with_all_it_needs(spec, waiting, SimpleNamespace(build=build), tmp_path)
