"""From the versions file to each tool."""

import subprocess

import pytest

from support.projects import write
from wheelweld.config.platforms import PLATFORMS
from wheelweld.config.versions import load_versions
from wheelweld.cuda import layout
from wheelweld.cuda.gpus import capability_of
from wheelweld.cuda.kernels import Kernels, architectures_for, architectures_for_dev
from wheelweld.errors import WheelweldError


@pytest.fixture
def cuda_13(tmp_path):
    def load(listed=None):
        more = f"\n    architectures: {listed}" if listed is not None else ""
        write(tmp_path, {"versions.yml": f"cuda:\n  13:\n    toolkit: 13.5.1{more}\n"})
        return load_versions(tmp_path / "versions.yml").select(["13.4"])[0]

    return load


def names(architectures):
    return " ".join(map(str, architectures))


@pytest.mark.parametrize(
    "listed",
    [
        "[sm_80, sm_90a, sm_120, compute_120]",
        "[120-virtual, 120-real, 90a, 80, 80]",
        "[8.0, 9.0a, 12.0+PTX]",
    ],
)
def test_each_tools_spelling_is_read_and_written(cuda_13, listed):
    assert Kernels(cuda_13(listed).architectures).defaults() == {
        "CUDAARCHS": "80-real;90a-real;120-real;120-virtual",
        "FORCE_CUDA": "1",
        "TORCH_CUDA_ARCH_LIST": "8.0;9.0a;12.0+PTX",
        "WHEELWELD_NVCC_ARCHITECTURES": "-gencode=arch=compute_80,code=sm_80 "
        "-gencode=arch=compute_90a,code=sm_90a -gencode=arch=compute_120,code=sm_120 "
        "-gencode=arch=compute_120,code=compute_120",
    }


@pytest.mark.parametrize("listed", ["[]", "", "[h100]", "[9]", "80;90", "[sm_90b]", "{sm: 90}"])
def test_a_bad_list_is_refused_at_its_line(cuda_13, listed):
    with pytest.raises(WheelweldError, match=r"versions\.yml:4: "):
        cuda_13(listed)


def test_what_the_toolkit_cannot_compile_is_refused(cuda_13):
    with pytest.raises(WheelweldError, match=r"CUDA 13\.5 cannot compile for sm_70"):
        architectures_for(cuda_13("[70, 80]"), "13.5", PLATFORMS["linux-64"])


@pytest.mark.parametrize(
    ("toolkit", "platform", "default"),
    [
        ("12.6", "win-64", "sm_70 sm_75 sm_80 sm_86 sm_90 compute_90"),
        ("13.0", "linux-aarch64", "sm_75 sm_80 sm_86 sm_90 sm_100 sm_110 sm_120 compute_120"),
    ],
)
def test_the_default_follows_the_toolkit(cuda_13, toolkit, platform, default):
    assert names(architectures_for(cuda_13(), toolkit, PLATFORMS[platform])) == default


@pytest.mark.parametrize(
    ("listed", "gpus", "chosen"),
    [
        (None, [], "sm_80"),
        (None, [(7, 0)], "sm_80"),
        (None, [(8, 9), (9, 0), (8, 9)], "sm_89 sm_90"),
        ("[90a, 100]", [], "sm_90a"),
        ("[80, 90a, 100]", [(9, 0)], "sm_90a"),
        ("[90a]", [(12, 0)], "sm_120"),
    ],
)
def test_dev_compiles_for_this_machine(cuda_13, listed, gpus, chosen):
    assert names(architectures_for_dev(cuda_13(listed), "13.5", gpus)) == chosen


@pytest.mark.parametrize(
    ("name", "capability"),
    [
        ("a10g", (8, 6)),
        ("a100-80gb", (8, 0)),
        ("nvidia-l40s", (8, 9)),
        ("geforce-rtx-4090", (8, 9)),
        ("rtx-6000-ada", (8, 9)),
        ("rtx-pro-6000", (12, 0)),
        ("sm_103", (10, 3)),
        ("a1000000", None),
    ],
)
def test_names_of_gpus(name, capability):
    assert capability_of(name) == capability


@pytest.mark.parametrize(
    ("arguments", "variables", "added"),
    [
        (["-c", "a b.cu"], {}, ["-ccbin", "/a b/g++", "-one", "-two"]),
        (["-c", "-Xcompiler=-march=native", "-DE"], {}, ["-ccbin", "/a b/g++", "-one", "-two"]),
        (["-arch", "sm_90", "-ccbin=g++"], {}, []),
        (["--generate-code=arch=compute_90,code=[sm_90]"], {}, ["-ccbin", "/a b/g++"]),
        (["-c"], {"NVCC_APPEND_FLAGS": "-gencode x --compiler-bindir y"}, []),
        (["--options-file", "flags.rsp"], {}, []),
        (["-ptx", "k.cu"], {}, ["-ccbin", "/a b/g++"]),
    ],
)
def test_a_bare_call_gets_only_what_it_does_not_name(tmp_path, arguments, variables, added):
    files = {
        "bin/nvcc.real": '#!/bin/sh\nprintf "%s\\n" "$@"',
        "flags.rsp": '"-arch=sm_90"\n-ccbin c++',
    }
    (write(tmp_path, files) / "bin/nvcc.real").chmod(0o755)
    layout.wrap_nvcc(tmp_path)
    ours = {"WHEELWELD_NVCC_ARCHITECTURES": "-one -two", "WHEELWELD_NVCC_HOST": "/a b/g++"}
    command = [tmp_path / "bin/nvcc", *arguments]
    printed = subprocess.check_output(command, cwd=tmp_path, env=ours | variables, text=True)
    assert printed.splitlines() == [*added, *arguments]
