"""The parts of a toolkit that come from no wheel."""

import json
import subprocess

import pytest
from elftools.elf.elffile import ELFFile

from support.projects import write
from wheelweld.checking.binaries import read_binary
from wheelweld.config.platforms import PLATFORMS, host_platform
from wheelweld.cuda.conda_forge import channel, unpack_newest
from wheelweld.cuda.stubs import add_stubs
from wheelweld.errors import WheelweldError

CUDA_H = """
/* cuOnlyMentioned() */
#define cuMemcpyHtoD __CUDA_API_PTDS(cuMemcpyHtoD_v2)
CUresult CUDAAPI cuInit(unsigned int Flags);
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in ("CONDARC", "MAMBARC", "CONDA_PREFIX", "CONDA_CHANNEL_ALIAS", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


def test_the_stub_links_what_the_header_declares_and_nothing_else(tmp_path):
    add_stubs(write(tmp_path, {"include/cuda.h": CUDA_H}), host_platform())

    def link(function):
        command = ["gcc", "-shared", "-xc", "-", "-Llib/stubs", "-lcuda", "-Wl,--no-undefined"]
        source = f"int {function}(); int f() {{ return {function}(); }}"
        return subprocess.run(command, input=source.encode(), cwd=tmp_path, capture_output=True)

    assert b"undefined reference" in link("cuOnlyMentioned").stderr
    for function in ("cuInit", "cuMemcpyHtoD_v2_ptds"):
        assert link(function).returncode == 0
        assert "libcuda.so.1" in read_binary(tmp_path / "a.out").needed


def test_the_stub_is_for_the_toolkits_platform(tmp_path):
    add_stubs(write(tmp_path, {"include/cuda.h": CUDA_H}), PLATFORMS["linux-aarch64"])
    with (tmp_path / "lib/stubs/libcuda.so").open("rb") as stream:
        assert ELFFile(stream)["e_machine"] == "EM_AARCH64"


@pytest.mark.parametrize(
    "condarc",
    [
        "channel_alias: https://mirror.invalid/conda/",
        "custom_channels: {conda-forge: 'https://mirror.invalid/conda'}",
        "mirrored_channels: {conda-forge: ['https://mirror.invalid/conda/conda-forge']}",
        "channels: [defaults, 'https://mirror.invalid/conda/conda-forge']",
    ],
)
def test_the_mirror_is_the_one_that_conda_would_use(home, condarc):
    assert channel() == "conda-forge"
    write(home, {".condarc": condarc})
    assert channel() == "https://mirror.invalid/conda/conda-forge"


def test_a_mirror_is_asked_and_its_lack_is_named(home, monkeypatch):
    empty = json.dumps({"packages": {}, "packages.conda": {}})
    write(home / "mirror/conda-forge", {"noarch/repodata.json": empty})
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", (home / "mirror").as_uri())
    with pytest.raises(WheelweldError, match=r"has no cuda-nvcc-tools 12\.9\.\* for linux-64"):
        unpack_newest(["cuda-nvcc-tools 12.9.*"], PLATFORMS["linux-64"], home / "prefix")
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", (home / "nowhere").as_uri())
    with pytest.raises(WheelweldError, match="conda-forge cannot be reached"):
        unpack_newest(["cuda-nvcc-tools 12.9.*"], PLATFORMS["linux-64"], home / "prefix")
