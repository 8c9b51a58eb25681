"""Telling which major an input is for."""

import pytest

from merge_wheels import Stamp, merge, stamp_wheel
from support.merging import make_wheel, refusal
from support.wheels import contents


def build(folder, major, **options):
    return make_wheel(folder / f"from-{major}", {"top.py": f"MAJOR = {major}"}, **options)


def stamped(wheel, major):
    return stamp_wheel(
        wheel, Stamp(major, f"{major}.1", f"{major}.1.0", f"{major}.0"), wheel.parent
    )


def renamed(wheel, major):
    return wheel.rename(wheel.with_name(f"{wheel.stem}.cu{major}.whl"))


WAYS = {
    "stamp": lambda folder, m: stamped(build(folder, m), m),
    "argument": lambda folder, m: f"{m}={build(folder, m)}",
    "folder": lambda folder, m: make_wheel(folder / f"cu{m}", {"top.py": f"MAJOR = {m}"}),
    "local version": lambda folder, m: build(folder, m, version=f"1.0+cu{m}"),
    "local version with a minor": lambda folder, m: build(folder, m, version=f"1.0+cu{m}8"),
    "dotted local version": lambda folder, m: build(folder, m, version=f"1.0+cu{m}.8"),
    "name-cu": lambda folder, m: build(folder, m, name=f"pkg-cu{m}"),
    "name-cuda": lambda folder, m: build(folder, m, name=f"pkg-cuda{m}x"),
    "renaming": lambda folder, m: renamed(build(folder, m), m),
}


@pytest.mark.parametrize("way", WAYS)
def test_each_way_to_label(tmp_path, way):
    inputs = [WAYS[way](tmp_path, major) for major in (13, 12)]
    result = merge(inputs, tmp_path / "out", name="pkg" if way.startswith("name") else None)
    assert result.majors == (12, 13)
    assert result.wheel.name == "pkg-1.0-py3-none-linux_x86_64.whl"
    files = contents(result.wheel)
    assert files["top.cu12.py"] == b"MAJOR = 12"
    assert b"\nName: pkg\nVersion: 1.0\n" in files["pkg-1.0.dist-info/METADATA"]


def test_ways_mix(tmp_path):
    inputs = [WAYS["stamp"](tmp_path, 12), WAYS["local version"](tmp_path, 13)]
    assert merge(inputs, tmp_path / "out").majors == (12, 13)


def test_the_folder_may_be_the_current_one(tmp_path, monkeypatch):
    wheel = WAYS["folder"](tmp_path, 12)
    monkeypatch.chdir(wheel.parent)
    assert merge([wheel.name], tmp_path / "out").majors == (12,)


def test_the_rest_of_a_local_version_stays(tmp_path):
    inputs = [build(tmp_path, major, version=f"1.0+g12ab.cu{major}.dev") for major in (12, 13)]
    assert merge(inputs, tmp_path / "out").wheel.name.startswith("pkg-1.0+g12ab.dev-")


def test_renaming_reaches_every_place(tmp_path):
    def wheel(major):
        files = {"top.py": f"{major}", "@DATA@/scripts/tool": "same"}
        needs = ["Provides-Extra: all", f'Requires-Dist: foo-cu{major}[a]; extra == "all"']
        return make_wheel(tmp_path, files, name=f"foo-cu{major}", metadata=needs)

    files = contents(merge([wheel(12), wheel(13)], tmp_path / "out", name="Foo.Bar").wheel)
    assert "foo_bar-1.0.data/scripts/tool" in files
    assert b'Foo.Bar[a]; extra == "all"' in files["foo_bar-1.0.dist-info/METADATA"]
    assert not any(b"foo-cu" in data or b"foo_cu" in data for data in files.values())


def test_labelled_names_ask_for_a_name(tmp_path):
    inputs = [WAYS["name-cu"](tmp_path, major) for major in (12, 13)]
    assert "--name pkg" in refusal(inputs, tmp_path)


@pytest.mark.parametrize("name", ["", "../up", "a b", "x\nVersion: 9"])
def test_an_invalid_name(tmp_path, name):
    inputs = [WAYS["name-cu"](tmp_path, major) for major in (12, 13)]
    assert "not a valid project name" in refusal(inputs, tmp_path, name=name)


def test_no_label(tmp_path):
    wheel = build(tmp_path, 12)
    assert f"12={wheel}" in refusal([wheel], tmp_path)


@pytest.mark.parametrize("way", [way for way in WAYS if way != "argument"])
def test_contradicting_labels(tmp_path, way):
    message = refusal([f"13={WAYS[way](tmp_path, 12)}"], tmp_path)
    assert "the command line says cu13" in message
    assert "says cu12" in message


@pytest.mark.parametrize(
    ("requirements", "contradicts"),
    [
        (["cuda-bindings>=13.0.3,<14"], True),
        (["cuda_bindings[all] == 13.*"], True),
        (["cuda-python~=13.0"], True),
        (["cuda-toolkit<12"], True),
        (["nvidia-cublas-cu13"], True),
        (["cuda-bindings>=12.9.4,<14"], False),
        (["cuda-bindings==12.9.0rc1"], False),
        (['cuda-bindings==13.*; extra == "cu13"'], False),
        (["nvidia-cublas-cu12", "nvidia-cudnn-cu11"], False),
        (["cuda-bindings==12.*", "nvidia-cudnn-cu11"], False),
    ],
)
def test_requirements_against_the_label(tmp_path, requirements, contradicts):
    wheel = build(tmp_path, 12, metadata=[f"Requires-Dist: {line}" for line in requirements])
    if contradicts:
        assert f"'{requirements[0]}' contradicts" in refusal([f"12={wheel}"], tmp_path)
    else:
        assert merge([f"12={wheel}"], tmp_path / "out").majors == (12,)
