"""A failed build gets a fix only for a cause that was recognised, and the fix cures it."""

import pytest

from support.git import commit_all
from support.projects import c_module, edit, write

pytestmark = pytest.mark.tier("slow")


def test_a_header_that_is_not_generated_yet(wheelweld, c_project):
    files = {"demo.c": c_module("N", '#include "made/n.h"'), ".gitignore": "made/"}
    commit_all(write(c_project, files))
    said = wheelweld.refusal(c_project)
    assert "made/n.h: No such file" in said
    assert "fix:" not in said  # it is nowhere, so no setting would bring it

    write(c_project, {"made/n.h": "#define N 1"})
    assert wheelweld.build(c_project).evaluate("demo.value") == 1


@pytest.mark.parametrize(
    ("header", "fix"),
    [
        ("nvrtc.h", 'fix: list "nvrtc" under'),
        ("cudnn.h", "fix: list NVIDIA's wheel of cudnn under `build-requires`"),
        ("absent.h", None),
    ],
)
def test_a_header_of_the_toolkit_that_the_settings_leave_out(wheelweld, c_project, header, fix):
    write(c_project, {"demo.c": c_module("1", f"#include <{header}>")})
    settings = "[tool.wheelweld]\ntoolkit-components = ['cudart']\n[project]"
    edit(c_project / "pyproject.toml", "[project]", settings)
    said = wheelweld.refusal(c_project)
    assert f"{header}: No such file" in said
    assert fix in said if fix else "fix:" not in said


def test_a_backend_that_cannot_be_imported(wheelweld, c_project):
    backend = '"hooks"\nbackend-path = ["."]'
    edit(c_project / "pyproject.toml", '"setuptools.build_meta"', backend)
    write(c_project, {"hooks.py": "import an_absent_helper"})
    assert "No module named 'an_absent_helper'" in wheelweld.refusal(c_project)

    edit(c_project / "pyproject.toml", '["setuptools"]', '["cuda-bindings"]')
    write(c_project, {"hooks.py": "import cuda.bindings", "cuda/mine/__init__.py": ""})
    assert "fix: backend-path puts the package's own cuda/" in wheelweld.refusal(c_project)
