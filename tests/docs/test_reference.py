"""The reference has every flag, setting and finding with an example, and quotes real messages."""

import ast
import re
import runpy
import shlex
import tomllib
from pathlib import Path

import pytest

from wheelweld.checking.findings import Code
from wheelweld.cli import COMMANDS, make_parser
from wheelweld.config import settings
from wheelweld.config.versions import load_versions

ROOT = Path(__file__).parents[2]


def page(name):
    return (ROOT / "docs" / name).read_text("utf-8")


def first_column(text):
    cells = re.findall(r"^\| (`[^|]*`) \|", text, flags=re.M)
    return re.findall(r"`([^`]*)`", " ".join(cells))


def section(text, heading):
    return text.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


def example(text):
    return re.search(r"^```\w+\n(.*?)^```", text, flags=re.M | re.S)[1]


def test_each_flag_has_an_example_that_parses():
    text, used, unused = page("reference/commands.md"), set(), []
    arguments = runpy.run_path(ROOT / "scripts/command_reference.py")["arguments_by_command"]()
    for command in COMMANDS:
        for line in example(section(text, f"wheelweld {command}")).splitlines():
            words = shlex.split(line.partition(" -- ")[0])[1:]
            assert make_parser([command]).parse_args(words).command == command
            used.update(word.partition("=")[0] for word in words)
        unused += [
            a.option_strings for a in arguments[command] if used.isdisjoint(a.option_strings)
        ]
    assert [flags for flags in unused if flags] == []


def test_each_setting_is_listed_once_and_has_a_valid_example(tmp_path):
    text = section(page("reference/settings.md"), "[tool.wheelweld]")
    known = [*settings._KINDS, *settings._VARIANT_KEYS]
    assert sorted(first_column(text)) == sorted(known)
    (file := tmp_path / "pyproject.toml").write_text(example(text))
    pyproject = tomllib.loads(example(text))
    assert settings.read_settings(pyproject, file).split
    assert {*known} - {*pyproject["tool"]["wheelweld"]} == {"build-backend", "majors"}  # init's


def test_the_example_of_the_versions_file_is_valid(tmp_path):
    text = section(page("reference/settings.md"), "ci/versions.yml")
    (file := tmp_path / "versions.yml").write_text(example(text))
    assert [cuda.major for cuda in load_versions(file).cuda] == [12, 13]
    assert all(f"{key}:" in example(text) for key in first_column(text))


def test_each_finding_is_listed_once():
    assert first_column(page("reference/findings.md")) == list(Code)


@pytest.fixture(scope="module")
def messages():
    """Every string of the source, as Python joins it across lines."""
    trees = (ast.parse(file.read_bytes()) for file in ROOT.glob("tools/**/*.py"))
    nodes = (node for tree in trees for node in ast.walk(tree))
    return "\n".join(str(node.value) for node in nodes if isinstance(node, ast.Constant))


def test_troubleshooting_quotes_real_messages(messages):
    headings = re.findall(r"^### `(.*)`$", page("troubleshooting.md"), flags=re.M)
    fragments = [part.strip() for heading in headings for part in heading.split("…")]
    assert len(fragments) > 20
    assert [fragment for fragment in fragments if fragment not in messages] == []
