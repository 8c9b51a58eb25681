"""[tool.wheelweld.cu12], and building against torch. Each torch here is a stand-in."""

import pytest
from packaging.requirements import Requirement

from support.audits import PYD, SO, WINDOWS, elf, pe
from support.projects import c_module, edit, write
from support.wheels import make_wheel
from wheelweld.building.torch_pins import with_torch_pins
from wheelweld.config.project import find_project
from wheelweld.errors import WheelweldError
from wheelweld.wheels import read_metadata

UNSTABLE = "_ZN3c106detail14torchCheckFailEPKcS2_jS2_"
SETTINGS = """
[tool.wheelweld.cu12]
build-requires = ["iniconfig"]
environment = { CPPFLAGS = "-DFROM_VARIABLE=100" }
config-settings = { --build-option = ["build_ext", "--define=FROM_SETTING"] }
"""
OWN_VALUE = """
#if defined(FROM_VARIABLE) && defined(FROM_SETTING)
#define VALUE FROM_VARIABLE
#elif !defined(FROM_VARIABLE) && !defined(FROM_SETTING)
#define VALUE 0
#endif
"""
CHECK_REQUIREMENT = """
import importlib.util, os
is_12 = os.environ["WHEELWELD_BUILD_CUDA_MAJOR"] == "12"
assert bool(importlib.util.find_spec("iniconfig")) == is_12
"""


def torch_lines(wheel):
    return [line for line in read_metadata(wheel).get_all("Requires-Dist", []) if "torch" in line]


@pytest.mark.tier("slow")
def test_one_major_gets_its_own_settings(wheelweld, c_project):
    with (c_project / "pyproject.toml").open("a") as pyproject:
        pyproject.write(SETTINGS)
    write(c_project, {"demo.c": c_module("VALUE", OWN_VALUE)})
    edit(c_project / "setup.py", "setup(ext", f"{CHECK_REQUIREMENT}\nsetup(ext")
    built = wheelweld.build(c_project, cuda=("12", "13"))
    assert [built.evaluate("demo.value", major=major) for major in (12, 13)] == [100, 0]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("build_requires = []", "did you mean 'build-requires'"),
        ("build-requires = 'torch'", "must be a list"),
        ("build-requires = ['torch 2.9']", "is no requirement"),
        ("environment = { 'A B' = '1' }", "not the name of a variable"),
        ("environment = { ARCH = 8.10 }", "put its value in quotes"),
    ],
)
def test_a_bad_table_is_refused_at_its_line(tmp_path, line, message):
    write(tmp_path, {"pyproject.toml": f"[project]\nname = 'a'\n[tool.wheelweld.cu13]\n{line}\n"})
    with pytest.raises(WheelweldError, match=f"(?s)pyproject.toml:4: .*{message}"):
        find_project(tmp_path).packages[0].settings  # noqa: B018


@pytest.fixture
def with_torch(c_project, tmp_path):
    """Lets the project require torch, and gives the variables for an index of stand-ins."""

    def prepare(requirement):
        for version, cuda, requires in [
            ("900.9.0", "12.6", []),
            ("900.10.0", "12.8", ["nvidia-cuda-runtime-cu12"]),
            ("900.11.0", "13.0", ["cuda-bindings==13.0.3"]),
            ("900.12.0", "13.0", ["cuda-toolkit==13.0.2"]),
        ]:
            files = {"torch/version.py": f"cuda: str = '{cuda}'\n"}
            make_wheel(tmp_path / "index", files, name="torch", version=version, requires=requires)
        edit(c_project / "pyproject.toml", '"setuptools"', f'"setuptools", "{requirement}"')
        return {"UV_FIND_LINKS": str(tmp_path / "index")}

    return prepare


@pytest.mark.tier("slow")
def test_each_major_gets_a_torch_of_its_own(wheelweld, c_project, with_torch):
    uses_torch = f"extern char {UNSTABLE};"
    write(c_project, {"demo.c": c_module(f"(long)&{UNSTABLE}", uses_torch)})
    done = wheelweld.run("build", cwd=c_project, env=with_torch("torch>=900"))
    assert "cu12: 900.10.0, cu13: 900.12.0" in done.stdout
    (wheel,) = c_project.glob("dist/*.whl")
    assert {'torch==900.10.0; extra == "cu12"', 'torch==900.12.0; extra == "cu13"'} < {
        *torch_lines(wheel)
    }


@pytest.mark.tier("slow")
@pytest.mark.parametrize("requirement", ["torch==900.10.0", "torch==900.9.0"])
def test_a_torch_of_another_major_is_refused(wheelweld, c_project, with_torch, requirement):
    said = wheelweld.refusal(c_project, env=with_torch(requirement))
    assert "demo cu13 needs a torch for CUDA 13" in said


@pytest.mark.parametrize(
    ("symbol", "pinned"),
    [
        (UNSTABLE, True),
        ("_ZNK2at10TensorBase8data_ptrIfEEPT_v", True),
        ("_ZTVN5torch8autograd4NodeE", True),
        ("THPVariableClass", True),
        ("?torchCheckFail@detail@c10@@YAXPEBD0I0@Z", True),
        ("??0Error@c10@@QEAA@AEBV01@@Z", True),
        ("aoti_torch_get_dim", False),
        ("torch_library_impl", False),
        ("_ZNSt8ios_base4InitC1Ev", False),
    ],
)
def test_only_the_unstable_abi_pins_torch(tmp_path, symbol, pinned):
    if symbol.startswith("?"):
        wheel = make_wheel(tmp_path, {f"demo{PYD}": pe(f"c10.dll {symbol}")}, tag=WINDOWS)
    else:
        wheel = make_wheel(tmp_path, {f"demo{SO}": elf(imports=symbol)})
    (result,) = with_torch_pins({wheel: "2.10.0+cu128"}, tmp_path / "out")
    assert torch_lines(result) == ["torch==2.10.0"] * pinned


def test_a_plain_install_takes_one_of_the_releases_that_were_built_on(tmp_path):
    files = {f"demo{SO}": elf(imports=UNSTABLE)}
    built_on = {make_wheel(tmp_path / v, files): v for v in ("2.9.0", "2.12.1")}
    first, second = (torch_lines(w) for w in with_torch_pins(built_on, tmp_path / "out"))
    (shared,) = {*first} & {*second}
    releases = [f"2.{minor}.{patch}" for minor in range(8, 14) for patch in range(3)]
    assert [*Requirement(shared).specifier.filter(releases)] == ["2.9.0", "2.12.1"]


def test_a_wheel_that_could_never_be_installed_is_refused(tmp_path):
    wheel = make_wheel(tmp_path, {f"demo{SO}": elf(imports=UNSTABLE)}, requires=["torch>=2.11"])
    with pytest.raises(WheelweldError, match=r"works only with torch 2\.10\.0"):
        with_torch_pins({wheel: "2.10.0"}, tmp_path / "out")
