"""Which build loads beside which driver, torch, bindings and other wheels. All are stand-ins."""

import pytest
from packaging.metadata import Metadata

from merge_wheels import merge, read_manifest
from support.machines import driver, install_torch
from support.merging import SIMPLE, Site, refusal
from support.selecting import (
    WHICH,
    installed,
    majors_and_warnings,
    other_wheel,
    requirements,
    stamped,
)
from support.tiny_c import extension, library, needs_compiler
from support.wheels import contents

pytestmark = needs_compiler

WARNINGS = """
    import warnings
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        import pkg.mod, top
    for warning in caught: print(warning.category.__name__, warning.message)
"""


@pytest.fixture(scope="module")
def free(tmp_path_factory):
    """A wheel that needs no bindings."""
    folder = tmp_path_factory.mktemp("free")
    return merge(stamped(folder, SIMPLE | {"top.py": "# @MAJOR@"}), folder / "out").wheel


@pytest.fixture(scope="module")
def bound(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bound")
    files = SIMPLE | {"top.py": "# @MAJOR@"}
    return merge(stamped(folder, files, bindings=True), folder / "out").wheel


def test_a_wheel_without_bindings_requires_none(free):
    assert requirements(free) == ([], ["cu12", "cu13"])
    assert read_manifest(free).floors == {12: None, 13: None}


@pytest.mark.parametrize(
    ("cuda", "torch", "bindings", "expected"),
    [
        (None, None, None, "13"),
        ("12.2", None, None, "12"),
        ("13.0", None, None, "13"),
        ("14.1", None, None, "13"),
        ("13.0", "12.6", None, "12"),
        (None, "12.6", None, "12"),
        ("13.0", None, 12, "12"),
        ("13.0", "12.6", 13, "12"),
        ("13.0", "11.8", 12, "12"),
        ("12.8", "13.0", 13, "12"),
        ("13.0", None, "14.0.0", "13"),
    ],
)
def test_the_machine_picks(tmp_path, free, cuda, torch, bindings, expected):
    site = installed(tmp_path, free)
    install_torch(site.folder, torch)
    code = f"import sys, warnings; warnings.simplefilter('error'); {WHICH}\n"
    code += "assert 'torch' not in sys.modules"
    assert site.run(bindings, code, env=driver(tmp_path, cuda)) == expected


def test_installed_bindings_are_not_imported(tmp_path, free):
    site = installed(tmp_path, free)
    (site.folder / "cuda/bindings").mkdir(parents=True)
    (site.folder / "cuda/bindings/__init__.py").write_text("raise SystemExit(1)")
    (site.folder / "cuda_bindings-12.9.4.dist-info").mkdir()
    assert site.run(None, WHICH, env=driver(tmp_path, "13.0")) == "12"


def test_the_toolkit_that_an_extra_installed_ranks_above_the_newest_build(tmp_path, free):
    site = installed(tmp_path, free)
    (site.folder / "nvidia").mkdir()
    assert site.run(None, WHICH) == "13"
    (site.folder / "cuda_toolkit-12.9.2.0.dist-info").mkdir()
    assert site.run(None, WHICH) == "12"
    install_torch(site.folder, "13.0")
    assert site.run(None, WHICH) == "13"


def test_the_toolkits_stub_is_no_driver(tmp_path, free):
    assert installed(tmp_path, free).run(None, WHICH, env=driver(tmp_path, "12.0", 34)) == "13"


def test_the_variable_overrides_everything(tmp_path, free):
    site = installed(tmp_path, free)
    install_torch(site.folder, "12.6")
    env = driver(tmp_path, "12.8") | {"WHEELWELD_CUDA_MAJOR": "13"}
    assert site.run(12, WHICH, env=env) == "13"


def test_a_driver_too_old_for_any_build(tmp_path, free):
    printed = installed(tmp_path, free).run(None, WARNINGS, env=driver(tmp_path, "11.8"))
    assert "supports only CUDA 11.8" in printed
    assert "Update the driver to one for CUDA 12" in printed


@pytest.mark.parametrize(
    ("cuda", "torch", "bindings", "trouble", "cure"),
    [
        ("12.8", None, 13, "error 35", 'pip install "cuda-bindings>=12.0.1,<13"'),
        ("12.8", "12.6", 13, "error 35", 'pip install "cuda-bindings>=12.0.1,<13"'),
        ("13.0", "12.6", 13, "torch is built for CUDA 12.6", '"cuda-bindings>=12.0.1,<13"'),
        (None, "13.0", 12, "torch is built for CUDA 13.0", '"cuda-bindings>=13.0.1,<14"'),
        ("13.0", "11.8", 12, "torch is built for CUDA 11.8", "Install a torch for CUDA 12"),
    ],
)
def test_contradicted_bindings_warn_once(tmp_path, bound, cuda, torch, bindings, trouble, cure):
    site = installed(tmp_path, bound)
    install_torch(site.folder, torch)
    printed = site.run(bindings, f"    import torch{WARNINGS}", env=driver(tmp_path, cuda))
    assert printed.count("CudaMismatchWarning") == 1
    assert printed.count("pip install") <= 1
    for part in (f"its CUDA {bindings} build", trouble, cure, "python -m _wheelweld_pkg"):
        assert part in printed


@pytest.mark.parametrize(
    ("cuda", "torch", "bindings"),
    [(None, None, 13), ("13.0", None, 12), ("13.0", "13.0", 13), ("12.8", "13.0", 12)],
)
def test_no_warning_where_other_bindings_would_not_help(tmp_path, bound, cuda, torch, bindings):
    site = installed(tmp_path, bound)
    install_torch(site.folder, torch)
    assert site.run(bindings, f"    import torch{WARNINGS}", env=driver(tmp_path, cuda)) == ""


def test_the_warning_comes_when_torch_is_imported_second_and_not_before(tmp_path, bound):
    site = installed(tmp_path, bound)
    install_torch(site.folder, "12.6")
    code = WARNINGS.replace("top", "importlib.util; importlib.util.find_spec('torch')")
    assert site.run(13, code) == ""
    printed = site.run(13, WARNINGS.replace("top", "torch, top"))
    assert printed.count("CudaMismatchWarning") == 1
    assert "torch is built for CUDA 12.6" in printed


@pytest.mark.parametrize(
    ("gpus", "torch", "expected"),
    [
        ("70", None, "12"),
        ("70", "13.0", "12"),
        ("75", None, "13"),
        ("61,90", None, "12"),
        ("61,90", "13.0", "13"),
    ],
)
def test_a_build_is_picked_that_has_code_for_the_gpus(tmp_path, free, gpus, torch, expected):
    site = installed(tmp_path, free)
    install_torch(site.folder, torch)
    code = f"import warnings; warnings.simplefilter('error'); {WHICH}"
    assert site.run(None, code, env=driver(tmp_path, "13.0", gpus=gpus)) == expected


def test_bindings_with_no_code_for_the_gpu_warn(tmp_path, bound):
    printed = installed(tmp_path, bound).run(13, WARNINGS, env=driver(tmp_path, "13.0", gpus="70"))
    assert "no code for this machine's GPU, of compute capability 7.0" in printed
    assert '"cuda-bindings>=12.0.1,<13"' in printed


@pytest.mark.parametrize(("cuda", "bindings"), [("13.0", 12), ("13.1", 13), ("12.8", 12)])
def test_the_gpus_are_not_asked_where_that_cannot_matter(tmp_path, free, bound, cuda, bindings):
    for name, wheel in {"free": free, "bound": bound}.items():
        site = Site(tmp_path / name).install(wheel)
        assert site.run(bindings, WHICH, env=driver(tmp_path, cuda, gpus="0")) == str(bindings)


def test_a_wheel_with_no_build_of_that_major_says_so(tmp_path, free):
    only_12 = other_wheel(
        tmp_path, [12], files={"other.py": None, "other.so": extension("other", 12)}
    )
    site = installed(tmp_path, free).install(only_12)
    assert majors_and_warnings(site, "other", "pkg.mod") == ("12 12", "")
    assert "Set WHEELWELD_CUDA_MAJOR=12" in majors_and_warnings(site, "pkg.mod", "other")[1]


def test_bindings_that_are_in_use_rank_above_a_torch_of_another_major(tmp_path, free):
    site = installed(tmp_path, free)
    install_torch(site.folder, "13.0")
    (site.folder / "cuda/bindings").mkdir(parents=True)
    (site.folder / "cuda/bindings/__init__.py").write_text("__version__ = '12.9.4'")
    (site.folder / "cuda_bindings-12.9.4.dist-info").mkdir()
    assert site.run(None, WHICH) == "13"
    assert site.run(None, f"import cuda.bindings; {WHICH}") == "12"
    site.install(other_wheel(tmp_path, floor=True))
    assert majors_and_warnings(site, "pkg.mod", "other") == ("12 12", "")


def test_a_torch_extension_keeps_to_torchs_major(tmp_path, bound):
    linked = {"other.libs/libuser.so": library("user", 0, "-Wl,--no-as-needed", links="c10")}
    site = installed(tmp_path, bound).install(other_wheel(tmp_path, files=linked))
    install_torch(site.folder, "13.0")
    majors, said = majors_and_warnings(site, "pkg.mod", "other", bindings=12)
    assert majors == "12 13"
    assert '"cuda-bindings==13.*"' in said


def test_the_warning_can_be_filtered(tmp_path, bound):
    site, env = installed(tmp_path, bound), driver(tmp_path, "12.8")
    assert "driver" in site.command(13, "-c", WHICH, env=env).stderr
    quiet = "import warnings, _wheelweld_pkg as w; warnings.simplefilter('ignore', w.{}); " + WHICH
    done = site.command(13, "-c", quiet.format("CudaMismatchWarning"), env=env)
    assert (done.stdout, done.stderr) == ("13\n", "")


def test_builds_must_agree_on_the_bindings(tmp_path):
    wheels = stamped(tmp_path / "a", SIMPLE)[0], stamped(tmp_path / "b", SIMPLE, bindings=True)[1]
    assert "is stamped as needing no cuda-bindings" in refusal(wheels, tmp_path)


@pytest.mark.parametrize(
    "own",
    [
        ['cuda-bindings==12.*; extra == "cu12"', 'cuda-bindings==13.*; extra == "cu13"'],
        ['cuda-bindings; extra == "cu12"', 'cuda-python[all]>=13; extra == "cu13"'],
        ['cuda-bindings; extra == "gpu"', 'numpy; extra == "cu13"'],
    ],
)
def test_no_extra_admits_bindings_that_the_selector_refuses(tmp_path, own):
    lines = [f"Requires-Dist: {line}" for line in own]
    wheel = merge(stamped(tmp_path, SIMPLE, bindings=True, metadata=lines), tmp_path / "out").wheel
    needs = Metadata.from_email(contents(wheel)["pkg-1.0.dist-info/METADATA"]).requires_dist

    def admitted(extra):
        applying = [n for n in needs if not n.marker or n.marker.evaluate({"extra": extra})]
        ranges = [need.specifier for need in applying if need.name == "cuda-bindings"]
        versions = ["11.8.0", "12.0.0", "12.0.1", "13.0.0", "13.0.1", "14.0.0"]
        return [v for v in versions if all(v in range_ for range_ in ranges)] if ranges else None

    assert admitted("") is None
    assert (admitted("cu12"), admitted("cu13")) == (["12.0.1"], ["13.0.1"])
    assert admitted("gpu") in (None, ["12.0.1", "13.0.1"])
