"""`check --against` with PyPI's Windows torch, on extensions from a real linker."""

import re
import zipfile
from pathlib import Path

import pytest

from support import wine
from support.audits import make_wheel
from support.cache import download_wheel
from wheelweld.checking.binaries import read_binary
from wheelweld.checking.flow import check

pytestmark = pytest.mark.tier("wine")

SYMBOLS = {
    "everywhere": "aoti_torch_get_data_ptr",
    "cuda_only": "aoti_torch_get_current_cuda_stream",
    "new": "torch_tensor_from_pyobject",
}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bridge")
    # The linker is shown a torch_cpu.dll that has all three, as a hand-written .def file would.
    (folder / "torch.c").write_text("".join(f"void {s}(void) {{}}" for s in SYMBOLS.values()))
    torch = wine.compile_dll(folder / "torch_cpu.dll", folder / "torch.c")
    files = {}
    for name, symbol in SYMBOLS.items():
        source = folder / f"{name}.c"
        source.write_text(f"void {symbol}(void); void PyInit_{name}(void) {{ {symbol}(); }}")
        files[f"{name}.pyd"] = wine.compile_dll(folder / f"{name}.pyd", source, torch).read_bytes()
    return make_wheel(folder, files, tag=wine.TAG)


@pytest.mark.parametrize(
    ("release", "failing"), [("2.9.1", ["cuda_only", "new"]), ("2.14.1", ["cuda_only"])]
)
def test_symbols_that_a_release_does_not_export(wheel, release, failing):
    torch = download_wheel(f"torch=={release}", "win_amd64", wine.PYTHON_VERSION)
    (report,) = check([wheel], against=[torch])
    assert [(f.code, f.file, f.message.partition(",")[0]) for f in report.findings] == [
        ("missing-symbol", f"{name}.pyd", f"takes {SYMBOLS[name]} from torch_cpu.dll")
        for name in failing
    ]


def test_the_tables_of_a_large_dll_are_read_as_objdump_reads_them(tmp_path):
    torch = download_wheel("torch==2.9.1", "win_amd64", wine.PYTHON_VERSION)
    with zipfile.ZipFile(torch) as archive:
        dll = Path(archive.extract("torch/lib/torch_python.dll", tmp_path))
    dump = wine.objdump(dll)
    binary = read_binary(dll)
    assert list(binary.needed) == re.findall(r"DLL Name: (\S+)", dump)
    imported = re.findall(r"^\t[0-9a-f]+\t +[0-9a-f]+  (\S+)$", dump, re.M)
    assert [re.sub(r"^#\d+", "<none>", item.symbol) for item in binary.imports] == imported
    exported = re.findall(r"^\t\[ *\d+\] ([^+\s]\S*)$", dump, re.M)
    assert {name for name in binary.exports if not name.startswith("#")} == set(exported)
    assert len(imported) > 5000
