import json
from dataclasses import dataclass
from textwrap import dedent

import pytest

from support.jobs import Demo
from wheelweld import secrets
from wheelweld.cli import main


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def jobs(self):
        assert self.status == 0, self.err
        return json.loads(self.out)["include"]

    @property
    def ids(self):
        return [job["ID"] for job in self.jobs]

    @property
    def error(self):
        assert self.status != 0
        assert not self.out
        return self.err


@pytest.fixture
def cli(capfd, monkeypatch):
    """Runs `wheelweld` in this process, outside GitHub Actions."""
    monkeypatch.delenv("GITHUB_OUTPUT", raising=False)
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)

    def run(*arguments):
        capfd.readouterr()
        monkeypatch.setattr(secrets, "_remembered", frozenset())  # as in a new process
        return Result(main([str(argument) for argument in arguments]), *capfd.readouterr())

    return run


@pytest.fixture
def matrix(cli, tmp_path, monkeypatch):
    """`wheelweld matrix` on a file with the given text, outside any repository."""
    monkeypatch.chdir(tmp_path)

    def run(text, *arguments, versions=None):
        content = text if isinstance(text, bytes) else dedent(text).lstrip("\n").encode()
        (tmp_path / "m.yml").write_bytes(content)
        if versions:
            (tmp_path / "versions.yml").write_text(dedent(versions))
        return cli("matrix", "--file", "m.yml", "--format", "json", *arguments)

    return run


@pytest.fixture
def demo(tmp_path, cli, monkeypatch):
    root = tmp_path / "a project"
    root.mkdir()
    monkeypatch.chdir(root)
    monkeypatch.setenv("SEEN", str(root / "seen.json"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    monkeypatch.setenv("UV_FIND_LINKS", str(root / "index"))
    return Demo(root, cli)
