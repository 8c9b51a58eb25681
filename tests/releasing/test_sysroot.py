"""Real releases with the pinned toolchain, for this machine and for aarch64."""

import io
import json
import os
import shlex
import shutil
import signal
import subprocess
import sysconfig
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from support.cache import conda_env
from support.projects import PROJECTS, Wheelweld, c_module, edit, write
from support.tiny_c import compile_library, library
from support.wheels import contents
from wheelweld.building.builders.sysroot import toolchains
from wheelweld.building.builders.sysroot.gcc import provide_gcc
from wheelweld.building.builders.sysroot.pythons import oldest_system_python
from wheelweld.building.journal import Journal
from wheelweld.checking.flow import check
from wheelweld.checking.system import oldest_glibc
from wheelweld.config.platforms import PLATFORMS
from wheelweld.config.targets import Target
from wheelweld.console import Progress
from wheelweld.cuda import pins
from wheelweld.cuda.conda_forge import install_pinned
from wheelweld.errors import WheelweldError

pytestmark = pytest.mark.skipif(
    sysconfig.get_platform() != "linux-x86_64", reason="needs Linux on x86_64"
)
slow = pytest.mark.tier("slow")

X86, ARM = "linux-64", "linux-aarch64"
TOOLKITS = {12: "12.9.1", 13: "13.5.1"}
USE_A_CONTAINER = "`--builder cibuildwheel`"


@pytest.fixture
def wheelweld(tmp_path, monkeypatch):
    wheelweld = Wheelweld(tmp_path / "home")
    wheelweld.variables = {k: v for k, v in wheelweld.variables.items() if "CIBW_" not in k}
    monkeypatch.setenv("WHEELWELD_CACHE_DIR", str(wheelweld.cache))
    return wheelweld


@pytest.fixture
def qemu():
    if not shutil.which("qemu-aarch64"):
        pytest.skip("needs qemu-aarch64")


def declare(root, *platforms, major=13, pythons="3.11"):
    """With no sdist, which the builder has no part in."""
    cuda = f"{major}: {{toolkit: {TOOLKITS[major]}, architectures: [sm_90]}}"
    versions = f"cuda: {{{cuda}}}\npython: [{pythons}]\nplatforms: [{', '.join(platforms)}]"
    with (root / "pyproject.toml").open("a") as settings:
        settings.write("\n[tool.wheelweld]\nsdist = false\n")
    return write(root, {"ci/versions.yml": versions})


def release(wheelweld, root, *arguments, **options):
    """The manifest's entry of each wheel, with its `path`."""
    result = json.loads(wheelweld.run("release", "--json", *arguments, cwd=root, **options).stdout)
    return [entry | {"path": Path(result["folder"], entry["file"])} for entry in result["files"]]


def module_of(entry):
    ((name, data),) = (item for item in contents(entry["path"]).items() if ".cpython-" in item[0])
    return name, ELFFile(io.BytesIO(data))


def evaluate(entry, platform, expression, site):
    """On the oldest system that the wheel is for."""
    shutil.unpack_archive(entry["path"], site, "zip")
    python = oldest_system_python(Target(PLATFORMS[platform], "3.11"), Progress())
    code = f"import demo, json, os; print(json.dumps({expression}))"
    return json.loads(subprocess.check_output([python.executable, "-c", code], cwd=site))


@slow
def test_new_cxx_runs_on_an_old_system_of_either_processor(wheelweld, qemu, sample, tmp_path):
    root = declare(sample("cxx-runtime"), X86, ARM)
    of_this_machine = {"CC": "/usr/bin/gcc", "CPATH": "/usr/include", "CXXFLAGS": "-m32"}
    wheels = release(wheelweld, root, env=of_this_machine)
    for platform, entry in zip((ARM, X86), wheels, strict=True):
        assert oldest_glibc(entry["path"].stem.rpartition("-")[2].split(".")) <= (2, 28)
        assert entry["imports"] == {f"{platform}/3.11": ["none"]}
        said = "[demo.value, demo.gcc, os.confstr('CS_GNU_LIBC_VERSION')]"
        expected = ['"file"1 0.30000000000000004 0 1', 14, "glibc 2.28"]
        assert evaluate(entry, platform, said, tmp_path / platform) == expected

        elf = module_of(entry)[1]
        tags = list(elf.get_section_by_name(".dynamic").iter_tags())
        assert "libstdc++.so.6" in {getattr(tag, "needed", "") for tag in tags}
        assert {getattr(t, k, "") for t in tags for k in ("rpath", "runpath")} == {
            "",
            "$ORIGIN/demo.libs",
        }
        symbols = elf.get_section_by_name(".dynsym").iter_symbols()
        undefined = {symbol.name for symbol in symbols if symbol["st_shndx"] == "SHN_UNDEF"}
        assert {"_ZSt4cout", "__cxa_throw", "_ZNSt6localeC1Ev"} <= undefined


@slow
def test_kernels_compile_once_and_give_the_same_bytes_from_any_folder(wheelweld, sample, tmp_path):
    root = declare(sample("kernel"), X86, pythons="3.11, 3.12")
    # Each of these puts a path into the binary: of the source, the toolkit and the compiler.
    checks = "#include <cassert>\n#include <array>\n#include <cuda/std/array>\n"
    checks += "int at(std::array<int, 1> &a, cuda::std::array<int, 1> &b, int i) {\n"
    checks += "    assert(i); return a[i] + b[i];\n}\n__global__"
    edit(root / "kernel.cu", "__global__", checks)
    edit(root / "setup.py", "*flags]", '"-D_GLIBCXX_ASSERTIONS", "-DCCCL_ENABLE_ASSERTIONS"]')
    first = release(wheelweld, root)
    journals = map(Journal.read, sorted(wheelweld.cache.glob("v2/builds/*/scratch/journal")))
    ran = [step.ran for j in journals for step in j.steps if "kernel.cu" in step.invocation.argv]
    assert ran == [True, False]
    binary = module_of(first[1])[1].stream.getvalue()
    assert b"kernel.cu" in binary
    assert b"toolkits" not in binary

    elsewhere = tmp_path / "another, longer path"
    shutil.copytree(root, elsewhere, ignore=shutil.ignore_patterns("dist"))
    options = "--python=3.12", "--no-cache"
    (again,) = release(Wheelweld(tmp_path / "another-home"), elsewhere, *options, umask=0o077)
    assert again["sha256"] == first[1]["sha256"]


def assert_has_kernels_for_aarch64(entry):
    name, elf = module_of(entry)
    assert name.endswith(".cpython-311-aarch64-linux-gnu.so")
    assert elf["e_machine"] == "EM_AARCH64"
    (report,) = check([entry["path"]])
    assert [code.machine_code for code in report.gpu_code] == [("sm_90",)]


@slow
def test_cmake_cross_compiles_and_runs_programs_under_qemu(wheelweld, qemu, sample, tmp_path):
    root = declare(sample("kernel", "overlays/kernel-cmake"), ARM, major=12)
    probes = """\
        include(CheckCSourceRuns)
        check_c_source_runs("int main(void) { return (char)-1 < 0; }" CHAR_IS_UNSIGNED)
        find_path(OF_THE_SYSROOT stdio.h)
        find_path(OF_THIS_MACHINE x86_64-linux-gnu/sys/types.h)
        if(NOT CHAR_IS_UNSIGNED OR NOT OF_THE_SYSROOT MATCHES "sysroot" OR OF_THIS_MACHINE)
          message(FATAL_ERROR "${CHAR_IS_UNSIGNED}, ${OF_THE_SYSROOT}, ${OF_THIS_MACHINE}")
        endif()
        install("""
    edit(root / "CMakeLists.txt", "install(", probes)
    edit(root / "CMakeLists.txt", " CUDA::cuda_driver", "")
    # The package's own must not push aside those that give the module its suffix.
    edit(root / "pyproject.toml", "sdist =", 'environment.CMAKE_ARGS = "-DOWN=1"\nsdist =')
    edit(root / "CMakeLists.txt", "if(NOT CHAR", "if(NOT OWN OR NOT CHAR")
    (entry,) = release(wheelweld, root)
    assert_has_kernels_for_aarch64(entry)
    assert evaluate(entry, ARM, "[demo.nvcc, demo.gcc]", tmp_path / "site") == [12, 14]


@slow
def test_meson_cross_compiles_and_with_no_qemu_nothing_is_imported(wheelweld, sample, tmp_path):
    root = declare(sample("kernel", "overlays/kernel-meson"), ARM)
    (programs := tmp_path / "bin").mkdir()
    for program in Path("/usr/bin").iterdir():
        if not program.name.startswith("qemu"):
            (programs / program.name).symlink_to(program)
    (entry,) = release(wheelweld, root, env={"PATH": str(programs)})
    assert_has_kernels_for_aarch64(entry)
    assert entry["imports"] == {f"{ARM}/3.11": []}


@slow
@pytest.mark.parametrize(
    ("platform", "extension", "said"),
    [
        (X86, 'include_dirs=["{machine}"]', "was built with {machine}/extra.h of this machine"),
        (X86, 'language="c++", extra_link_args=["-static-libstdc++"]', "static libstdc++"),
        (X86, 'extra_link_args=["-L.", "-Wl,--no-as-needed", "-lstub"]', '"libsqlite3.so.0"'),
        (ARM, 'extra_link_args=["-L.", "-lstub"]', "cannot be cross-compiled"),
    ],
    ids=["a header", "a static runtime", "a library to bundle", "a library for x86_64"],
)
def test_what_takes_from_this_machine_is_refused(
    wheelweld, sample, tmp_path, platform, extension, said
):
    machine = write(tmp_path / "machine", {"extra.h": ""})
    root = declare(sample("c-module"), platform)
    optional = "#if __has_include(<extra.h>)\n#include <extra.h>\n#endif"
    stub = compile_library("int n;", "-Wl,-soname,libsqlite3.so.0")
    write(root, {"demo.c": c_module("1", optional), "libstub.so": stub})
    edit(root / "setup.py", '.c"]', f'.c"], {extension.format(machine=machine)}')
    edit(root / "pyproject.toml", "sdist = false", 'sdist = false\nextra-inputs = ["libstub.so"]')
    refusal = wheelweld.run("release", cwd=root, status=1).stderr
    assert said.format(machine=machine) in refusal
    assert USE_A_CONTAINER in refusal.rpartition("fix: ")[2]
    assert not (root / "dist").exists()


@slow
@pytest.mark.parametrize(
    ("platform", "said"),
    [(X86, "needs more than a system with glibc 2.28 has"), (ARM, "which is for linux-64")],
)
def test_a_binary_that_the_build_copies_from_this_machine_is_refused(
    wheelweld, sample, tmp_path, platform, said
):
    root = declare(sample("c-module"), platform)
    source = write(tmp_path, {"new.c": "int gettid(void); int f(void) { return gettid(); }"})
    subprocess.run(["cc", "-shared", "-fPIC", "new.c", "-o", "libnew.so"], cwd=source, check=True)
    data = f"import shutil\nshutil.copy({str(source / 'libnew.so')!r}, 'data')\n"
    data += "setup(packages=['data'], package_data={'data': ['*.so']}, "
    edit(write(root, {"data/__init__.py": ""}) / "setup.py", "setup(", data)
    refusal = wheelweld.run("release", cwd=root, status=1).stderr
    assert said in refusal
    assert USE_A_CONTAINER in refusal.rpartition("fix: ")[2]


def test_with_no_qemu_a_test_program_stops_the_build_instead_of_failing():
    """CMake would go on with the failure as the program's answer."""
    emulator = shlex.quote(str(Path(toolchains.__file__).with_name("emulator.sh")))
    command = ["sh", "-c", f"sh {emulator} ./probe; echo went on"]
    done = subprocess.run(command, env={"PATH": os.defpath}, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (-signal.SIGTERM, "")
    assert "the build runs ./probe, which needs QEMU" in done.stderr


@slow
def test_a_module_that_imports_only_under_a_newer_glibc_is_refused(wheelweld, sample):
    root = declare(sample("c-module"), X86)
    write(root, {"looks_up.py": "import ctypes\nctypes.CDLL(None).gettid"})  # since 2.30
    edit(root / "setup.py", "setup(", 'setup(py_modules=["looks_up"], ')
    refusal = wheelweld.run("release", cwd=root, status=1).stderr
    assert "undefined symbol: gettid" in refusal
    assert USE_A_CONTAINER in refusal.rpartition("fix: ")[2]


@slow
def test_a_ready_made_binary_is_data_for_the_other_processor(wheelweld, sample):
    root = declare(write(sample("ready-made"), {"demo/work.bin": library("n", 0)}), ARM, X86)
    pure, native = (entry["file"] for entry in release(wheelweld, root))
    assert pure == "demo-1.0-py3-none-any.whl"
    assert native.startswith("demo-1.0-py3-none-manylinux")
    assert native.endswith("_x86_64.whl")


@slow
def test_a_local_build_can_ask_for_the_toolchain(wheelweld, sample):
    # Python's own flags have a signed integer wrap around. Without them, gcc takes this for true.
    grows = "static volatile int most = INT_MAX;\nstatic int grows(int n) { return n + 1 > n; }"
    source = c_module("__GNUC__ * 1000 + __GLIBC_MINOR__ + 100 * grows(most)", grows)
    root = write(sample("c-module"), {"demo.c": source})
    del wheelweld.variables["CFLAGS"]  # which would replace them
    with (root / "pyproject.toml").open("a") as settings:
        settings.write('[tool.wheelweld]\ntoolchain = "sysroot"\n')
    assert wheelweld.build(root).evaluate("demo.value") == 14028
    assert wheelweld.build(root).reason is None
    assert wheelweld.build(root, "--toolchain=machine").evaluate("demo.value") != 14028


@slow
def test_a_package_with_another_hash_is_refused(tmp_path):
    pinned = pins.pinned_sets()[pins.runtime_set(X86)][0]
    with pytest.raises(WheelweldError, match="cannot install from conda-forge"):
        install_pinned([pinned._replace(sha256="0" * 64)], tmp_path, tmp_path)


@pytest.mark.tier("torch")
def test_exceptions_and_streams_pass_to_and_from_torch(wheelweld, tmp_path):
    prefix = conda_env("torch-2.9", "python=3.11", "pytorch=2.9.*=cpu*", "numpy")
    compiler = provide_gcc(PLATFORMS[X86], Progress()).programs / "g++"
    command = [compiler, "-std=c++20", "-shared", "-fPIC", PROJECTS / "cxx-runtime/with_c10.cpp"]
    command += [f"-I{prefix}/include", prefix / "lib/libc10.so", "-o", tmp_path / "with_c10.so"]
    subprocess.run(command, check=True)
    code = "import ctypes, torch; ctypes.CDLL('./with_c10.so').report()"
    said = subprocess.check_output([prefix / "bin/python", "-c", code], cwd=tmp_path, text=True)
    assert said == "cuda:1 caught 0 thrown through 0 1\n"
