"""Where a compiler or linker looks for files, and which programs it runs."""

from __future__ import annotations

import hashlib
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..store.dependencies import PRECOMPILED, climbing_queries, file_digest, path_parts
from .command import OUTPUT_OPTIONS, Command

_SEARCHED = re.compile(r'^ignoring (?:nonexistent|duplicate) directory "(.*)"$|^ (\S.*)$', re.M)
_TEMPORARY_NAME = re.compile(r"[^\s\"=]*tmpxft_\w+-\d+")
_PROBED = re.compile(rb"""__has_(?:include(?:_next)?|embed)\s*\(\s*["<]([^">\n]+)""")
_INCLUDED = re.compile(rb"""#\s*include(?:_next)?\s*["<]([^">\n]+)""")
_EMBEDS = re.compile(rb"\.(incbin|include)\s+\\*\"")


class Mentions(NamedTuple):
    """What the text of a header says of other files."""

    probed: list[str]
    included: list[str]
    embeds: bool  # whether it has the assembler read a file


_by_digest: dict[str, Mentions] = {}  # most compiles read the same few hundred headers


def mentions_in(path: str) -> Mentions:
    if known := _by_digest.get(file_digest(path)):
        return known
    with open(path, "rb") as stream:
        text = stream.read()
    probed, included = ([*map(os.fsdecode, names.findall(text))] for names in (_PROBED, _INCLUDED))
    found = Mentions(probed, included, bool(_EMBEDS.search(text)))
    _by_digest[hashlib.sha256(text).hexdigest()] = found  # the file may have been saved just now
    return found


class Search(NamedTuple):
    """The parts of `Dependencies` that are not files."""

    folders: set[str]
    names: set[str]
    queries: set[str]

    def add(self, other: Search) -> None:
        for ours, theirs in zip(self, other):  # noqa: B905 (Python 3.9)
            ours.update(theirs)


def nvcc_plan(command: Command, env: Mapping[str, str]) -> list[str]:
    """The commands that nvcc would run. They show what its variables and options files add."""
    # Several threads would print it in another order each time. This variable has the last say.
    in_order = {"NVCC_APPEND_FLAGS": f"{env.get('NVCC_APPEND_FLAGS', '')} --threads=1"}
    lines = _ask([*command.argv, "--dryrun"], {**env, **in_order}).splitlines()
    plan = [line[3:] for line in lines if re.match(r"#\$ (?!--|rm )", line)]
    return [_TEMPORARY_NAME.sub("temporary", line) for line in plan]


def programs_of_plan(plan: Iterable[str], env: Mapping[str, str]) -> list[str]:
    variables, programs = dict(env), []
    for line in plan:
        if assignment := re.match(r"(\w+)=(.*)", line):
            variables[assignment[1]] = assignment[2]
        else:
            name = shlex.split(line)[0].replace("$CICC_PATH", variables.get("CICC_PATH", ""))
            programs.append(shutil.which(name, path=variables.get("PATH")) or name)
    return list(dict.fromkeys(programs))


def header_search(command: Command, headers: set[str], env: Mapping[str, str]) -> Search:
    """`command` is one of gcc or clang, which is asked where it looks."""
    cpp = any(not source.endswith(".c") for source in command.sources)
    argv = [*command.without(*OUTPUT_OPTIONS, "-include"), "-x", "c++" if cpp else "c"]
    said = _ask([*argv, "-E", "-v", os.devnull], env).partition("End of search list")[0]
    before, _, listed = said.partition("search starts here:")
    folders = {"".join(match) for match in _SEARCHED.findall(listed)}
    folders |= {ignored for ignored, _ in _SEARCHED.findall(before) if ignored}
    programs = [line.split()[0].strip('"') for _, line in _SEARCHED.findall(before) if line]

    forced = command.values("-include", "-include-pch")
    probed, included = set(forced), set[str]()
    for path in headers:
        mentions = mentions_in(path)
        probed.update(mentions.probed)
        # The first include of a source may stand for a precompiled header, and go unreported.
        if path in command.sources:
            probed.update(mentions.included)
        else:
            included.update(mentions.included)
    # A name that a macro spells shows only in the path that it led to.
    included |= {path[path.index("/../") + 1 :] for path in headers if "/../" in path}
    folders |= {os.path.dirname(path) for path in (*headers, *forced)}

    names = path_parts([*headers, *probed])
    names |= {name + suffix for name in path_parts(probed) for suffix in PRECOMPILED}
    queries = climbing_queries(probed | included, folders)
    return Search(folders, names, queries | {f"status {program}" for program in programs})


def library_search(command: Command, libraries: set[str], env: Mapping[str, str]) -> Search:
    """`command` is one of gcc or clang."""
    passed_on = [part for arg in command.values("-Wl,") for part in arg.split(",")]
    linker = Command.parse([*command.argv, *passed_on, *command.values("-Xlinker")])
    listed = re.search(
        r"^libraries: =?(.*)", _ask([command.argv[0], "-print-search-dirs"], env), re.M
    )
    folders = {*linker.values("-L"), *map(os.path.dirname, libraries), "/usr/local/lib"}
    folders.update(listed[1].split(os.pathsep) if listed else ())
    names = {
        name[1:] if name.startswith(":") else f"lib{name}{suffix}"
        for name in linker.values("-l")
        for suffix in (".so", ".a")
    }
    tool = ".".join(["ld", *command.values("-fuse-ld")[-1:]])
    program = _ask([command.argv[0], f"-print-prog-name={tool}"], env).strip()
    found = shutil.which(program, path=env.get("PATH")) or program
    return Search(folders, names, {f"status {found}"})


def version_of(program: str, env: Mapping[str, str]) -> str:
    """How a compiler names itself, in one line."""
    said = _ask([program, "--version"], env)
    nvcc = re.search(r"release [\d.]+, V([\d.]+)", said)
    return f"nvcc {nvcc[1]}" if nvcc else said.partition("\n")[0]


def _ask(command: list[str], env: Mapping[str, str]) -> str:
    done = subprocess.run(
        command,
        env={**env, "LC_ALL": "C"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    return os.fsdecode(done.stdout)
