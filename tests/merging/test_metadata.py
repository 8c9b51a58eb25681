"""The merged wheel's requirements, tags and other metadata."""

import json
import random

import pytest
from packaging.metadata import Metadata
from packaging.requirements import Requirement
from packaging.version import Version

from merge_wheels import read_manifest
from merge_wheels._formats import names
from merge_wheels._read import requires_dist
from support.merging import SIMPLE, make_inputs, merged, refusal
from support.wheels import Executable, contents

INFO = "pkg-1.0.dist-info"


def needing(folder, **by_major):
    lines = {
        int(label[2:]): [f"Requires-Dist: {n}" for n in own] for label, own in by_major.items()
    }
    result = merged(folder, majors=list(lines), metadata=lines)
    return result, Metadata.from_email(contents(result.wheel)[f"{INFO}/METADATA"])


def installed(metadata, extra="", **environment):
    """What an installer would add for `extra`, apart from the bindings."""

    def applies(need, extra):
        return not need.marker or need.marker.evaluate({"extra": extra, **environment})

    return {
        f"{need.name}{need.specifier}"
        for need in metadata.requires_dist
        if need.name != "cuda-bindings"
        and applies(need, extra)
        and not (extra and applies(need, ""))
    }


def admitted(metadata, versions, extra=""):
    needs = [
        need
        for need in metadata.requires_dist
        if need.name == "cuda-bindings"
        and (not need.marker or need.marker.evaluate({"extra": extra}))
    ]
    return [v for v in versions.split() if all(v in need.specifier for need in needs)]


def test_what_differs_goes_under_extras(tmp_path):
    result, metadata = needing(
        tmp_path,
        cu12=["numpy >= 1.2", "lib-cu12", "pytest; extra == 'test'", "cupy==12; extra == 'test'"],
        cu13=["NumPy>=1.2", "lib-cu13", 'pytest ; extra=="test"', "cupy==13; extra == 'test'"],
    )
    assert installed(metadata) == {"NumPy>=1.2"}
    assert installed(metadata, "cu12") == {"lib-cu12"}
    assert installed(metadata, "test") == {"pytest", "cupy<=13,>=12"}
    assert installed(metadata, "test-cu13") == {"cupy==13"}
    assert metadata.provides_extra == ["cu12", "cu13", "test-cu12", "test-cu13"]
    assert sum("lib-cu12" in note or "cupy" in note for note in result.notes) == 4


@pytest.mark.parametrize(
    ("cu12", "cu13", "plain"),
    [
        (["a>=1"], ["a>=2"], "a>=1"),
        (["a[x,y]>=1.10,<2"], ["a[x]>1.9,<3,!=2.5"], "a[x]<3,>=1.9"),
        (["a==2.9.1+cu126"], ["a==2.10.*"], "a<2.11,>=2.9.1"),
        (["a~=1.4.2", "a!=1.4.5"], ["a!=1.4.5,<1.2"], "a!=1.4.5,<1.5"),
        (["a>=1"], ["a>=2; os_name == 'nt'"], 'a>=1; os_name == "nt"'),
        (["a @ file:///12.whl"], ["a @ file:///13.whl"], None),
        (["a>=1"], ["b"], None),
    ],
)
def test_what_every_major_needs_comes_with_a_plain_install(tmp_path, cu12, cu13, plain):
    needs = needing(tmp_path, cu12=cu12, cu13=cu13)[1].requires_dist
    found = [str(need) for need in needs if need.name == "a" and "extra" not in str(need)]
    assert found == ([plain] if plain else [])


def test_markers_and_urls_keep_their_meaning(tmp_path):
    either = "old; sys_platform == 'win32' or sys_platform == 'darwin'"
    _, metadata = needing(tmp_path, cu12=[either, "far[b,a] @ https://example.org/f.whl"], cu13=[])
    assert installed(metadata, sys_platform="win32") == set()
    assert installed(metadata, "cu12", sys_platform="win32") == {"old", "far"}
    assert installed(metadata, "cu12", sys_platform="linux") == {"far"}
    far = next(need for need in metadata.requires_dist if need.name == "far")
    assert (far.url, far.extras) == ("https://example.org/f.whl", {"a", "b"})


def test_the_bindings_range_admits_each_major_from_its_floor(tmp_path):
    result, metadata = needing(
        tmp_path,
        cu12=["cuda-bindings>=12.9.4,<13"],
        cu13=["cuda-bindings>=13.1.2,<14"],
        cu15=["cuda-bindings>=15,<15.3"],
    )
    versions = "12.9.3 12.9.4 13.0.3 13.1.1 13.1.2 13.5.0 14.0.0 15.0.0 15.3.0 16.0"
    assert admitted(metadata, versions) == ["12.9.4", "13.1.2", "13.5.0", "15.0.0"]
    assert admitted(metadata, versions, "cu13") == ["13.1.2", "13.5.0"]
    assert read_manifest(result.wheel).floors == {12: "12.9.4", 13: "13.1.2", 15: "15"}
    assert len(metadata.requires_dist) == 5


def test_inputs_that_forgot_the_bindings_get_them(tmp_path):
    _, metadata = needing(tmp_path, cu12=[], cu13=[])
    assert admitted(metadata, "11.8 12.0 13.9 14.0") == ["12.0", "13.9"]


def test_bindings_under_the_inputs_own_extras_stay_there(tmp_path):
    own = [f'cuda-bindings>={m}.2,<{m + 1}; extra == "cu{m}"' for m in (12, 13)]
    result, metadata = needing(tmp_path, cu12=own, cu13=own)
    assert metadata.requires_dist == list(map(Requirement, own))
    assert read_manifest(result.wheel).floors == {12: "12.2", 13: "13.2"}


def test_other_fields(tmp_path):
    lines = {
        12: ["Summary: old", "Requires-Python: >=3.11", "License: one\n  two"],
        13: ["Summary: néw", "Requires-Python: <4", "License: one\n  two"],
    }
    result = merged(tmp_path, metadata=lines)
    data = contents(result.wheel)[f"{INFO}/METADATA"]
    metadata = Metadata.from_email(data)
    assert (metadata.summary, metadata.description) == ("néw", "A package.\n")
    assert metadata.requires_python == ">=3.11,<4"
    assert b"License: one\n  two\n" in data
    assert "METADATA differs in Summary: kept cu13's" in result.notes


def test_metadata_written_on_windows(tmp_path):
    text = b"Metadata-Version: 1.2\r\nName: pkg\r\nVersion: 1.0\r\nRequires-Dist: a\r\n\r\nText\r\n"
    files = contents(merged(tmp_path, SIMPLE | {"@INFO@/METADATA": text}).wheel)
    metadata = Metadata.from_email(files[f"{INFO}/METADATA"])
    assert (metadata.metadata_version, installed(metadata)) == ("2.1", {"a"})


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("manylinux_2_28_x86_64", "manylinux_2_5_x86_64"),
        ("manylinux_2_17_x86_64", "manylinux2010_x86_64"),
        (
            "manylinux_2_24_x86_64.manylinux_2_28_x86_64",
            "manylinux2014_x86_64.manylinux_2_28_x86_64",
        ),
        ("linux_aarch64", "manylinux_2_39_aarch64"),
        ("musllinux_1_2_x86_64", "musllinux_1_1_x86_64"),
    ],
)
@pytest.mark.parametrize("strictest", [12, 13])
def test_the_strictest_platform_wins(tmp_path, one, other, strictest):
    wheel = merged(tmp_path, tag=lambda m: f"py3-none-{one if m == strictest else other}").wheel
    assert wheel.name == f"pkg-1.0-py3-none-{one}.whl"
    lines = contents(wheel)[f"{INFO}/WHEEL"].decode().splitlines()
    assert lines[3:] == [f"Tag: py3-none-{platform}" for platform in one.split(".")]


def test_repair_records_are_kept_for_each_major(tmp_path):
    files = {"@INFO@/sboms/auditwheel.cdx.json": "@MAJOR@", "@INFO@/DELVEWHEEL": "@MAJOR@"}
    files = contents(merged(tmp_path, SIMPLE | files | {"@INFO@/licenses/L": {12: "old"}}).wheel)
    assert files[f"{INFO}/sboms/auditwheel.cdx.json"] == files[f"{INFO}/DELVEWHEEL"] == b"13"
    assert files[f"{INFO}/sboms/auditwheel.cu12.cdx.json"] == b"12"
    assert files[f"{INFO}/DELVEWHEEL.cu12"] == b"12"
    assert files[f"{INFO}/licenses/L"] == b"old"


def test_the_summary_leaves_no_compromise_unsaid(tmp_path):
    files = {
        "pkg/mod.pyi": "# @MAJOR@",
        "pkg/mod.pxd": "# @MAJOR@",
        "pkg/extra.txt": {12: ""},
        "pkg/tool": {12: Executable(b"x"), 13: b"x"},
        "pkg/__pycache__/mod.cpython-311.pyc": {12: b"stale"},
    }
    result = merged(tmp_path, SIMPLE | files, compact=True)
    for path in files:
        assert sum(path in note for note in result.notes) == 1, path
    members = contents(result.wheel)
    assert members["pkg/mod.pyi"] == b"# 13"
    assert members["_wheelweld_pkg/include/cu12/pkg/mod.pxd"] == b"# 12"
    assert not any(name == "pkg/mod.pxd" or name.endswith(".pyc") for name in members)


def test_the_manifest_format(tmp_path):
    manifest = json.loads(contents(merged(tmp_path).wheel)[f"{INFO}/wheelweld-manifest.json"])
    assert manifest["format"] == 1
    assert manifest["builds"][0] == {
        "cuda_major": 12,
        "bindings_floor": "12",
        "stamp": None,
        "files": {"pkg/__init__.py": "pkg.cu12/__init__.py", "pkg/mod.py": "pkg.cu12/mod.py"},
        "preloads": [],
    }
    assert "pkg/mod.py" in manifest["added"]


def test_the_quick_parsers_agree_with_packaging():
    pick = random.Random(3).choice
    versions = ["11.8", "12", "12.0", "12.9", "12.9.4", "13", "13.0.0", "13.1", "14"]
    releases = [f"12.{minor}.{patch}" for minor in range(12) for patch in range(7)]
    releases += [f"{release}.1" for release in releases]
    for _ in range(300):
        clauses = [pick([">=", ">", "<", "<=", "==", "!="]) + pick(versions) for _ in range(3)]
        clauses += [f"=={pick(versions)}.*", f"!={pick(versions)}.*", f"~={pick(versions)}.0"]
        text = pick(["a", "A_b.c"]) + pick(["", "[X_y]", "[b,a]"])
        text += ",".join(pick(clauses) for _ in range(pick([0, 1, 2, 3])))
        text += pick(["", '; extra == "a-b"', '; extra == "A_b"', '; python_version < "3.9"'])
        need = requires_dist.parse_need(text)
        assert need == requires_dist.parse_any_need(text)
        expected = any(Requirement(text).specifier.filter(releases))
        assert requires_dist.admits_major(need, 12) == expected, text


@pytest.mark.parametrize("text", ["1.0", "01.0", "1.0RC1", "1!2.0.post1.dev2+a.01", "1.0+cu12"])
def test_versions_are_normalised_as_packaging_does(text):
    assert names.normal_version(text) == str(Version(text))


@pytest.mark.parametrize(
    ("lines", "floor", "wanted"),
    [
        (['>=M.9; python_version >= "3.1"', '>=M.1,<M.5; python_version < "3.1"'], "M.1", "159"),
        ([">=M.5", '>=M.9; os_name == "x"', '<M.7; os_name == "y"'], "M.5", "59"),
        (['>=M.9; os_name == "x"', '==M.*; os_name != "x"'], "M", "0159"),
        ([">=M.1", ">=M.5"], "M.5", "59"),
    ],
)
def test_the_bindings_range_suits_every_environment(tmp_path, lines, floor, wanted):
    own = {f"cu{m}": [f"cuda-bindings{x}".replace("M", str(m)) for x in lines] for m in (12, 13)}
    result, metadata = needing(tmp_path, **own)
    versions = " ".join(f"{major}.{minor}" for major in (12, 13) for minor in "0159")
    assert admitted(metadata, versions) == [f"{m}.{minor}" for m in (12, 13) for minor in wanted]
    assert read_manifest(result.wheel).floors[12] == floor.replace("M", "12")


@pytest.mark.parametrize(
    "marker",
    [
        'extra == "gpu" or sys_platform == "linux"',
        'os_name == "posix" and (extra == "gpu" or (os_name == "a" and os_name == "b"))',
        'extra != "cpu"',
    ],
)
def test_refuses_a_marker_that_would_install_for_both_majors(tmp_path, marker):
    inputs = make_inputs(tmp_path, metadata=lambda m: [f"Requires-Dist: x{m}; {marker}"])
    message = refusal(inputs, tmp_path)
    assert all(f"only cu{m} requires 'x{m}; {marker}'" in message for m in (12, 13))


def test_alternatives_that_all_need_an_extra(tmp_path):
    marker = '(os_name == "a" or os_name == "b") and (extra == "gpu" or extra == "all")'
    _, metadata = needing(tmp_path, cu12=[f"x12; {marker}"], cu13=[f"x13; {marker}"])
    assert installed(metadata, os_name="a") == set()
    assert installed(metadata, "all-cu12", os_name="b") == {"x12"}


def test_an_extra_that_requires_a_differing_extra(tmp_path):
    shared = ['pkg[gpu,doc]; extra == "all"', 'Pkg[all]; extra == "dev"', 'pkg[doc]; extra == "ci"']
    own = {f"cu{m}": [f'x{m}; extra == "gpu"', *shared] for m in (12, 13)}
    _, metadata = needing(tmp_path, **own)
    assert [str(need) for need in metadata.requires_dist if "-cu12" in str(need)] == [
        'x12; extra == "gpu-cu12"',
        'pkg[gpu-cu12]; extra == "all-cu12"',
        'pkg[all-cu12]; extra == "dev-cu12"',
    ]
    assert {"all-cu12", "dev-cu13"} < set(metadata.provides_extra)
