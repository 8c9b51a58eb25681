"""How every command refuses."""

import json

import pytest

from support.git import commit_all
from wheelweld.cli import main


@pytest.mark.parametrize(
    "command",
    [
        "build missing --json",
        "test missing --json",
        "check missing.whl --json",
        "merge missing.whl --json",
        "run missing --json",
        "release --json",
        "release --json --snapshot --tag v1",
    ],
)
def test_a_refusal_under_json_is_json(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(command.split()) in (1, 2)
    printed = capsys.readouterr()
    document = json.loads(printed.out)
    assert document["ok"] is False
    assert f"error: {document['error']}\n" in printed.err


@pytest.mark.parametrize("command", ["build", "release", "init --requirement wheelweld==1"])
def test_a_checkout_that_git_distrusts_is_not_read_without_git(
    command, tmp_path, monkeypatch, capsys
):
    (tmp_path / "pyproject.toml").write_text("[project]\nname = 'demo'\nversion = '1'\n")
    commit_all(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    for scope in ("GLOBAL", "SYSTEM"):  # either may trust every folder
        monkeypatch.setenv(f"GIT_CONFIG_{scope}", str(tmp_path / "none"))
    assert main(command.split()) == 1
    said = capsys.readouterr().err
    assert "dubious ownership" in said
    assert f"git config --global --add safe.directory {tmp_path}" in said
