"""Wheels from the real merger, and other people's ways to hold or name a major."""

import zipfile

import pytest

from merge_wheels import Stamp, Variant, merge, read_manifest, stamp_wheel
from support.audits import SO, elf, findings, make_wheel
from wheelweld.checking.flow import check
from wheelweld.cli import main
from wheelweld.config.project import find_project

EXT = f"demo/_ext{SO}"


def labelled(major):
    return f"demo.cu{major}/_ext{SO}"


def stamped(folder, major, files, dev=False):
    stamp = Stamp(major, f"{major}.0", f"{major}.0.0", f"{major}.0.0", dev=dev)
    wheel = make_wheel(folder / f"in{major}", {"demo/__init__.py": "", **files})
    return stamp_wheel(wheel, stamp, folder / f"stamped{major}")


def merged(folder, files_of, majors=(12, 13), dev=False, compact=False):
    inputs = [stamped(folder, major, files_of(major), dev) for major in majors]
    return merge(inputs, folder, compact=compact).wheel


def sound(major):
    return {EXT: elf(f"libnvrtc.so.{major}")}


def repacked(wheel, change):
    """The wheel after `change(members)`, with a RECORD that is right again."""
    with zipfile.ZipFile(wheel) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    del members["demo-1.0.dist-info/RECORD"]
    change(members)
    return make_wheel(wheel.parent / "repacked", members)


def with_every_form(major):
    """A doubled package, types and .pxd files that differ, and libraries to be loaded first."""
    return {
        EXT: elf("libsame.so", runpath="$ORIGIN/../demo.libs"),
        "demo.libs/libsame.so": elf("libown.so", exports="", runpath="$ORIGIN"),
        "demo.libs/libown.so": elf(f"libnvrtc.so.{major}", exports="", soname="libown.so"),
        f"demo.libs/libonly{major}.so": elf(f"libcublas.so.{major}", exports=""),
        f"demo/_named{SO}": elf("libin.so", exports="PyInit__named", runpath="$ORIGIN/../demo/lib"),
        "demo/lib/libin.so": elf(exports=f"f{major}", soname="libin.so"),
        "demo/py.typed": "",
        "demo/_ext.pyi": f"major = {major}",
        "demo/same.pxd": "",
        "other/__init__.py": "",
        "other/differs.pxd": f"# {major}",
    }


@pytest.mark.parametrize("compact", [False, True])
def test_no_form_of_the_merger_is_a_false_alarm(tmp_path, compact):
    (report,) = check([merged(tmp_path, with_every_form, compact=compact)])
    assert (report.variants, report.findings) == ((Variant(12), Variant(13)), ())


def test_a_selector_that_does_not_load_a_moved_library(tmp_path):
    def forget(members):
        selector = "_wheelweld_demo/__init__.py"
        members[selector] = members[selector].replace(b"'demo.cu12/lib/libin.so'", b"")

    wheel = repacked(merged(tmp_path, with_every_form), forget)
    assert findings(wheel) == [("missing-library", f"demo.cu12/_named{SO}")]


def test_a_major_that_was_never_built(tmp_path):
    wheel = merged(tmp_path, sound, majors=[13])
    (report,) = check([wheel])
    assert [(f.code, f.message) for f in report.findings] == [
        ("missing-major", "has no build for CUDA 12, only for 13")
    ]
    assert main(["check", str(wheel), "--cuda", "13"]) == 0


def test_the_projects_majors_are_expected_of_its_compiled_packages(tmp_path):
    (tmp_path / "ci").mkdir()
    majors = "".join(f"  {major}: {{toolkit: {major}.0.0}}\n" for major in (12, 13, 14))
    (tmp_path / "ci/versions.yml").write_text(f"cuda:\n{majors}")
    (tmp_path / "pyproject.toml").write_text(
        '[project]\nname = "demo"\n[tool.wheelweld]\nper-major = true'
    )
    project = find_project(tmp_path)

    def missing(wheel):
        (report,) = check([wheel], project)
        return [finding.message.split()[5].rstrip(",") for finding in report.findings]

    assert missing(merged(tmp_path, sound)) == ["14"]
    assert missing(stamped(tmp_path, 13, sound(13))) == ["12", "14"]
    assert missing(make_wheel(tmp_path / "plain", sound(13))) == ["12", "13", "14"]
    assert missing(make_wheel(tmp_path, sound(13), name="other")) == []

    with (tmp_path / "pyproject.toml").open("a") as pyproject:
        pyproject.write("\ncuda-majors = [13, 14]")
    project = find_project(tmp_path)
    assert missing(stamped(tmp_path, 13, sound(13))) == ["14"]


def test_a_major_or_a_module_that_was_lost_after_the_merge(tmp_path):
    wheel = merged(tmp_path, lambda major: sound(major) | {"demo/a.py": f"a = {major}"})
    own = read_manifest(wheel).files[12].values()
    without_12 = repacked(wheel, lambda members: [members.pop(name, None) for name in own])
    assert findings(without_12, variants=[]) == [("missing-major", wheel.name)]
    for lost in (labelled(12), "demo/_ext.py"):
        lacking = repacked(wheel, lambda members, lost=lost: members.pop(lost))
        assert findings(lacking) == [("missing-module", lost)]


def test_a_module_that_one_major_lacks(tmp_path):
    wheel = merged(tmp_path, lambda major: sound(major) if major == 13 else {})
    (report,) = check([wheel])
    assert [(f.code, f.file, f.message) for f in report.findings] == [
        ("missing-module", labelled(13), "is a module that is missing under CUDA 12")
    ]


def test_a_stale_build_that_links_the_other_major(tmp_path):
    wheel = merged(tmp_path, lambda major: {EXT: elf("libcudart.so.13", imports=f"cudaF{major}")})
    assert findings(wheel) == [("wrong-major", labelled(12))]


def test_wheels_of_one_version_with_other_requirements(tmp_path):
    def wheel(platform, *requires, version="1.0"):
        return make_wheel(
            tmp_path,
            {"demo.py": ""},
            tag=f"py3-none-{platform}",
            requires=requires,
            version=version,
        )

    linux, alike = wheel("linux_x86_64", "a>=1", "b"), wheel("linux_aarch64", "b", "A >= 1")
    assert all(report.ok for report in check([linux, alike, wheel("win_amd64", version="2")]))
    (finding,) = check([linux, wheel("win_amd64", "b")])[0].findings
    assert finding.code == "uneven-requirements"
    assert "than demo-1.0-py3-none-win_amd64.whl (a>=1)" in finding.message


def test_a_shared_module_is_judged_under_each_major(tmp_path):
    assert findings(merged(tmp_path, lambda major: sound(12))) == [("wrong-major", EXT)]


def test_a_dev_build_even_after_its_version_is_changed(tmp_path):
    wheel = merged(tmp_path, sound, dev=True)
    assert findings(wheel) == [("dev-build", wheel.name)]

    with zipfile.ZipFile(stamped(tmp_path, 13, {}, dev=True)) as archive:
        stamp = {
            name.replace("+dev", ""): archive.read(name)
            for name in archive.namelist()
            if "wheelweld" in name.lower()
        }
    renamed = make_wheel(tmp_path / "renamed", stamp)
    assert findings(renamed) == [("dev-build", renamed.name)]


def test_a_manifest_that_cannot_be_read(tmp_path):
    def spoil(members):
        members.update({name: b"{" for name in members if "info/wheelweld" in name.lower()})

    wheel = repacked(merged(tmp_path, sound), spoil)
    assert findings(wheel) == [("bad-archive", wheel.name)]


@pytest.mark.parametrize(
    "label",
    [
        {"name": "demo-cuda12x"},
        {"version": "1.0+cu128"},
        {"metadata": ["Requires-Dist: cuda-bindings>=12.9.4,<13"]},
    ],
)
def test_a_plain_wheel_names_its_major_in_several_ways(tmp_path, label):
    # CUDA 13 ships cuFFT 12, and both majors ship cuSPARSE 12.
    files = {EXT: elf("libcufft.so.12"), f"demo/fine/_ext{SO}": elf("libcusparse.so.12")}
    assert findings(make_wheel(tmp_path, files, **label)) == [("wrong-major", EXT)]


def test_a_wheel_that_names_no_major(tmp_path):
    wheel = make_wheel(tmp_path, sound(13), metadata=["Requires-Dist: cuda-bindings>=12.9"])
    assert findings(wheel) == []
    assert findings(wheel, variants=[Variant(12)]) == [("wrong-major", EXT)]
    mixed = make_wheel(tmp_path, {EXT: elf("libnvrtc.so.12", "libcudart.so.13")})
    assert findings(mixed) == [("wrong-major", EXT)]


def test_a_wheel_with_a_folder_for_each_major(tmp_path):
    files = {
        f"demo/cu12/_ext{SO}": elf("libnvrtc.so.13"),
        f"demo/cu13/_ext{SO}": elf("liba.so", runpath="$ORIGIN/../cu12"),
        "demo/cu12/liba.so": elf(exports=""),
        "demo/cu13/new.py": "",
    }
    wheel = make_wheel(tmp_path, files, metadata=[f"Provides-Extra: cu{m}" for m in (11, 12, 13)])
    assert findings(wheel) == [
        ("missing-major", wheel.name),
        ("missing-module", "demo/cu13/new.py"),
        ("wrong-major", f"demo/cu12/_ext{SO}"),
        ("wrong-major", f"demo/cu13/_ext{SO}"),
    ]
