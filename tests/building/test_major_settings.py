"""[tool.wheelweld.cu12]: what one major's builds get, and the others do not."""

import pytest

from merge_wheels import Variant
from support.projects import c_module, edit, write
from wheelweld.config.project import find_project, load_package
from wheelweld.config.settings import VariantSettings
from wheelweld.errors import WheelweldError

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


def test_a_majors_table_goes_on_top_of_what_every_major_gets(tmp_path):
    settings = """
        [tool.wheelweld]
        build-requires = ["ninja"]
        environment = { A = "all", B = "all" }
        config-settings.cmake.define.X = true
        [tool.wheelweld.cu12]
        build-requires = ["nvidia-nccl-cu12"]
        environment = { B = 12 }
    """
    read = load_package(write(tmp_path, {"pyproject.toml": settings})).settings
    shared = {"cmake.define.X": "true"}
    for_12 = VariantSettings(("ninja", "nvidia-nccl-cu12"), shared, {"A": "all", "B": "12"})
    assert read.for_variant(Variant(12)) == for_12
    for_others = VariantSettings(("ninja",), shared, {"A": "all", "B": "all"})
    assert read.for_variant(Variant(13)) == read.for_variant(None) == for_others


def test_a_packages_setting_at_the_top_of_a_monorepo_is_refused(tmp_path):
    files = {"pyproject.toml": "[tool.wheelweld]\nsdist = false", "packages/a/pyproject.toml": ""}
    with pytest.raises(
        WheelweldError, match=r"pyproject\.toml:2: 'sdist' is a setting of a package"
    ):
        find_project(write(tmp_path, files))


@pytest.mark.tier("slow")
def test_one_build_for_all_majors_gets_the_oldest_toolkit(wheelweld, c_project):
    (c_project / "setup.py").unlink()  # so that only the build shows that it compiles
    with (c_project / "pyproject.toml").open("a") as pyproject:
        pyproject.write("[tool.wheelweld]\nper-major = false\n")
        pyproject.write("[[tool.setuptools.ext-modules]]\nname = 'demo'\nsources = ['demo.c']\n")
    built = wheelweld.build(c_project, "--dev", cuda=("12", "13"))
    assert (len(built.reasons), built.wheel.name.split("-")[1]) == (1, "1.0")
    assert built.evaluate("demo.value", major=13) == 12090
