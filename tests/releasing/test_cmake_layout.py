"""The sysroot builder has CMake install files where the manylinux image does."""

import subprocess
from pathlib import Path

import pytest

from support.cache import environment
from support.projects import write
from wheelweld.building.builders import sysroot

TOOLCHAIN = Path(sysroot.__file__).with_name("toolchain.cmake")


@pytest.mark.tier("slow")
@pytest.mark.parametrize(
    ("own_choice", "expected"),
    [("", "lib64"), ('set(CMAKE_INSTALL_LIBDIR own CACHE PATH "")', "own")],
)
def test_libraries_go_into_lib64_unless_the_project_chooses(tmp_path, own_choice, expected):
    script = f"""
        cmake_minimum_required(VERSION 3.18)
        project(demo NONE)
        {own_choice}
        include(GNUInstallDirs)
        file(WRITE folders "${{CMAKE_INSTALL_LIBDIR}} ${{CMAKE_INSTALL_INCLUDEDIR}}")
    """
    write(tmp_path, {"CMakeLists.txt": script})
    cmake = environment("cmake").with_name("cmake")
    subprocess.run([cmake, "-B", "build", "--toolchain", TOOLCHAIN], cwd=tmp_path, check=True)
    assert (tmp_path / "folders").read_text() == f"{expected} include"
