"""[tool.wheelweld.cu12]: what one major's builds get, and the others do not."""

import pytest

from support.projects import c_module, edit, write
from wheelweld.config.project import find_project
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
