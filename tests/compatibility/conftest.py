import json
import shutil
from functools import cache

import pytest

from support.frozen import FROZEN, RELEASES
from support.git import commit_all, git


@pytest.fixture(params=RELEASES)
def release(request):
    """The name of a folder in tests/frozen. A test of some alone parametrizes this name."""
    return request.param


@pytest.fixture(scope="session")
def commit_once(tmp_path_factory):
    @cache
    def commit_once(release):
        top = shutil.copytree(FROZEN / release, tmp_path_factory.mktemp("frozen") / "top")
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

    return commit_once


@pytest.fixture
def committed(commit_once, release):
    """A copy of the release's files, with the repository at the commit that was released."""
    return commit_once(release)


@pytest.fixture
def repository(committed, tmp_path, monkeypatch):
    """The current folder: a copy that the test may change, with the other frozen files above it."""
    top = shutil.copytree(committed, tmp_path / "top")
    monkeypatch.chdir(top / "repository")
    return top / "repository"
