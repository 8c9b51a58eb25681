import pytest

from support.audits import elf, findings, make_wheel, pe

LINUX = "manylinux_2_28_x86_64"


def so(python, machine="x86_64"):
    return f"cpython-{python}-{machine}-linux-gnu.so"


def wheel_of(folder, tag, suffixes, **options):
    binary = pe() if "win" in tag else elf()
    files = {f"demo/_ext.{suffix}": binary for suffix in suffixes}
    return make_wheel(folder, files, tag=tag, **options)


@pytest.mark.parametrize(
    ("tag", "suffixes"),
    [
        (f"cp313-cp313-{LINUX}", [so(311)]),
        (f"cp313-cp313-{LINUX}", [so(311), so(312)]),
        (f"cp313-cp313t-{LINUX}", [so(313)]),
        (f"cp313-cp313-{LINUX}", [so("313t")]),
        (f"cp313-cp313-{LINUX}", [so(313, "aarch64")]),
        (f"cp311.cp312-none-{LINUX}", [so(311)]),
        (f"cp311-abi3-{LINUX}", [so(311)]),
        (f"py3-none-{LINUX}", [so(311)]),
        ("cp313-cp313-win_amd64", ["cp311-win_amd64.pyd"]),
        ("cp313-cp313-win_amd64", ["cp313-win_arm64.pyd"]),
    ],
)
def test_a_module_that_the_wheel_s_python_would_not_find(tmp_path, tag, suffixes):
    expected = [("bad-binary", f"demo/_ext.{suffix}") for suffix in suffixes]
    assert findings(wheel_of(tmp_path, tag, suffixes)) == expected


@pytest.mark.parametrize(
    ("tag", "suffixes"),
    [
        (f"cp313-cp313-{LINUX}", [so(311), so(313)]),
        (f"cp313-cp313-{LINUX}", ["abi3.so"]),
        (f"cp313-cp313-{LINUX}", ["so"]),
        (f"cp313-cp313t-{LINUX}", [so("313t")]),
        (f"cp311-abi3-{LINUX}", ["abi3.so"]),
        (f"cp311-abi3-{LINUX}", ["abi3.so", so(311)]),
        (f"cp311-abi3-{LINUX}", [so(311), so(312)]),
        (f"py3-none-{LINUX}", [so(311), so(312)]),
        ("cp311-abi3-win_amd64", ["pyd"]),
        ("cp313-cp313t-win_amd64", ["cp313t-win_amd64.pyd"]),
    ],
)
def test_a_module_that_it_would_find(tmp_path, tag, suffixes):
    assert findings(wheel_of(tmp_path, tag, suffixes)) == []


def test_requires_python_can_narrow_a_tag_to_one_python(tmp_path):
    metadata = ["Requires-Python: ==3.11.*"]
    assert findings(wheel_of(tmp_path, f"py3-none-{LINUX}", [so(311)], metadata=metadata)) == []


@pytest.mark.parametrize(
    ("suffix", "dll", "fits"),
    [
        (".cp311-win_amd64.pyd", "python312.dll", False),
        (".pyd", "python311t.dll", False),
        (".pyd", "PYTHON311.dll", True),
        (".pyd", "python3.dll", True),
    ],
)
def test_a_module_links_the_dll_of_its_own_python(tmp_path, suffix, dll, fits):
    member = f"demo/_ext{suffix}"
    wheel = make_wheel(tmp_path, {member: pe(dll)}, tag="cp311-cp311-win_amd64")
    assert findings(wheel) == ([] if fits else [("bad-binary", member)])
