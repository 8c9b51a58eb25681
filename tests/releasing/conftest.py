import shutil
import sys

import pytest

from support.parts import Repository
from support.wheels import make_wheel


@pytest.fixture
def empty(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Repository(tmp_path, capsys)


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    if sys.platform == "win32":
        pytest.skip("its win_amd64 wheels would be installed")
    template = Repository(tmp_path_factory.mktemp("template"), None)
    template.declare()
    template.all_parts()
    return template


@pytest.fixture
def repo(empty, template):
    shutil.copytree(template.root, empty.root, dirs_exist_ok=True)
    empty.version, empty.commit = template.version, template.commit
    return empty


@pytest.fixture
def index(tmp_path_factory, monkeypatch):
    """A folder in place of the package index, where `plain` has been released."""
    folder = tmp_path_factory.mktemp("index")
    make_wheel(folder, {}, name="plain")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    return folder
