import os
import subprocess
import sys
import sysconfig
import zipfile

import pytest
from elftools.elf.elffile import ELFFile
from wheel.wheelfile import WheelFile

from support.wheels import make_wheel
from wheelweld.building.repair import _namespace_packages, finish_repair, repair_wheel
from wheelweld.cuda import libraries as provided
from wheelweld.errors import WheelweldError

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs auditwheel")
TAG = "py3-none-" + sysconfig.get_platform().replace("-", "_")
PROVIDED = ["libcuda.so.1", "libcudart.so.13.5.1", "libtorch_cpu.so"]


def compile_library(path, source, *flags):
    command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-xnone", "-Wl,--no-as-needed", "-o", path]
    subprocess.run(
        [*command, f"-Wl,-soname,{path.name}", *flags], input=source.encode(), check=True
    )
    return path


def search_paths(binary):
    with binary.open("rb") as stream:
        tags = list(ELFFile(stream).get_section_by_name(".dynamic").iter_tags())
    return {k: getattr(tag, k) for tag in tags for k in ("rpath", "runpath") if hasattr(tag, k)}


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("libraries")
    for name in ["libcuda_helpers.so.1", "libsibling.so", *PROVIDED]:
        compile_library(folder / name, "int answer(void) { return 42; }")
    return folder


@pytest.fixture(scope="module")
def wheels(libraries, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")

    def member(name, *flags):
        source = "int answer(void); int ask(void) { return answer(); }"
        return compile_library(folder / name, source, *flags).read_bytes()

    helpers, sibling = libraries / "libcuda_helpers.so.1", libraries / "libsibling.so"
    members = {
        "ns/demo/__init__.py": "",
        "ns/demo/own.so": member("own.so", helpers),
        "ns/demo/all.so": member(
            "all.so",
            helpers,
            sibling,
            *(libraries / n for n in PROVIDED),
            "-Wl,-rpath,$ORIGIN/../s",
        ),
        "ns/demo/runpath.so": member("runpath.so", "-Wl,-rpath,/opt/conda/lib:lib"),
        "ns/demo/rpath.so": member("rpath.so", "-Wl,--disable-new-dtags,-rpath,/opt/x:$ORIGIN"),
    }
    return (
        make_wheel(folder, members, tag=TAG),
        make_wheel(folder, {"ns/s/libsibling.so": sibling.read_bytes()}, name="sibling", tag=TAG),
    )


@pytest.fixture(scope="module")
def repaired(wheels, libraries, tmp_path_factory):
    output = tmp_path_factory.mktemp("repaired")
    wheel = repair_wheel(wheels[0], output, library_dirs=[libraries], siblings=wheels[1:])
    assert list(output.iterdir()) == [wheel]
    with WheelFile(wheel) as archive:  # verifies RECORD as it reads
        archive.extractall(output / "site")
    return wheel, output / "site"


@linux_only
def test_only_the_package_s_own_library_is_bundled(repaired):
    wheel, site = repaired
    assert "manylinux" in wheel.name
    assert [file.name.split("-")[0] for file in site.glob("demo.libs/*")] == ["libcuda_helpers"]
    assert not (site / "ns/__init__.py").exists()
    call = f"import ctypes; print(ctypes.CDLL({str(site / 'ns/demo/own.so')!r}).ask())"
    assert subprocess.check_output([sys.executable, "-Sc", call]) == b"42\n"


@linux_only
def test_only_search_paths_from_origin_are_left(repaired):
    folder = repaired[1] / "ns/demo"
    assert search_paths(folder / "runpath.so") == {}
    assert search_paths(folder / "rpath.so") == {"rpath": "$ORIGIN"}
    assert [*search_paths(folder / "all.so").values()] == ["$ORIGIN/../s:$ORIGIN/../../demo.libs"]


@linux_only
def test_another_date_umask_and_library_variable_give_the_same_bytes(
    repaired, wheels, libraries, tmp_path, monkeypatch
):
    monkeypatch.chdir(libraries.parent)
    monkeypatch.setenv("LD_LIBRARY_PATH", libraries.name)
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1700000000")
    umask = os.umask(0o077)
    try:
        again = repair_wheel(wheels[0], tmp_path, siblings=wheels[1:])
    finally:
        os.umask(umask)
    assert again.read_bytes() == repaired[0].read_bytes()


@linux_only
def test_a_failed_repair_names_the_library_and_leaves_nothing(wheels, tmp_path):
    with pytest.raises(WheelweldError, match=r'"libcuda_helpers.so.1" could not be located'):
        repair_wheel(wheels[0], tmp_path, siblings=wheels[1:])
    assert list(tmp_path.iterdir()) == []


def test_a_pure_wheel_keeps_its_contents(tmp_path):
    wheel = make_wheel(tmp_path, {"pure.py": "x = 1"}, name="pure")
    with WheelFile(repair_wheel(wheel, tmp_path / "out")) as archive:
        assert archive.read("pure.py") == b"x = 1"
        assert sorted(archive.namelist()) == sorted(zipfile.ZipFile(wheel).namelist())


def test_what_cannot_be_repaired_is_refused(tmp_path):
    mac = make_wheel(tmp_path, {}, tag="cp311-cp311-macosx_14_0_arm64")
    with pytest.raises(WheelweldError, match="macosx_14_0_arm64 cannot be repaired"):
        repair_wheel(mac, tmp_path / "out")
    mac.write_bytes(b"truncated")
    with pytest.raises(WheelweldError, match="is not a wheel"):
        repair_wheel(mac, tmp_path / "out")


def test_a_package_s_own_repair_command_may_not_bundle_the_toolkit(tmp_path):
    members = {"demo.libs/libcublas-0a1b2c3d.so.13.1.0": "x"}
    with pytest.raises(WheelweldError, match=r"bundled demo.libs/libcublas-0a1b2c3d"):
        finish_repair(make_wheel(tmp_path, members, tag=TAG), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_provided_libraries_are_known_by_any_suffix_and_by_no_prefix():
    theirs = """
        libcuda.so libcuda.so.580.65.06 libcudart-45da57e3.so.12 libnvrtc-builtins.so.12.9
        libnvrtc.alt.so.12 libnvidia-ml.so.1 libcublasLt.so.14 libc10_cuda.so libtorch_python.so
        nvcuda.dll NVML.DLL cudart64_12.dll cupti64_2026.1.2.dll nvJitLink_130_0.dll
        nvrtc64_120_0.alt.dll nvrtc-builtins64_135.dll cudnn_ops64_9.dll torch_cpu.dll
        c10-0123456789abcdef0123456789abcdef.dll
    """
    ours = """
        libcuda-utils.so libcublas_helpers.so.1 libcurl.so.4 libtorchvision.so libc100.so
        cuda_helpers.dll torch_bridge.dll msvcp140.dll
    """
    found = provided.bundled_by_repair(f"demo.libs/{name}" for name in (theirs + ours).split())
    assert found == [f"demo.libs/{name}" for name in theirs.split()]


def test_namespace_packages_are_the_folders_above_every_init():
    members = """
        ns/inner/pkg/__init__.py ns/inner/pkg/data/x.txt regular/__init__.py regular/sub/a.py
        compiled/__init__.cp311-win_amd64.pyd demo-1.0.data/platlib/moved/pkg/__init__.py
        demo-1.0.dist-info/licenses/LICENSE demo.libs/a.dll top.py
    """
    assert _namespace_packages(members.split()) == ["moved", "ns", "ns.inner"]
