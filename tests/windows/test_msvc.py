"""Choosing a toolset and entering its environment, through Wine's cmd."""

import json

import pytest

from support.projects import write
from support.visual_studio import install_visual_studio

pytestmark = pytest.mark.tier("wine")

OLD, NEW = "14.44.35207", "14.51.36231"
# The limits of _MSC_VER in each toolkit's host_config.h.
LIMITS = {"12.9": (1910, 1950), "13.5": (1920, 1960), "9.0": (1900, 1912)}
PROMPT = {"VSINSTALLDIR": "C:\\", "VSCMD_ARG_TGT_ARCH": "x64", "VCTOOLSVERSION": "14.50.1"}
CASES = {
    "nvcc 12": ("12.9", {"INCLUDE": "C:\\cuda", "CUDAToolkit_ROOT": "C:\\é & b"}),
    "nvcc 13": ("13.5", {"CMAKE_GENERATOR": "NMake Makefiles", "CXX": "clang-cl"}),
    "no nvcc": (None, {}),
    "overruled": ("12.9", {"NVCC_PREPEND_FLAGS": "-allow-unsupported-compiler"}),
    "a prompt that fits": ("13.5", PROMPT),
    "a prompt that is too new": ("12.9", PROMPT),
    "a prompt for x86": ("13.5", PROMPT | {"VSCMD_ARG_TGT_ARCH": "x86"}),
    "none fits": ("9.0", {}),
}
ENTER = """
import json, os, pathlib, sys
from wheelweld.cuda.msvc import developer_environment
from wheelweld.cuda.toolkit import Toolkit
os.environ["PROGRAMFILES(X86)"] = sys.argv[1]
found = {}
for case, (version, variables) in json.loads(os.environ["CASES"]).items():
    toolkit = version and Toolkit(pathlib.Path(version), version)
    try:
        found[case] = developer_environment({**os.environ, **variables}, toolkit)
    except Exception as error:
        found[case] = str(error)
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def entered(tool_python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("msvc")
    program_files = install_visual_studio(folder / "Program Files (x86)", "14.29.30133", OLD, NEW)
    for version, limits in LIMITS.items():
        text = "#if _MSC_VER < {} || _MSC_VER >= {}\n".format(*limits)
        write(folder / version, {"include/crt/host_config.h": text})
    done = tool_python("-c", ENTER, program_files, cwd=folder, env={"CASES": json.dumps(CASES)})
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("case", "toolset"),
    [
        ("nvcc 12", OLD),
        ("nvcc 13", NEW),
        ("no nvcc", NEW),
        ("overruled", NEW),
        ("a prompt that fits", "14.50.1"),
        ("a prompt that is too new", OLD),
        ("a prompt for x86", NEW),
    ],
)
def test_the_newest_toolset_that_nvcc_accepts(entered, case, toolset):
    variables = entered[case]
    assert (variables["VCTOOLSVERSION"], variables["VSCMD_ARG_TGT_ARCH"]) == (toolset, "x64")
    assert variables["DISTUTILS_USE_SDK"] == "1"
    assert ("--use-local-env" in variables.get("NVCC_PREPEND_FLAGS", "")) == (case != "no nvcc")


def test_cmake_gets_ninja_and_cl_unless_the_user_chose(entered):
    ours, theirs = entered["nvcc 12"], entered["nvcc 13"]
    assert (ours["CMAKE_GENERATOR"], ours["CXX"]) == ("Ninja", "cl")
    assert (theirs["CMAKE_GENERATOR"], theirs["CXX"]) == ("NMake Makefiles", "clang-cl")


def test_the_build_s_own_variables_come_through(entered):
    variables = entered["nvcc 12"]
    assert variables["CUDAToolkit_ROOT"] == "C:\\é & b"
    assert variables["INCLUDE"].endswith(f"{OLD}\\include;C:\\cuda")
    assert OLD in variables["PATH"].split(";")[0]
    assert not [name for name in variables if name.startswith("_WHEELWELD")]


def test_with_no_toolset_that_fits_the_error_names_both_sides(entered):
    assert "to 14.11, and Visual Studio has 14.29.30133, 14.44" in entered["none fits"]
