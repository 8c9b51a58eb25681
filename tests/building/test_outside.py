"""Which files outside a package go into the copy that is built."""

import pytest

from support.git import commit_all
from support.projects import write
from wheelweld.config.project import load_package
from wheelweld.errors import WheelweldError
from wheelweld.sources.snapshot import take_snapshot

NEIGHBOURS = {"common/a.h": "", "common/b.h": "", "VERSION": "", "sibling/setup.py": ""}
COMMON = ["../common/a.h", "../common/b.h"]


def outside(tmp_path, files):
    package = load_package(write(write(tmp_path, NEIGHBOURS) / "package", files))
    return [name for name in take_snapshot(package).by_name() if name.startswith("..")]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"setup.py": "glob('../common/*.h')"}, COMMON),
        ({"setup.py": "flags = ['-I../common']"}, COMMON),
        ({"setup.py": "h = dirname(abspath(__file__))\njoin(h, os.pardir, 'common')"}, COMMON),
        ({"setup.py": "Path(__file__).parents[1].joinpath('VERSION').read_text()"}, ["../VERSION"]),
        (
            {"setup.py": "top = Path(__file__).parent.parent\nopen(f'{top}/VERSION')"},
            ["../VERSION"],
        ),
        ({"setup.py": "open(os.path.dirname(__file__) + '/../VERSION')"}, ["../VERSION"]),
        ({"setup.py": "dirs = ['..']", "a.c": '#include "common/a.h"'}, ["../common/a.h"]),
        ({"src/a.pyx": 'cdef extern from "../../common/b.h": pass'}, ["../common/b.h"]),
        ({"CMakeLists.txt": "include_directories(${CMAKE_SOURCE_DIR}/../common)"}, COMMON),
        ({"pyproject.toml": "[project]\nreadme = '../VERSION'"}, ["../VERSION"]),
        ({"pyproject.toml": "[tool.wheelweld]\nextra-inputs = ['../common']"}, COMMON),
        ({"pyproject.toml": "[tool.wheelweld]\nextra-inputs = ['../*/b.?']"}, ["../common/b.h"]),
        ({"pyproject.toml": "[tool.a-back-end]\nlist = '../VERSION'"}, ["../VERSION"]),
        ({"pyproject.toml": "[tool.a-back-end.sources]\nin = ['../common']"}, COMMON),
        ({"pyproject.toml": "[build-system]\nbackend-path = ['../common']"}, COMMON),
        ({"pyproject.toml": "[tool.poetry]\nreadme = '../VERSION'"}, ["../VERSION"]),
        ({"pyproject.toml": "[tool.uv.sources]\nsibling.path = '../sibling'"}, []),
        ({"setup.py": "print('...')", "README.md": "See ../sibling"}, []),
    ],
)
def test_references(tmp_path, files, expected):
    assert outside(tmp_path, files) == expected


def test_a_folder_above_is_copied_whole_only_where_git_bounds_it(tmp_path):
    commit_all(write(tmp_path, NEIGHBOURS))
    assert outside(tmp_path, {"setup.py": "top = Path('..')\nopen(top / 'VERSION')"}) == [
        "../VERSION"
    ]
    found = outside(tmp_path, {"setup.py": "find_packages('..')"})
    assert set(found) == {f"../{name}" for name in NEIGHBOURS}


def test_an_extra_input_that_does_not_exist(tmp_path):
    with pytest.raises(WheelweldError, match=r"pyproject\.toml:2: extra-inputs names '\.\./gone'"):
        outside(tmp_path, {"pyproject.toml": "[tool.wheelweld]\nextra-inputs = ['../gone']"})


def test_the_copy_is_of_the_moment_of_the_snapshot(tmp_path):
    package = write(tmp_path / "package", {"a.pyx": "before"})
    snapshot = take_snapshot(load_package(package))
    write(package, {"a.pyx": "after"})
    assert (snapshot.copy_to(tmp_path / "copy") / "a.pyx").read_text() == "before"
