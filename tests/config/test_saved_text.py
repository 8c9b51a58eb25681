"""Characters that an editor hides are named when they are the cause, and only then."""

import pytest

from wheelweld.cli import main
from wheelweld.config.project import find_project
from wheelweld.config.versions import load_versions
from wheelweld.errors import WheelweldError

PYPROJECT = '[project]\nname = "demo"\nversion = "1.0"\n'
VERSIONS = "cuda:  # a comment\n  build: {version: 13.0.2}\n  prev_build: {version: 12.9.1}\n"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("command", ["build", "init", "release", "test", "version demo 2.0"])
def test_every_command_refuses_a_byte_order_mark(tmp_path, monkeypatch, capsys, command, encoding):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pyproject.toml").write_text(PYPROJECT, encoding=encoding)
    assert main(command.split()) == 1
    assert "pyproject.toml: starts with a byte-order mark" in capsys.readouterr().err
    assert (tmp_path / "pyproject.toml").read_text(encoding=encoding) == PYPROJECT


def test_a_no_break_space_in_toml(tmp_path):
    (tmp_path / "pyproject.toml").write_bytes(PYPROJECT.replace("n =", "n\xa0=").encode())
    with pytest.raises(WheelweldError, match=r"toml:3: a no-break space \(U\+00A0\)"):
        find_project(tmp_path)


def load(tmp_path, text):
    (tmp_path / "versions.yml").write_bytes(text.replace("~", "\xa0").encode())
    return load_versions(tmp_path / "versions.yml").cuda


@pytest.mark.parametrize(
    ("plain", "typed", "line"),
    [("  prev_", "~~prev_", 3), ("n: 13", "n:~13", 2), (" comment\n  b", "~comment\n~ b", 2)],
)
def test_a_no_break_space_that_changes_the_meaning_of_yaml(tmp_path, plain, typed, line):
    with pytest.raises(WheelweldError, match=rf"yml:{line}: a no-break space"):
        load(tmp_path, VERSIONS.replace(plain, typed))


@pytest.mark.parametrize(("plain", "typed"), [("a comment", "a~comment"), ("13.0.2", "13.0.2~")])
def test_one_that_does_not_is_let_be(tmp_path, plain, typed):
    assert load(tmp_path, VERSIONS.replace(plain, typed)) == load(tmp_path, VERSIONS)


def test_a_code_fence_or_a_tab_is_named(tmp_path):
    with pytest.raises(WheelweldError, match=r"yml:2: ``` is Markdown's"):
        load(tmp_path, f"\n```yaml\n{VERSIONS}```\n")
    with pytest.raises(WheelweldError, match=r"(?s)yml:3: .*write spaces"):
        load(tmp_path, VERSIONS.replace("  prev_", "\tprev_"))
    (tmp_path / "pyproject.toml").write_text(f"{PYPROJECT}```\n")
    with pytest.raises(WheelweldError, match=r"toml:4: ``` is Markdown's"):
        find_project(tmp_path)
