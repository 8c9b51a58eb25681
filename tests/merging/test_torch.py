"""Builds for several releases of torch in one wheel. Each torch here is a stand-in."""

import pytest
from packaging.requirements import Requirement

from merge_wheels import Variant, merge, read_manifest
from merge_wheels._inspection import torch_used_by
from support.audits import PYD, SO, WINDOWS, elf, pe
from support.merging import Site
from support.tiny_c import needs_compiler
from support.torches import CXX_SYMBOL, MSVC_SYMBOL, make_extension, make_torch
from support.wheels import contents, make_wheel
from wheelweld.checking.flow import check
from wheelweld.wheels import read_metadata

LABELS = ("cu12torch2.9", "pt211cu128", "cu130torch2.11")
WHICH = "import pkg.which; print(pkg.which.LABEL)"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("torch")
    return merge([make_extension(folder, label) for label in LABELS], folder).wheel


def torch_lines(wheel):
    return [line for line in read_metadata(wheel).get_all("Requires-Dist") if "torch" in line]


@pytest.mark.parametrize(
    ("label", "variant"),
    [
        ("cu12torch2.9", Variant(12, (2, 9))),
        ("pt29cu128", Variant(12, (2, 9))),
        ("cu130torch2.10cxx11abiTRUE", Variant(13, (2, 10))),
        ("pt210cu121", Variant(12, (2, 1))),
        ("torch2.9", None),
    ],
)
def test_labels(label, variant):
    assert Variant.parse(label) == variant


@pytest.mark.parametrize(
    ("symbol", "is_cxx"),
    [
        (CXX_SYMBOL, True),
        ("_ZNK2at10TensorBase8data_ptrIfEEPT_v", True),
        ("_ZTVN5torch8autograd4NodeE", True),
        ("THPVariableClass", True),
        ("aoti_torch_get_dim", False),
        ("_ZNSt8ios_base4InitC1Ev", False),
    ],
)
@needs_compiler
def test_the_symbols_tell_the_abi(tmp_path, symbol, is_cxx):
    built = make_wheel(tmp_path, {f"demo{SO}": elf(imports=symbol)})
    assert bool(torch_used_by(built).cxx_abi) == is_cxx


@pytest.mark.parametrize(
    ("symbol", "is_cxx"),
    [(MSVC_SYMBOL, True), ("??0Error@c10@@QEAA@AEBV01@@Z", True), ("aoti_torch_get_dim", False)],
)
def test_the_symbols_of_a_dll_tell_the_abi(tmp_path, symbol, is_cxx):
    built = make_wheel(tmp_path, {f"demo{PYD}": pe(f"c10.dll {symbol}")}, tag=WINDOWS)
    assert bool(torch_used_by(built).cxx_abi) == is_cxx


@pytest.mark.parametrize(
    ("version", "cuda", "label"),
    [
        ("2.9.1", "12.8", LABELS[0]),
        ("2.11.0+cu126", "12.6", LABELS[1]),
        ("2.11.0", "13.0", LABELS[2]),
    ],
)
def test_the_installed_torch_chooses(wheel, tmp_path, version, cuda, label):
    site = Site(tmp_path / "site").install(wheel, make_torch(tmp_path, version, cuda))
    assert site.run(None, WHICH) == label


@pytest.mark.parametrize(
    ("version", "cuda"), [("2.10.0", "12.8"), ("2.9.1+cu130", "13.0"), ("2.11.0.dev1", "13.0")]
)
def test_any_other_torch_is_refused(wheel, tmp_path, version, cuda):
    site = Site(tmp_path / "site").install(wheel, make_torch(tmp_path, version, cuda))
    said = site.command(None, "-c", "import pkg._ext").stderr
    assert (
        "ImportError: pkg has builds for torch 2.9 (CUDA 12), 2.11 (CUDA 12), 2.11 (CUDA 13)"
        in said
    )


def test_a_plain_install_takes_a_release_that_has_a_build(wheel):
    (plain,) = (r for r in map(Requirement, torch_lines(wheel)) if not r.marker)
    releases = ["2.8.0", "2.9.0", "2.9.1+cu128", "2.10.0", "2.11.2", "2.12.0"]
    assert [*plain.specifier.filter(releases)] == ["2.9.0", "2.9.1+cu128", "2.11.2"]


def test_builds_that_are_merged_later_require_the_same(wheel, tmp_path):
    inputs = [make_extension(tmp_path, label) for label in LABELS]
    halves = merge(inputs[:2], tmp_path / "12").wheel, merge(inputs[2:], tmp_path / "13").wheel
    assert torch_lines(merge(halves, tmp_path / "both").wheel) == torch_lines(wheel)


def test_check_knows_the_variants(wheel):
    assert check([wheel])[0].findings == ()
    (report,) = check([wheel], variants=[Variant(13, (2, 9))])
    assert "has no build for CUDA 13 with torch 2.9" in report.findings[0].message


def test_compact_stores_once_what_some_variants_share(tmp_path):
    inputs = [
        make_extension(tmp_path, label, more={"pkg/table.py": f"CUDA = {major}"})
        for label, major in zip(LABELS, (12, 12, 13), strict=True)
    ]
    result = merge(inputs, tmp_path / "out", compact=True).wheel
    assert [*contents(result).values()].count(b"CUDA = 12") == 1
    site = Site(tmp_path / "site").install(result, make_torch(tmp_path, "2.11.0+cu126", "12.6"))
    assert site.run(None, "import pkg.table; print(pkg.table.CUDA)") == "12"


def test_a_label_may_stand_in_the_middle_of_a_name(tmp_path):
    inputs = [
        make_wheel(tmp_path, {"toy.py": f"MAJOR = {major}"}, name=f"toy-cuda{major}-plugin")
        for major in (12, 13)
    ]
    result = merge(inputs, tmp_path / "out", name="toy-plugin").wheel
    assert read_manifest(result).majors == (12, 13)
