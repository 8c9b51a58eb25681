"""The guides, followed in one shell: each command must work, and print what the page shows."""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import NamedTuple

import pytest

from support.image import python_prefix
from support.projects import Wheelweld

ROOT = Path(__file__).parents[2]
GUIDES = {page.stem: page.read_text("utf-8") for page in sorted(ROOT.glob("docs/guides/*.md"))}
INSTALL = re.search(r"^## Install wheelweld\n.*?^## ", GUIDES["cython"], flags=re.M | re.S)[0]
# What stands for more than itself in a line that the page shows.
WILDCARDS = {r"\.\.\.": ".*", r"\.x\b": r"\.\d+", r"[\d.]+ (?:s|kB|MB)\b": r"[\d.]+ \w+"}


class Step(NamedTuple):
    command: str
    shown: str


def steps(text):
    blocks = "".join(re.findall(r"^```console\n(.*?)^```", text, flags=re.M | re.S))
    for entry in re.split(r"^\$ ", blocks, flags=re.M)[1:]:
        ending = "\nEND\n" if "<<'END'" in entry else "\n"
        command, _, shown = entry.partition(ending)
        yield Step(command + ending, shown)


def lines(text):
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def pattern(line):
    def part(text):
        wildcards = (wide for narrow, wide in WILDCARDS.items() if re.fullmatch(narrow, text))
        return next(wildcards, re.escape(text))

    return re.compile("".join(map(part, re.split(f"({'|'.join(WILDCARDS)})", line))))


def not_printed(shown, printed):
    """The page shortens the output, and the majors build side by side, so order does not count."""
    return [line for line in lines(shown) if not any(map(pattern(line).fullmatch, lines(printed)))]


def run(shell, command):
    """The exit status and the output of `command`."""
    shell.stdin.write(f"{{ {command} }} </dev/null 2>&1; printf '\\n\\0%d\\n' $?\n")
    shell.stdin.flush()
    printed = ""
    for line in shell.stdout:
        if line.startswith("\0"):
            return int(line[1:]), printed
        printed += line
    pytest.fail(f"the shell ended in {command}{printed}")


def follow(shell, text):
    for command, shown in steps(text):
        status, printed = run(shell, command)
        assert status == (1 if shown.startswith(("ImportError", "FAILED")) else 0), (
            command + printed
        )
        assert not_printed(shown, printed) == [], command + printed


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    """A reader's shell, in a checkout, with wheelweld installed for the pages' Python."""
    if sysconfig.get_platform() != "linux-x86_64":
        pytest.skip("needs Linux on x86_64")
    home = tmp_path_factory.mktemp("guides")
    checkout = home / "wheelweld"
    for name in ("tools", "examples"):
        shutil.copytree(ROOT / name, checkout / name)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, checkout)
    (home / "gitconfig").write_text("[user]\nname = Reader\nemail = reader@example.org\n")
    variables = Wheelweld(home).variables | {
        "PATH": os.pathsep.join([str(python_prefix("3.11") / "bin"), os.environ["PATH"]]),
        "GIT_CONFIG_GLOBAL": str(home / "gitconfig"),
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["bash"], cwd=checkout, env=variables, **pipes) as shell:
        follow(shell, INSTALL)
        run(shell, "checkout=$PWD\n")
        yield shell


@pytest.mark.parametrize("name", GUIDES)
def test_a_file_is_shown_whole(name):
    (example,) = re.findall(r"cp -r (examples/\S+)", GUIDES[name])
    for command, shown in steps(GUIDES[name]):
        if listed := re.fullmatch(r"cat (\S+)\n", command):
            assert shown == (ROOT / example / listed[1]).read_text("utf-8")


@pytest.mark.parametrize(
    ("shown", "printed", "matches"),
    [
        ("demo  12.9.x  0.5 s", "first\ndemo 12.9.11 13.0 s", True),
        (".../dist holds a release", "/a/b/dist holds a release", True),
        ("demo  12.9.x  passed", "demo 12.9.11 failed", False),
        ("demo  12.9.x", "demo 13.5.1", False),
        ("12", "120", False),
    ],
)
def test_only_wildcards_and_spacing_may_differ_from_the_page(shown, printed, matches):
    assert (not_printed(shown, printed) == []) == matches


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.tier("torch" if name == "torch" else "slow"))
        for name in GUIDES
    ],
)
def test_the_reader_gets_through(shell, name):
    run(shell, 'cd "$checkout"\n')
    follow(shell, GUIDES[name].replace(INSTALL, "## "))
