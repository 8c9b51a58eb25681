import sys
from dataclasses import replace
from zipfile import ZipFile

import pytest

from support.audits import PYD, SO, WINDOWS, elf, findings, make_wheel, pe
from wheelweld.building.repair import repair_wheel
from wheelweld.config.project import find_project
from wheelweld.cuda.libraries import LINUX_PATTERNS, WINDOWS_PATTERNS, Kind, outside_library

EXT, WIN_EXT = f"demo/_ext{SO}", f"demo/_ext{PYD}"
HASH = "0123456789abcdef" * 2


@pytest.mark.parametrize(
    ("name", "kind", "majors"),
    [
        ("libcuda.so.1", Kind.DRIVER, ()),
        ("libcuda-1a2b3c4d.so.580.65.06", Kind.DRIVER, ()),
        ("libnvidia-ml.so.1", Kind.DRIVER, ()),
        ("nvcuda.dll", Kind.DRIVER, ()),
        ("libcudart.so.13", Kind.CUDART, (13,)),
        ("libcudart-1a2b3c4d.so.12.9.79", Kind.CUDART, (12,)),
        ("cudart64_110.dll", Kind.CUDART, (11,)),
        (f"cudart64_12-{HASH}.dll", Kind.CUDART, (12,)),
        ("nvrtc64_120_0.alt.dll", Kind.TOOLKIT, (12,)),
        ("nvJitLink_130_0.dll", Kind.TOOLKIT, (13,)),
        ("nvrtc-builtins64_129.dll", Kind.TOOLKIT, (12,)),
        ("cupti64_2026.1.2.dll", Kind.TOOLKIT, ()),
        ("libcufft.so.12", Kind.TOOLKIT, (13,)),
        ("libcusparse.so.12", Kind.TOOLKIT, (12, 13)),
        ("libcurand.so.10", Kind.TOOLKIT, ()),
        ("libcudart.so", Kind.CUDART, ()),
        ("c10.dll", Kind.TORCH, ()),
        ("libc10_cuda.so", Kind.TORCH_CUDA, ()),
        ("libcutensor.so.2", Kind.ADD_ON, ()),
        ("cudnn_ops64_9.dll", Kind.ADD_ON, ()),
    ],
)
def test_what_a_name_says(name, kind, majors):
    library = outside_library(name)
    assert (library.kind, library.majors) == (kind, majors)


@pytest.mark.parametrize(
    "name", ["libcuda_helpers.so", "libcudart_shim.so.12", "libtorchaudio.so", "libshm.so", "cuda"]
)
def test_a_package_s_own_library_is_not_taken_for_one_from_outside(name):
    assert outside_library(name) is None


def test_the_extra_that_installs_a_library():
    names = ["cublasLt64_12.dll", "libnvvm.so.4", "libnvJitLink.so.12", "libcuda.so.1"]
    extras = [outside_library(name).toolkit_extra(12) for name in names]
    assert extras == ["cublas", "nvcc", "nvjitlink", None]
    assert outside_library("libnvvm.so.4").toolkit_extra(13) == "nvvm"


def test_all_that_repair_leaves_out_may_be_needed_and_may_not_be_carried(tmp_path):
    names = [p.replace("*", "1") for p in LINUX_PATTERNS + WINDOWS_PATTERNS if "[" not in p]
    needing = make_wheel(tmp_path / "a", {WIN_EXT: pe(*names)}, tag=WINDOWS)
    assert "missing-library" not in dict(findings(needing))
    carrying = make_wheel(tmp_path / "b", {f"demo/{name}": "" for name in names})
    assert len(findings(carrying)) == len(names)


@pytest.mark.skipif(sys.platform != "linux", reason="needs auditwheel")
def test_check_passes_what_repair_makes(tmp_path):
    names = ["libcutensor.so.2", "libshm.so"]
    for name in names:
        (tmp_path / name).write_bytes(elf(exports="", soname=name))
    wheel = make_wheel(tmp_path, {EXT: elf(*names, "libc.so.6")}, tag="cp311-cp311-linux_x86_64")
    repaired = repair_wheel(wheel, tmp_path / "out", library_dirs=[tmp_path])
    bundled = [name for name in ZipFile(repaired).namelist() if name.startswith("demo.libs/lib")]
    assert [name.partition("-")[0] for name in bundled] == ["demo.libs/libshm"]
    assert findings(repaired) == []


def test_bundled_libraries_on_linux(tmp_path):
    files = {
        "demo.libs/libcuda-1a2b3c4d.so.580.65.06": elf(exports=""),
        "demo/lib/innocent.so": elf(exports="", soname="libcuda.so.1"),
        "demo.libs/libcudart-1a2b3c4d.so.12.9.79": elf(exports=""),
        "demo.libs/libtorch_cpu-1a2b3c4d.so": elf(exports=""),
        "demo/libcuda_helpers.so": elf(exports=""),
    }
    assert findings(make_wheel(tmp_path, files)) == [
        ("bundled-driver", "demo.libs/libcuda-1a2b3c4d.so.580.65.06"),
        ("bundled-driver", "demo/lib/innocent.so"),
        ("bundled-cudart", "demo.libs/libcudart-1a2b3c4d.so.12.9.79"),
        ("bundled-library", "demo.libs/libtorch_cpu-1a2b3c4d.so"),
    ]


def test_bundled_libraries_on_windows(tmp_path):
    files = dict.fromkeys(["demo/nvcuda.dll", f"demo.libs/cudart64_13-{HASH}.dll"], pe(exports="f"))
    codes = [code for code, _ in findings(make_wheel(tmp_path, files, tag=WINDOWS))]
    assert codes == ["bundled-driver", "bundled-cudart"]


def test_a_library_may_be_in_its_makers_wheel(tmp_path):
    files = {"nvidia/cu13/lib/libcudart.so.13": elf(exports="")}
    assert findings(make_wheel(tmp_path, files, name="nvidia-cuda-runtime")) == []


def test_a_shared_cudart_is_a_fault_only_where_it_is_declared_static(tmp_path):
    (tmp_path / "pyproject.toml").write_text(
        '[project]\nname = "demo"\n[tool.wheelweld]\nstatic-cudart = true\n'
    )
    project = find_project(tmp_path)
    linux = make_wheel(tmp_path, {EXT: elf("libcudart.so.13")})
    windows = make_wheel(tmp_path, {WIN_EXT: pe("cudart64_13.dll")}, tag=WINDOWS)
    assert findings(linux, project) == [("shared-cudart", EXT)]
    assert findings(windows, project) == [("shared-cudart", WIN_EXT)]
    assert findings(linux, replace(project, packages=())) == []


def test_bare_msvcp(tmp_path):
    files = {
        WIN_EXT: pe("MSVCP140.dll", "MSVCP140_1.dll", "VCRUNTIME140.dll", "python311.dll"),
        f"demo/_repaired{PYD}": pe(f"msvcp140-{HASH}.dll f", exports="PyInit__repaired"),
        f"demo/msvcp140-{HASH}.dll": pe(exports="f"),
    }
    assert findings(make_wheel(tmp_path, files, tag=WINDOWS)) == [("bare-msvcp", WIN_EXT)]


def test_hard_links_to_torchs_cuda_library(tmp_path):
    files = {
        f"demo/linked/_ext{SO}": elf("libtorch_cuda.so"),
        f"demo/unlinked/_ext{SO}": elf(imports="aoti_torch_get_current_cuda_stream"),
        f"demo/cpu/_ext{SO}": elf("libtorch_cpu.so", imports="aoti_torch_device_type_cuda"),
    }
    assert findings(make_wheel(tmp_path, files)) == [
        ("torch-cuda-link", f"demo/linked/_ext{SO}"),
        ("torch-cuda-link", f"demo/unlinked/_ext{SO}"),
    ]
    windows = make_wheel(tmp_path, {WIN_EXT: pe("torch_cuda.dll")}, tag=WINDOWS)
    assert findings(windows) == [("torch-cuda-link", WIN_EXT)]


def test_binaries_that_no_loader_would_take(tmp_path):
    cubin = bytearray(elf())
    cubin[18:20] = (190).to_bytes(2, "little")
    files = {
        f"demo/_cut{SO}": elf()[:2000],
        f"demo/_empty{SO}": b"",
        f"demo/windows/_ext{PYD}": pe(),
        "demo/kernel.cubin": bytes(cubin),
        "demo/MZ.txt": "MZ is no program",
    }
    assert findings(make_wheel(tmp_path, files)) == [("bad-binary", name) for name in [*files][:3]]


@pytest.mark.parametrize("tag", ["cp311-cp311-win_arm64", "py3-none-any"])
def test_a_module_for_another_machine_than_the_tags(tmp_path, tag):
    assert findings(make_wheel(tmp_path, {WIN_EXT: pe()}, tag=tag)) == [("bad-binary", WIN_EXT)]


def test_mach_o_modules_are_left_alone(tmp_path):
    files = {"demo/_ext.cpython-311-darwin.so": b"\xcf\xfa\xed\xfe"}
    assert findings(make_wheel(tmp_path, files, tag="cp311-cp311-macosx_11_0_arm64")) == []
