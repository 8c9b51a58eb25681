"""What the flags and the user's own toolkit do to a build."""

import io
import json
import os
import shutil
import zipfile
import zlib
from itertools import accumulate

import pytest
from elftools.elf.elffile import ELFFile

from merge_wheels import read_manifest
from support.projects import c_module, edit, write

OPTIMISED = "#ifndef __OPTIMIZE__\n#define __OPTIMIZE__ 0\n#endif"
PYTHONS_OWN_FLAGS = {"CFLAGS": None, "CXXFLAGS": None}


def has_debug_info(built):
    (binary,) = (data for name, data in built.members().items() if name.endswith(".so"))
    return ELFFile(io.BytesIO(binary)).get_section_by_name(".debug_info") is not None


@pytest.mark.tier("slow")
def test_optimised_and_without_debug_information_unless_asked(wheelweld, c_project):
    write(c_project, {"demo.c": c_module("__OPTIMIZE__", OPTIMISED)})
    built = wheelweld.build(c_project, env=PYTHONS_OWN_FLAGS)
    assert (built.evaluate("demo.value"), has_debug_info(built)) == (1, False)
    assert has_debug_info(wheelweld.build(c_project, "--debug-info"))
    assert has_debug_info(wheelweld.build(c_project, env={"CFLAGS": "-g"}))


@pytest.mark.tier("slow")
@pytest.mark.oldest
def test_dev_is_unoptimised_and_no_release(wheelweld, c_project):
    edit(c_project / "setup.py", '.c"]', '.c"], extra_compile_args=["-O3"]')
    write(c_project, {"demo.c": c_module("__OPTIMIZE__", OPTIMISED)})
    built = wheelweld.build(c_project, "--dev")
    assert built.evaluate("demo.value") == 0
    assert built.wheel.name.startswith("demo-1.0+dev-")
    assert read_manifest(built.wheel).stamps[13].dev


@pytest.mark.tier("slow")
@pytest.mark.parametrize(("modules", "expected"), [(3, "stored"), (4, "light")])
def test_dev_is_packed_quickly_however_it_is_built(wheelweld, c_project, modules, expected):
    def packing(*options):
        with zipfile.ZipFile(wheelweld.build(c_project, *options).wheel) as wheel:
            binary = max(wheel.infolist(), key=lambda info: info.filename.endswith(".so"))
            light = zlib.compress(wheel.read(binary), 1, wbits=-15)
        return {binary.file_size: "stored", len(light): "light"}.get(binary.compress_size, "full")

    write(c_project, {f"module{number}.pyx": "" for number in range(modules)})
    assert packing("--dev") == expected
    write(c_project, {"demo.c": c_module("2")})
    assert packing("--dev") == expected
    assert packing("--dev", "--no-cache") == expected
    assert packing() == "full"


def test_repair_comes_before_the_merge(wheelweld, c_project):
    built = wheelweld.build(c_project, "--repair")
    assert "manylinux" in built.wheel.name
    assert built.evaluate("demo.value") == 13050


@pytest.mark.tier("slow")
def test_cuda_path_serves_the_major_that_it_declares(wheelweld, c_project, tmp_path):
    header = "#define CUDA_VERSION 13000\n#define MINE 7"
    # CCCL is not asked for, so code that only probes for it must stay as it is in a plain build.
    header += "\n#if __has_include(<cuda/tma>)\n#error CCCL is on the search path\n#endif"
    mine = write(tmp_path / "my cuda", {"include/cuda.h": header, "include/cccl/cuda/tma": ""})
    write(c_project, {"demo.c": c_module("MINE", "#ifndef MINE\n#define MINE 0\n#endif")})
    edit(c_project / "pyproject.toml", '"setuptools"', '"setuptools", "cuda-bindings"')
    built = wheelweld.build(c_project, cuda=["12", "13"], env={"CUDA_PATH": str(mine)})
    assert [built.evaluate("demo.value", major=major) for major in (12, 13)] == [0, 7]
    stamp = read_manifest(built.wheel).stamps[13]
    assert (stamp.toolkit, stamp.bindings[:5], stamp.bindings_floor) == ("13.0", "13.0.", "13.0.3")
    assert {"compiler", "setuptools"} <= stamp.built_with.keys()


@pytest.mark.parametrize(
    ("jobs", "options", "second", "at_once"),
    [
        (1, {"build_ext": {"parallel": 2}}, ["second.c"], 1),
        (2, {}, ["second.c"], 2),
        (2, {}, ["second.c", "demo.c"], 1),  # both would write demo.o
    ],
)
@pytest.mark.tier("slow")
def test_how_many_compilers_run_at_once(
    wheelweld, sample, tmp_path, jobs, options, second, at_once
):
    project = sample("c-module", "overlays/two-extensions")
    env = {
        "SECOND_SOURCES": " ".join(second),
        "OPTIONS": json.dumps(options),
        "CC": str(shutil.move(project / "logging_cc.py", tmp_path / "logging-cc")),
        "CALLS": str(tmp_path / "calls"),
        "WAIT_FOR_THE_OTHER": "10" if at_once > 1 else "0.5",
    }
    wheelweld.build(project, "-j", jobs, env=env)
    assert max(accumulate(map(int, (tmp_path / "calls").read_text().split()))) == at_once


@pytest.mark.tier("slow")
def test_another_checkout_compiles_nothing(wheelweld, c_project, tmp_path):
    wheelweld.build(c_project)
    other = write(shutil.copytree(c_project, tmp_path / "other"), {"NEWS": ""})
    built = wheelweld.build(other)
    assert (built.reason, built.compiled) == ("NEWS added", 0)


@pytest.mark.tier("slow")
@pytest.mark.skipif(not shutil.which("ccache"), reason="needs ccache")
def test_a_users_ccache_hides_no_input(wheelweld, c_project, tmp_path):
    """Not even one that is told to look at nothing but dates."""
    header = write(tmp_path / "outside", {"n.h": "#define N 1"}) / "n.h"
    env = {"CC": "ccache gcc", "CCACHE_DIR": str(tmp_path / "ccache"), "CPATH": str(header.parent)}
    env["CCACHE_SLOPPINESS"] = "file_stat_matches,file_stat_matches_ctime,system_headers"
    write(c_project, {"demo.c": c_module("N", "#include <n.h>")})
    for number in (1, 2):
        header.write_text(f"#define N {number}")
        os.utime(header, (10**9, 10**9))
        assert wheelweld.build(c_project, env=env).evaluate("demo.value") == number
    assert wheelweld.build(c_project, env=env).reason is None
