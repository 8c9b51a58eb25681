"""What `test`, `run` and `release` must agree on, since they share one flow."""

import json

import pytest

from merge_wheels import Stamp, merge, stamp_wheel
from support.projects import write
from support.wheels import make_wheel
from wheelweld.cli import main
from wheelweld.config.project import load_package
from wheelweld.config.versions import Cuda
from wheelweld.console import Progress
from wheelweld.environments.pythons import find_python
from wheelweld.errors import WheelweldError
from wheelweld.testing.flow import try_trial
from wheelweld.testing.testbed import Trial


def trial_of(folder, files, bindings, requires=()):
    """The wheel's floor for CUDA 13 is 13.0.3, where the versions file says 13.0.1."""
    plain = make_wheel(folder / "plain", files, requires=requires)
    stamps = [Stamp(12, "12.9", "12.9.4", "12.9.4"), Stamp(13, "13.0", "13.0.3", "13.0.3")]
    builds = [stamp_wheel(plain, stamp, folder / str(stamp.cuda_major)) for stamp in stamps]
    wheels = {load_package(folder): merge(builds, folder).wheel}
    return try_trial(
        Trial(wheels, Cuda(13, "13.0.2", "13.0.1"), bindings), find_python(), Progress()
    )


def test_the_floor_is_the_wheels_own_and_a_library_is_no_module(tmp_path):
    files = {"demo/__init__.py": "", "demo/kernels.sm90.so": "kernels", "demo/__main__.py": "1 / 0"}
    outcome = trial_of(tmp_path, files, "floor")
    assert outcome.bindings == "13.0.3"
    assert list(outcome.modules.values()) == [["demo"]]


@pytest.mark.tier("slow")
def test_the_newest_bindings_are_those_that_a_user_can_get(tmp_path):
    outcome = trial_of(tmp_path, {"demo/__init__.py": ""}, "newest", ["cuda-bindings<13.2"])
    assert outcome.bindings.startswith("13.1.")


@pytest.mark.parametrize(
    ("body", "verdict", "status"),
    [
        ("def test(): pytest.skip()", "skipped", 0),
        pytest.param("pytest.importorskip('absent')", "skipped", 0, marks=pytest.mark.tier("slow")),
        pytest.param("def test(): os._exit(0)", "failed", 1, marks=pytest.mark.tier("slow")),
        pytest.param("", "none", 0, marks=pytest.mark.tier("slow")),
    ],
)
def test_only_a_test_that_passed_makes_the_verdict_passed(sample, capfd, body, verdict, status):
    project = write(sample("pure"), {"tests/test_it.py": f"import os, pytest\n{body}"})
    assert main(["test", str(project), "--cuda=13", "--json"]) == status
    (result,) = json.loads(capfd.readouterr().out)["results"]
    assert result["tests"] == verdict


def test_a_failed_import_beside_the_floor_points_at_the_floor(tmp_path):
    files = {"demo/__init__.py": "from cuda.bindings.driver import cuDevSmResourceSplit"}
    with pytest.raises(WheelweldError, match=r"beside cuda-bindings 13\.0\.3") as caught:
        trial_of(tmp_path, files, "floor")
    assert "raise CUDA 13's bindings-floor" in caught.value.fix
