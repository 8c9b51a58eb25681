"""What only a finished wheel can show: cimports, types, linking and the GPU switch."""

import io
import sysconfig
import zipfile

import pytest
from elftools.elf.elffile import ELFFile

from support import weldgpu
from wheelweld.cuda.toolkit import provide_toolkit

pytestmark = pytest.mark.tier("slow")

CONSUMER = """
from cuda.bindings cimport cydriver
from weldgpu.core cimport Stream

STREAM_TYPE = Stream

def synchronize(Stream stream not None):
    return cydriver.cuStreamSynchronize(stream.cu_stream)
"""
USE_CONSUMER = """
import consumer, weldgpu.core
print(consumer.STREAM_TYPE is weldgpu.core.Stream)
consumer.synchronize(object())
"""
TYPED_USE = """
from weldgpu import core, libs, runtime
reveal_type(core.view(core.Buffer(4), core.Stream()).shape)
reveal_type(runtime.malloc(4))
reveal_type(libs.find("cupti"))
"""


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    return weldgpu.build(tmp_path_factory.mktemp("dist"))


@pytest.fixture(scope="module", params=weldgpu.CUDA, ids=lambda cuda: f"cu{cuda.major}")
def cuda(request):
    return request.param


@pytest.fixture(scope="module")
def python(tmp_path_factory, wheels, cuda):
    # The shared runtimes of all majors are there to choose from.
    toolkit = [f"cuda-toolkit[cudart]=={cuda.toolkit}", "nvidia-cuda-runtime-cu12"]
    tools = ["cython", "mypy", "numpy", "psutil", "pytest", "nvidia-cuda-runtime"]
    bindings = f"cuda-bindings=={cuda.minor_release}.*"
    return weldgpu.install(tmp_path_factory.mktemp("env"), *wheels, bindings, *toolkit, *tools)


def test_every_version_is_of_the_bindings_major(python, cuda):
    code = (
        "from weldgpu import core, runtime; from weldgpu.libs import _process; "
        "print(core.BUILD_CUDA_VERSION, runtime.runtime_version(), "
        "runtime.shared_runtime_version(), "
        "*(file.name for file in _process.loaded_files() if 'cudart' in file.name))"
    )
    version = str(cuda.major * 1000 + int(cuda.minor_release.partition(".")[2]) * 10)
    said = weldgpu.run(python, "-c", code).stdout.split()
    assert said == [version, version, version, f"libcudart.so.{cuda.major}"]


def test_another_package_cimports_stream(tmp_path, python, cuda):
    (tmp_path / "consumer.pyx").write_text(CONSUMER)
    weldgpu.run(python, "-m", "cython", "-3", "--cplus", "consumer.pyx", cwd=tmp_path)
    folders = [sysconfig.get_path("include"), *provide_toolkit(cuda, ()).include_dirs]
    flags = ["-shared", "-fPIC", *(f"-I{folder}" for folder in folders)]
    weldgpu.run("g++", *flags, "-o", "consumer.so", "consumer.cpp", cwd=tmp_path)

    said = weldgpu.run(python, "-uc", USE_CONSUMER, cwd=tmp_path, check=False).stdout
    assert said.startswith("True\n")
    assert "expected weldgpu.core._driver.Stream, got object" in said


def test_type_checkers_see_the_types(tmp_path, python):
    said = weldgpu.run(python, "-m", "mypy", "--strict", "-c", TYPED_USE, cwd=tmp_path).stdout
    revealed = [line.split('"')[1] for line in said.splitlines() if "Revealed" in line]
    assert [name.replace("builtins.", "") for name in revealed] == [
        "tuple[int, ...]",
        "int",
        "pathlib.Path",
    ]


@pytest.mark.parametrize("package", ["core", "kernels", "runtime"])
def test_the_switch_turns_each_skip_for_a_gpu_into_a_failure(python, package):
    def summary(required):
        arguments = weldgpu.pytest_arguments(package, "-m", "gpu", "--tb=no")
        variables = {"CUDA_VISIBLE_DEVICES": "-1", "WHEELWELD_REQUIRE_GPU": required}
        done = weldgpu.run(python, *arguments, check=False, **variables)
        return done.returncode, done.stdout.splitlines()[-1]

    status, lenient = summary("0")
    assert status == 0
    count, outcome = lenient.partition(",")[0].split()
    assert outcome == "skipped"
    status, strict = summary("1")
    assert status == 1
    assert f" {count} errors" in strict


def test_the_runtime_is_static_and_hidden(wheels):
    with zipfile.ZipFile(next(wheel for wheel in wheels if "runtime" in wheel.name)) as archive:
        binaries = [archive.read(name) for name in archive.namelist() if ".so" in name]
    assert len(binaries) == 2 * len(weldgpu.CUDA)
    for binary in binaries:
        elf = ELFFile(io.BytesIO(binary))
        needed = [tag.needed for tag in elf.get_section_by_name(".dynamic").iter_tags("DT_NEEDED")]
        symbols = [symbol.name for symbol in elf.get_section_by_name(".dynsym").iter_symbols()]
        assert any(symbol.startswith("PyInit_") for symbol in symbols)
        assert not [name for name in needed + symbols if "cuda" in name.lower()]
