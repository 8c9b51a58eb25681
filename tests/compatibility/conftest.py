import json
import shutil

import pytest

from support.frozen import FROZEN
from support.git import commit_all, git


@pytest.fixture(scope="session")
def committed(tmp_path_factory):
    """A copy of the frozen files, with the repository at the commit that was released."""
    top = shutil.copytree(FROZEN, tmp_path_factory.mktemp("frozen") / "top")
    with pytest.MonkeyPatch.context() as patch:
        for role in ("AUTHOR", "COMMITTER"):
            patch.setenv(f"GIT_{role}_DATE", "2026-01-01T00:00:00Z")
            patch.setenv(f"GIT_{role}_NAME", "Test")
            patch.setenv(f"GIT_{role}_EMAIL", "test@example.invalid")
        commit = commit_all(top / "repository")
    released = json.loads((top / "release/manifest.json").read_text())["commit"]
    assert commit == released, "a file of the frozen repository has been changed"
    git(top / "repository", "tag", "v1.0")
    return top


@pytest.fixture
def repository(committed, tmp_path, monkeypatch):
    """The current folder: a copy that the test may change, with the other frozen files above it."""
    top = shutil.copytree(committed, tmp_path / "top")
    monkeypatch.chdir(top / "repository")
    return top / "repository"
