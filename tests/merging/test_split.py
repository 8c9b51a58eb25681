"""A wheel for each major and a common one, behind a small one; and the report on a wheel's size."""

import random
import struct

import pytest

from merge_wheels import merge
from support.audits import SO, elf
from support.fatbins import entry, of_entries
from support.merging import SIMPLE, Site, make_inputs
from support.tiny_c import needs_compiler
from support.wheels import contents
from wheelweld.building.distributions import read_distribution
from wheelweld.checking.flow import check
from wheelweld.checking.size import size_notes
from wheelweld.config.settings import Settings

MAJOR = "import pkg.mod; print(pkg.mod.MAJOR)"


def split(folder, files=SIMPLE, **options):
    result = merge(make_inputs(folder, files, **options), folder / "out", split=True)
    return [result.wheel, *result.parts]


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    return split(tmp_path_factory.mktemp("split"))


def test_each_file_is_in_one_wheel(wheels):
    names = [name for wheel in wheels for name in contents(wheel)]
    assert len(names) == len(set(names))
    assert all(".dist-info/" in name for name in contents(wheels[0]))


def test_the_wheels_require_each_other(wheels):
    pins = {
        (d.name, d.package): {str(r) for r in d.requires if r.name.startswith("pkg")}
        for d in map(read_distribution, wheels)
    }
    assert pins == {
        ("pkg", "pkg"): {"pkg-cu12==1.0", "pkg-cu13==1.0"},
        ("pkg-cu12", "pkg"): {"pkg-common==1.0"},
        ("pkg-cu13", "pkg"): {"pkg-common==1.0"},
        ("pkg-common", "pkg"): set(),
    }


def test_the_set_behaves_as_the_merged_wheel(wheels, tmp_path):
    site = Site(tmp_path / "site").install(*wheels)
    assert [site.run(major, MAJOR) for major in (12, 13)] == ["12", "13"]


def test_one_major_works_alone(wheels, tmp_path):
    site = Site(tmp_path / "site").install(wheels[1], wheels[3])
    assert (
        site.run(12, f"{MAJOR}; import importlib.metadata as m; print(m.version('pkg'))")
        == "12\n1.0"
    )
    assert "builds installed" in site.command(13, "-c", MAJOR).stderr


def test_versions_do_not_mix(wheels, tmp_path):
    newer = split(tmp_path, version="2.0")
    site = Site(tmp_path / "site").install(wheels[1], newer[3])
    assert "pkg-cu12 1.0 does not go with pkg-common 2.0" in site.command(12, "-c", MAJOR).stderr


def test_check_takes_the_set_as_one(tmp_path):
    wheels = split(tmp_path)
    (report,) = check(wheels[::-1])
    assert (report.wheel, report.findings, len(report.variants)) == (wheels[0], (), 2)
    wheels[2].unlink()
    assert f"{wheels[2].name} is not beside it" in check(wheels[:1])[0].findings[0].message


def kernels(name, size):
    header, content = entry(name)[:64], b".text." + random.Random(name).randbytes(size - 6)
    return header[:8] + struct.pack("<Q", size) + header[16:] + content


@needs_compiler
def test_a_wheel_over_the_limit_says_where_its_bytes_are(tmp_path):
    binary = elf() + of_entries(kernels("sm_80", 200 * 1048), kernels("sm_90", 400 * 1048))
    files = {"pkg/__init__.py": "", f"pkg/_ext{SO}": lambda major: binary + bytes([major])}
    wheel = merge(make_inputs(tmp_path, files), tmp_path / "out").wheel
    assert size_notes(wheel, Settings()) == []
    (note,) = size_notes(wheel, Settings(upload_limit_mib=1))
    assert "by variant: cu12 0.6 MiB, cu13 0.6 MiB, shared" in note
    assert "`split = true` would save 0.7 MiB: its largest wheel would be 0.6 MiB" in note
    assert "sm_80 0.4 MiB, sm_90 0.8 MiB" in note
    assert "compressed kernels would save about" in note
