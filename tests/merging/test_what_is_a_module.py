"""The merger and the commands that import a wheel agree on which of its files are modules."""

import pytest

from merge_wheels import Variant, merge
from support.merging import contents, make_inputs
from wheelweld.errors import WheelweldError
from wheelweld.wheels import modules_in, read_metadata

FILES = {
    "pkg/__init__.py": "",
    "pkg/__main__.py": "",
    "pkg/only.py": {13: ""},
    "pkg/run-me.py": "",
    "pkg/fast.abi3.so": "PyInit_fast @MAJOR@",
    "pkg/bare.so": "PyInit_bare @MAJOR@",
    "pkg/kernels.sm90.so": "PyInit_kernels",
    "pkg/libhelper.so": "calls PyInit_fast",
    "@DATA@/platlib/extra/__init__.py": "",
    "@DATA@/scripts/tool.py": "",
}
MODULES = ["extra", "pkg", "pkg.bare", "pkg.fast"]


def test_a_library_with_a_dotted_name_is_not_imported(tmp_path):
    inputs = make_inputs(tmp_path, FILES)
    merged = merge(inputs, tmp_path / "out").wheel
    assert {"pkg/fast.py", "pkg/bare.py"} <= set(contents(merged))
    assert modules_in(inputs[0], Variant(12)) == modules_in(merged, Variant(12)) == MODULES
    assert (
        modules_in(inputs[1], Variant(13))
        == modules_in(merged, Variant(13))
        == [*MODULES, "pkg.only"]
    )


def test_the_extension_that_is_a_doubled_package(tmp_path):
    files = {"pkg/__init__.abi3.so": "PyInit_pkg @MAJOR@", "pkg/data.txt": "@MAJOR@"}
    merged = merge(make_inputs(tmp_path, files), tmp_path / "out").wheel
    assert modules_in(merged, Variant(12)) == ["pkg"]


@pytest.mark.parametrize("read", [read_metadata, lambda wheel: modules_in(wheel, Variant(12))])
def test_a_damaged_wheel_is_named(tmp_path, read):
    wheel = make_inputs(tmp_path)[0]
    assert read(wheel)
    wheel.write_bytes(wheel.read_bytes()[:-30])
    with pytest.raises(WheelweldError, match=wheel.name):
        read(wheel)
