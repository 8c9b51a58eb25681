"""Which GPUs a wheel's kernels run on."""

import json
import subprocess

import pytest

from merge_wheels import Stamp, Variant, merge, stamp_wheel
from support.audits import PYD, SO, WINDOWS, elf, make_wheel, pe
from support.cache import environment, kept
from support.fatbins import LZ4, ZSTD, concatenated, entry, fatbin, of_entries
from support.projects import write
from support.wine import compile_dll
from wheelweld.checking.binaries import read_binary
from wheelweld.checking.flow import check
from wheelweld.cli import main
from wheelweld.config.project import find_project
from wheelweld.config.versions import Cuda
from wheelweld.cuda.fatbins import FATBIN_START, Compression, read_fatbins
from wheelweld.cuda.toolkit import provide_toolkit

EXT = f"demo/_ext{SO}"
KERNEL = "__global__ void k() {}\n"


def project(folder, *rows, architectures=""):
    listed = f", architectures: {architectures}" if architectures else ""
    jobs = [{"PLATFORM": "linux-64", "PY_VER": "3.11", "CUDA_VER": "13.0.2"} | row for row in rows]
    files = {
        "pyproject.toml": "[project]\nname = 'demo'\n",
        "ci/versions.yml": f"cuda: {{12: {{toolkit: 12.9.1}}, 13: {{toolkit: 13.5.1{listed}}}}}",
        "ci/test-matrix.yml": json.dumps({"format": 1, "workflows": {"pr": {"include": jobs}}}),
    }
    return find_project(write(folder, files))


def merged(folder, files_of):
    wheels = []
    for major in (12, 13):
        stamp = Stamp(major, f"{major}.0", f"{major}.0.0", f"{major}.0.0")
        wheel = make_wheel(folder / f"in{major}", {"demo/__init__.py": "", **files_of(major)})
        wheels.append(stamp_wheel(wheel, stamp, folder / f"stamped{major}"))
    return merge(wheels, folder / "dist").wheel


def messages(wheel, project=None, **options):
    (report,) = check([wheel], project, **options)
    return [f"{finding.code}: {finding.message}" for finding in report.findings]


@pytest.mark.parametrize(
    ("held", "job", "runs"),
    [
        ("sm_90", {"GPU": "h100"}, True),
        ("sm_80", {"GPU": "l4"}, True),
        ("sm_86", {"GPU": "a100"}, False),
        ("sm_80", {"GPU": "h100"}, False),
        ("sm_100", {"GPU": "rtx-5090"}, False),
        ("sm_90a", {"GPU": "gh200"}, True),
        ("sm_100a", {"GPU": "gb300"}, False),
        ("sm_100f", {"GPU": "gb300"}, True),
        ("sm_75 compute_75", {"GPU": "h100"}, False),
        ("compute_75", {"GPU": "h100", "DRIVER": "615.1"}, False),
        ("compute_75", {"GPU": "h100", "DRIVER": "620.1"}, True),
        ("compute_120", {"GPU": "h100", "DRIVER": "620.1"}, False),
        ("compute_90a", {"GPU": "b200", "DRIVER": "620.1"}, False),
        ("compute_100f", {"GPU": "rtx5090", "DRIVER": "620.1"}, False),
        ("sm_75", {"GPU": "h100", "PLATFORM": "win-64"}, True),
        ("sm_75", {"GPU": "h100", "CUDA_VER": "12.9.1"}, True),
    ],
)
def test_each_gpu_of_the_matrix(tmp_path, held, job, runs):
    wheel = make_wheel(tmp_path, {EXT: elf() + fatbin(*held.split())})
    found = messages(wheel, project(tmp_path, job), variants=[Variant(13)])
    assert len(found) == (0 if runs else 1)
    assert all(f"cannot run on {job['GPU']}" in message for message in found)


@pytest.mark.parametrize(
    ("driver", "runs"), [("latest", True), ("earliest", False), ("570", False)]
)
def test_ptx_of_cuda_12_9(tmp_path, driver, runs):
    wheel = make_wheel(tmp_path, {EXT: elf() + fatbin("compute_52", ptx_version=(8, 8))})
    job = {"GPU": "l4", "CUDA_VER": "12.9.1", "DRIVER": driver}
    too_new = (
        "uncovered-gpu: under CUDA 12, kernels for compute_52 cannot run on l4: "
        "their PTX needs a driver of CUDA 12.9 or newer"
    )
    found = messages(wheel, project(tmp_path, job), variants=[Variant(12)])
    assert found == ([] if runs else [too_new])


def test_each_fatbin_is_judged_alone_and_an_empty_one_not_at_all(tmp_path):
    held = fatbin("sm_75", empty=True) + fatbin("sm_80", "sm_90") + fatbin("sm_90", "sm_120")
    wheel = make_wheel(tmp_path, {f"demo/_ext{PYD}": pe() + held}, tag=WINDOWS)
    assert messages(wheel, project(tmp_path, architectures="[80, 90]"), variants=[Variant(13)]) == [
        "uncovered-gpu: under CUDA 13, kernels for sm_90, sm_120 cannot run on sm_80"
    ]


def test_a_module_with_kernels_under_one_major_only(tmp_path):
    other = elf(exports="PyInit__other") + fatbin("sm_80")
    modules = {12: elf(), 13: elf() + fatbin("sm_80")}
    wheel = merged(tmp_path, lambda major: {EXT: modules[major], f"demo/_other{SO}": other})
    assert messages(wheel) == ["missing-kernels: has kernels, and the build for CUDA 12 has none"]


@pytest.mark.parametrize("majors_with_kernels", [(12, 13), (12,)])
def test_kernels_in_a_library_that_each_major_names_its_own_way(tmp_path, majors_with_kernels):
    def files(major):
        kernels = fatbin("sm_80") if major in majors_with_kernels else b""
        return {
            EXT: elf(f"libk{major}.so", runpath="$ORIGIN"),
            f"demo/libk{major}.so": elf(exports="k", soname=f"libk{major}.so") + kernels,
        }

    found = [message.partition(":")[0] for message in messages(merged(tmp_path, files))]
    assert found == ([] if 13 in majors_with_kernels else ["missing-kernels"])


@pytest.mark.parametrize(
    ("shipped", "found"),
    [({EXT: b""}, 1), ({EXT: fatbin("sm_80")}, 0), ({EXT: b"", "demo/k.ptx": b""}, 0)],
)
def test_a_build_that_skipped_its_kernels_under_every_major(tmp_path, shipped, found):
    write(tmp_path, {"setup.py": "CUDAExtension if has_gpu else CppExtension", "k.cu": KERNEL})
    wheel = make_wheel(tmp_path / "dist", shipped | {EXT: elf() + shipped[EXT]})
    said = messages(wheel, project(tmp_path, {"GPU": "a100"}), variants=[Variant(13)])
    assert len(said) == found
    assert all("missing-kernels: has no kernels" in message for message in said)


def test_the_report_says_what_each_major_holds(tmp_path, monkeypatch, capsys):
    held = {12: ["sm_100", "sm_70"], 13: ["sm_90a", "compute_120"]}
    wheel = merged(tmp_path, lambda major: {EXT: elf() + fatbin(*held[major])})
    project(tmp_path, {"GPU": "h100"}, {"GPU": "z9000"})
    monkeypatch.chdir(tmp_path)
    assert main(["check", str(wheel)]) == 0
    assert capsys.readouterr().out.splitlines()[1:] == [
        "  kernels of CUDA 12: machine code for sm_70, sm_100; PTX for nothing; 640 B",
        "  kernels of CUDA 13: machine code for sm_90a; PTX for compute_120; 640 B",
        "    not judged for z9000, which the GPU table does not have",
    ]
    main(["check", "--json", str(wheel)])
    assert json.loads(capsys.readouterr().out)["wheels"][0]["gpu_code"][1] == {
        "major": 13,
        "machine_code": ["sm_90a"],
        "ptx": ["compute_120"],
        "bytes": 640,
        "unknown_gpus": ["z9000"],
    }


def test_bytes_that_only_begin_as_a_fatbin_are_passed_over():
    whole = fatbin("sm_90")
    for junk in (FATBIN_START, FATBIN_START + bytes(80), FATBIN_START + b"\x48\x89" * 40):
        assert read_fatbins(junk) == []
        assert read_fatbins(junk + whole + junk) == read_fatbins(whole) != []


WHOLE = fatbin("sm_90")
UNREADABLE = {
    "it is cut short": WHOLE[:70],
    "an entry does not fit into it": WHOLE[:20] + bytes(12) + WHOLE[32:],
    "an entry is of the unknown kind 0x200": of_entries(entry("sm_80"), entry("sm_90", kind=0x200)),
    "an entry is of the unknown kind 0x400": of_entries(concatenated("sm_90", kind=0x400)),
}


@pytest.mark.parametrize("why", UNREADABLE)
def test_a_fatbin_that_cannot_be_read_is_a_finding_and_gets_no_other_verdict(tmp_path, why):
    wheel = make_wheel(tmp_path, {EXT: elf() + WHOLE + UNREADABLE[why]})
    assert messages(wheel, project(tmp_path, {"GPU": "h100"}), variants=[Variant(13)]) == [
        f"unread-kernels: has a fatbin that cannot be read, so its kernels were not judged: {why}"
    ]


def test_code_for_link_time_optimisation_is_no_finding(tmp_path):
    held = of_entries(entry("sm_90"), entry("sm_90", kind=8))
    assert messages(make_wheel(tmp_path, {EXT: elf() + held})) == []


@pytest.mark.parametrize(
    ("code", "ptx", "driver", "has"),
    [
        (ZSTD, ZSTD, "535", 535),
        (ZSTD, ZSTD, "earliest", 525),
        (ZSTD, ZSTD, "550", None),
        (LZ4, LZ4, "535", None),
        (0, ZSTD, "535", None),
        (None, ZSTD, "535", 535),
    ],
)
def test_the_image_that_a_driver_takes_must_be_one_it_can_unpack(tmp_path, code, ptx, driver, has):
    entries = [entry("compute_80", ptx_version=(8, 0), compression=ptx)]
    entries += [] if code is None else [entry("sm_80", compression=code)]
    wheel = make_wheel(tmp_path, {EXT: elf() + of_entries(*entries)})
    jobs = ({"GPU": "a100", "CUDA_VER": "12.9.1", "DRIVER": one} for one in ("latest", driver))
    too_old = (
        "compressed-kernels: under CUDA 12, kernels that are compressed with zstd need driver 550, "
        f"and the matrix's a100 may have {has}"
    )
    found = messages(wheel, project(tmp_path, *jobs), variants=[Variant(12)])
    assert found == ([too_old] if has else [])


@pytest.mark.parametrize(
    ("job", "code"),
    [
        ({"GPU": "h100", "DRIVER": "615"}, None),
        ({"GPU": "b200", "DRIVER": "615"}, "uncovered-gpu"),
        ({"GPU": "h100", "DRIVER": "580"}, "compressed-kernels"),
    ],
)
def test_concatenated_kernels(tmp_path, job, code):
    wheel = make_wheel(tmp_path, {EXT: elf() + of_entries(concatenated("sm_80", "sm_90a"))})
    (report,) = check([wheel], project(tmp_path, job), variants=[Variant(13)])
    assert report.gpu_code[0].machine_code == ("sm_80", "sm_90a")
    assert [finding.code for finding in report.findings] == ([code] if code else [])


@pytest.fixture
def nvcc(tmp_path, monkeypatch):
    cache = tmp_path / "cache/v2"
    cache.mkdir(parents=True)
    (cache / "toolkits").symlink_to(kept("toolkits-v2", lambda folder: None))
    monkeypatch.setenv("WHEELWELD_CACHE_DIR", str(cache.parent))
    write(tmp_path, {"k.cu": KERNEL, "none.cu": "int none() { return 0; }"})

    def run(cuda, *arguments):
        subprocess.run([provide_toolkit(cuda, ["nvcc"]).nvcc, *arguments], cwd=tmp_path, check=True)

    return run


@pytest.mark.tier("slow")
@pytest.mark.parametrize("packing", ["-Xfatbin=-compress-all", "-Xfatbin=-compress=false"])
@pytest.mark.parametrize("cuda", [Cuda(12, "12.9.1"), Cuda(13, "13.5.1")], ids=["12", "13"])
def test_real_fatbins_read_as_cuobjdump_lists_them(tmp_path, nvcc, cuda, packing):
    names = ["sm_50" if cuda.major == 12 else "sm_75", "sm_90a", "sm_100f", "compute_80"]
    flags = [f"-gencode=arch=compute_{name.partition('_')[2]},code={name}" for name in names]
    nvcc(cuda, "-c", "-Xcompiler=-fPIC", packing, *flags, "k.cu")
    nvcc(cuda, "-c", "-Xcompiler=-fPIC", packing, "none.cu")
    nvcc(cuda, "-shared", packing, "k.o", "none.o", "-o", "k.so")

    def summary(fatbins):
        return [sorted((i.architecture, i.toolkit) for i in one.images) for one in fatbins]

    found = read_binary(tmp_path / "k.so").fatbins
    made_up = fatbin(*names, ptx_version=(8, 8) if cuda.major == 12 else (9, 5))
    assert summary(found) == summary(read_fatbins(made_up))
    images = found[0].images
    assert {"{}.{}".format(*i.toolkit) for i in images if i.toolkit} == {cuda.minor_release}
    assert images[0].compression in (None, Compression.ZSTD)
    assert bool(images[0].compression) == (cuda.major == 13 and packing.endswith("all"))

    home = environment("nvidia-cuda-cuobjdump==13.*").parents[1]
    command = [next(home.rglob("bin/cuobjdump")), "--list-elf", "--list-ptx", tmp_path / "k.o"]
    listed = subprocess.check_output(command, text=True).splitlines()
    assert sorted(line.rpartition(".sm_")[2].replace("f.", ".") for line in listed) == sorted(
        str(a).partition("_")[2].rstrip("f") + (".ptx" if a.ptx else ".cubin")
        for a in (image.architecture for image in images)
    )


@pytest.mark.tier("slow")
def test_the_real_options_that_old_drivers_cannot_undo(tmp_path, nvcc):
    def images(cuda, *flags):
        nvcc(cuda, "-fatbin", "-Xfatbin=-compress-all", *flags, "k.cu")
        (found,) = read_fatbins((tmp_path / "k.fatbin").read_bytes())
        return {str(image.architecture): image.compression for image in found.images}

    zstd = images(Cuda(12, "12.9.1"), "--compress-mode=size", "-arch=sm_80")
    assert zstd == dict.fromkeys(["sm_80", "compute_80"], Compression.ZSTD)
    flags = [f"-gencode=arch=compute_{n},code=[sm_{n},compute_{n}]" for n in ("80", "90a")]
    names = ["sm_80", "sm_90a", "compute_80", "compute_90a"]
    assert images(Cuda(13, "13.5.1"), "--concat", *flags) == dict.fromkeys(
        names, Compression.CONCAT
    )


@pytest.mark.tier("wine")
def test_a_real_fatbin_in_a_real_dll(tmp_path, nvcc):
    nvcc(Cuda(13, "13.5.1"), "-fatbin", "-gencode=arch=compute_90,code=sm_90", "k.cu")
    code = f'asm(".section .nv_fatb,\\"dr\\"\\n.incbin \\"{tmp_path}/k.fatbin\\"\\n.text");'
    dll = compile_dll(tmp_path / "k.dll", write(tmp_path, {"k.c": code}) / "k.c")
    (found,) = read_binary(dll).fatbins
    assert [str(image.architecture) for image in found.images] == ["sm_90"]
