"""Which bindings a job gets, which torch counts as the right one, and which GPU will do."""

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from wheelweld.cuda.bindings import bindings_to_test
from wheelweld.cuda.devices import Gpu, _driver_of
from wheelweld.matrix.jobs import Job
from wheelweld.testing.jobs.fitting import describe_gpus, gpu_fault
from wheelweld.testing.jobs.releases import loading_faults, torch_fault
from wheelweld.testing.requirements import pin_on

RELEASES = ["12.8.0", "12.9.1", "12.9.4", "12.9.7", "13.0.1", "13.0.3", "13.2.0", "13.5.1"]


def job(**values):
    return Job({"CUDA_VER": "13.0.2"} | values, place=None)


@pytest.mark.parametrize(
    ("values", "floor", "torch_pin", "expected"),
    [
        ({}, None, None, ["13.0.1", "13.0.3"]),
        ({}, "13.0.3", None, ["13.0.3"]),
        ({"CUDA_VER": "13.2"}, "13.0.3", None, ["13.2.0"]),
        ({"CUDA_VER": "12.6.3"}, "12.9.4", None, ["12.9.4", "12.9.7"]),
        ({"CUDA_VER": "13.5.1"}, "13.0.3", "==13.0.3", ["13.0.3"]),
        ({"CUDA_VER": "13.2.1"}, "13.0.3", ">=13.0.3,<14", ["13.2.0"]),
        ({"CUDA_VER": "12.8.1"}, None, ">=12.9.4,<13", ["12.9.4", "12.9.7"]),
        ({"BINDINGS": "newest"}, "13.0.3", None, ["13.0.3", "13.2.0", "13.5.1"]),
        ({}, "13.2.0", "==13.0.3", []),
    ],
)
def test_bindings_follow_the_toolkit_unless_the_floor_or_torch_forbids(
    values, floor, torch_pin, expected
):
    row, pin = job(**values), torch_pin and SpecifierSet(torch_pin)
    allowed = bindings_to_test(row["BINDINGS"], row["CUDA_VER"], floor, pin)
    assert list(allowed.filter(RELEASES)) == expected


def test_only_a_pin_that_applies_here_counts():
    lines = ["cuda-bindings==1; os_name == 'other'", "cuda-bindings==2; extra == 'all'"]
    assert pin_on(map(Requirement, lines), "cuda-bindings") is None
    assert pin_on(map(Requirement, [*lines, "cuda_bindings==3"]), "cuda-bindings") == "==3"


@pytest.mark.parametrize(
    ("wanted", "build", "version", "cuda", "right"),
    [
        ("2.9.1", "cpu", "2.9.1+cpu", None, True),
        ("2.9.1", "cpu", "2.9.1.post300", None, True),
        ("2.9", "cu126", "2.9.1+cu126", "12.6", True),
        ("latest", "cu130", "2.15.0.dev1+cu130", "13.0", True),
        ("2.9.1", "cpu", "2.9.1", "12.8", False),
        ("2.9.1", "cu130", "2.9.1+cpu", None, False),
        ("2.9.1", "cu126", "2.9.1", "12.8", False),
        ("2.1", "cpu", "2.14.1", None, False),
    ],
)
def test_the_right_torch(wanted, build, version, cuda, right):
    assert (torch_fault(job(TORCH_VER=wanted, TORCH_CUDA=build), version, cuda) is None) == right


def test_the_wrong_bindings_and_numba_cuda_are_both_named():
    loaded = {"cuda-bindings": "12.9.4", "numba-cuda": "0.29.0", "numba.cuda": "numba/cuda.py"}
    assert list(loading_faults(job(NUMBA_CUDA="0.30"), SpecifierSet("==13.0.*"), loaded)) == [
        "the job asks for cuda-bindings ==13.0.*, not 12.9.4",
        "the job asks for numba-cuda 0.30, not 0.29.0",
        "numba.cuda is numba's own, not numba-cuda",
    ]


@pytest.mark.parametrize(
    ("count", "gpus", "fault"),
    [
        ("1", [Gpu("RTX 3050", (8, 6), 13)], None),
        ("1", [], "needs a GPU, and this machine has none"),
        ("2", [Gpu("L4", (8, 9), 13)], "needs 2 GPUs, and this machine has 1"),
        ("1", [Gpu("L4", (8, 9), 12)], "driver runs CUDA 12 at most"),
        ("1", [Gpu("V100", (7, 0), 13)], "CUDA 13 has dropped the GPU V100"),
    ],
)
def test_any_gpu_that_the_major_supports_will_do(count, gpus, fault):
    found = gpu_fault(job(GPU="h100", GPU_COUNT=count), gpus)
    assert fault in found if fault else found is None


@pytest.mark.parametrize(
    ("wanted", "nvidia_smi", "fault"),
    [
        ({"DRIVER_MODE": "TCC", "DRIVER": "596.36"}, "596.36, TCC", None),
        ({"DRIVER_MODE": "TCC"}, "596.36, MCDM", "driver mode TCC, and this machine has MCDM"),
        ({"DRIVER_MODE": "TCC"}, "596.36, [N/A]", "nvidia-smi does not tell this machine's"),
        ({"DRIVER": "580.65.6"}, "580.65.06, [N/A]", None),
        ({"DRIVER": "580.6"}, "580.65.06, [N/A]", "driver 580.6, and this machine has 580.65.06"),
        ({"DRIVER": "580"}, "No devices were found", "nvidia-smi does not tell this machine's"),
        ({"DRIVER": "earliest"}, "", None),
    ],
)
def test_the_driver_and_its_mode_must_be_the_jobs(monkeypatch, wanted, nvidia_smi, fault):
    monkeypatch.setattr("wheelweld.process.run", lambda command: f"{nvidia_smi}\n")
    gpu = Gpu("L4", (8, 9), 13, *_driver_of("0000:3B:00.0"))
    found = gpu_fault(job(GPU="l4", **wanted), [gpu])
    assert found.endswith(fault) if fault else found is None


def test_the_record_has_each_gpus_mode():
    gpus = [Gpu("L4", (8, 9), 13, "596.36", "TCC"), Gpu("T4", (7, 5), 13, "596.36", "WDDM")]
    assert describe_gpus(gpus) == {"gpu": "L4, T4", "driver": "596.36", "driver-mode": "TCC, WDDM"}
