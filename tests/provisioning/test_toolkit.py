import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from wheelweld.config.versions import Cuda
from wheelweld.cuda.toolkit import provide_toolkit
from wheelweld.errors import WheelweldError

PROGRAM = """
#include <cuda_runtime_api.h>
#include <cuda/std/version>
#include <cstdio>
int main() { int version; cudaRuntimeGetVersion(&version); std::printf("%d", version); }
"""


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WHEELWELD_CACHE_DIR", str(tmp_path / "cache"))


@pytest.mark.parametrize(
    ("cuda", "version"), [(Cuda(12, "12.9.1"), 12090), (Cuda(13, "13.5"), 13050)]
)
def test_one_command_line_serves_both_majors(tmp_path, monkeypatch, cuda, version):
    with ThreadPoolExecutor() as pool:
        (toolkit,) = set(pool.map(lambda _: provide_toolkit(cuda, ["crt", "cccl"]), range(3)))
    assert not list(toolkit.root.rglob("*nvrtc.so*"))
    flags = [f"-I{folder}" for folder in toolkit.include_dirs]
    flags += [f"-L{toolkit.root}/lib64", f"-Wl,-rpath,{toolkit.root}/lib64", "-lcudart"]
    command = ["g++", "-xc++", "-", *flags, "-o", tmp_path / "program"]
    subprocess.run(command, input=PROGRAM, text=True, check=True)
    assert int(subprocess.check_output(tmp_path / "program")) == version

    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "empty"))
    assert provide_toolkit(cuda, ["cccl", "crt"]) == toolkit


def test_an_unknown_component_leaves_nothing_in_the_cache(tmp_path):
    with pytest.raises(WheelweldError, match=r"no component 'nvrt'\n.*did you mean 'nvrtc'"):
        provide_toolkit(Cuda(13, "13.5.1"), ["nvrt"])
    assert not list(tmp_path.glob("cache/*/toolkits/*/"))
