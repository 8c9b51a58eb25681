"""Reading a matrix file: wheelweld's own format, cuda-python's, or both in one file."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import TypeVar

from wheelweld.config import yamlfile
from wheelweld.config.platforms import PLATFORMS
from wheelweld.config.versions import VERSIONS_FILE, Versions, load_versions
from wheelweld.config.yamlfile import Node, items_of, mapping_of
from wheelweld.errors import WheelweldError, combined, suggest
from wheelweld.matrix.builtin_rules import builtin_rules
from wheelweld.matrix.keys import (
    ENV_ALIASES,
    ENV_PREFIX,
    KEYS,
    REQUIRED,
    describe,
    key_order,
    natural_order,
)
from wheelweld.matrix.model import Block, Matrix, Row
from wheelweld.matrix.modes import read_modes
from wheelweld.matrix.rules import MACHINE_KEYS, Exclusion, Runner

E = TypeVar("E")
T = TypeVar("T")

_FORMAT = 1
_SYSTEMS = ("linux", "windows")
_TOP_KEYS = ("format", "runner-label", "runners", "exclude", "modes", "workflows", *_SYSTEMS)
_DEFAULT_LABEL = "{FLAVOR|OS}-{ARCH}-gpu-{GPU}-{DRIVER}-{GPU_COUNT}"
Choices = dict[str, dict[str, Node | None]]
"""The values of each key, and where each is spelled out; None if the versions file gave it."""

_DERIVED = ("ID", "PACKAGES")
_NAME = re.compile(r"[A-Za-z_][\w-]*", re.ASCII)
_BY_PREFIX = ("CUDA_VER", "TORCH_VER", "NUMBA_CUDA")

# What people call our keys, in capitals and with no underscores.
_VERSION = "(VER|VERSION|RELEASE)?"
_OTHER_NAMES = {
    "ARCH": "ARCH|ARCHITECTURE",
    "PY_VER": f"(PY|C?PYTHON){_VERSION}",
    "CUDA_VER": f"(CU|CUDA|CTK|(CUDA)?TOOLKIT){_VERSION}",
    "LOCAL_CTK": "LOCAL(CTK|CUDA|TOOLKIT)",
    "GPU": "GPU(MODEL|TYPE|NAME)?",
    "GPU_COUNT": "GPU(COUNT|NUM)|N(UM)?GPU",
    "DRIVER": f"(CUDA|GPU)?DRIVER{_VERSION}",
    "TORCH_VER": f"(PY)?TORCH{_VERSION}",
    "TORCH_CUDA": f"(PY)?TORCH(CU|CUDA|BACKEND){_VERSION}",
    "NUMBA_CUDA": f"NUMBA(CUDA)?{_VERSION}",
    "BINDINGS": f"(CUDA)?BINDINGS?{_VERSION}",
    "PER_THREAD_STREAM": "PTDS|PERTHREAD(DEFAULT)?STREAM",
}
_PLATFORM_KEYS: tuple[str, ...] = ("PLATFORM", "OS", "ARCH")


def load_matrix(path: Path) -> Matrix:
    """The matrix at `path`, held to the versions.yml beside it if there is one."""
    root = yamlfile.load(path)
    top = _top_level(root)
    versions_file = path.with_name(VERSIONS_FILE.name)
    versions = load_versions(versions_file) if versions_file.is_file() else None
    workflows = _read_hand_written(top, versions)
    for name, node in mapping_of(top, "workflows").items():
        nodes = node.items() if node.is_list else [node]
        workflows.setdefault(name, []).extend(_each(nodes, _read_block, versions))
    if not workflows:
        raise root.error("no workflow is declared", "add `workflows:`, `linux:` or `windows:`")
    matrix = Matrix(
        file=path,
        versions=versions,
        workflows=workflows,
        builtin_rules=list(builtin_rules(versions and _as_declared(versions, versions_file))),
        exclusions=_each(items_of(top, "exclude"), _read_exclusion, versions),
        runners=_each(items_of(top, "runners"), _read_runner, versions),
        runner_label=top["runner-label"].text() if "runner-label" in top else _DEFAULT_LABEL,
        modes=read_modes(mapping_of(top, "modes")),
    )
    _check_names(matrix)
    return matrix


def _top_level(root: Node) -> dict[str, Node]:
    top = root.mapping()
    if "format" in top and top["format"].text() != str(_FORMAT):
        raise top["format"].error(
            f"this wheelweld reads format {_FORMAT}, not {top['format'].text()}",
            "upgrade wheelweld",
        )
    # Hand-written files keep their anchors under keys of any name.
    ours = "format" in top or "workflows" in top
    for key, node in top.items():
        near_miss = get_close_matches(key.lower(), _TOP_KEYS, cutoff=0.8)
        if key not in _TOP_KEYS and not key.startswith(("x-", ".", "_")) and (ours or near_miss):
            raise node.error(f"unknown key '{key}'", suggest(key, _TOP_KEYS))
    return top


def _as_declared(versions: Versions, file: Path) -> Versions:
    """A versions file that is silent on Pythons or platforms forbids none."""
    declared = yamlfile.load(file).mapping()
    return replace(
        versions,
        pythons=versions.pythons if "python" in declared else (),
        platforms=versions.platforms if "platforms" in declared else (),
    )


def _read_hand_written(
    top: Mapping[str, Node], versions: Versions | None
) -> dict[str, list[Block]]:
    """cuda-python's rows, by OS and workflow. `special_runners` join each that has rows."""
    places: dict[str, Node] = {}
    nodes: dict[str, list[tuple[Node, str]]] = {}
    for os in _SYSTEMS:
        section = mapping_of(top, os)
        by_arch = mapping_of(section, "special_runners")
        special = [row for rows in by_arch.values() for row in rows.items()]
        section.pop("special_runners", None)
        for name, rows in section.items():
            places.setdefault(name, rows)
            joined = [*rows.items(), *special] if rows.items() else []
            nodes.setdefault(name, []).extend((row, os) for row in joined)

    def read(entry: tuple[Node, str], versions: Versions | None) -> Row:
        return _read_row(entry[0], versions, os=entry[1])

    return {name: [Block(places[name], rows=_each(nodes[name], read, versions))] for name in nodes}


def _read_block(node: Node, versions: Versions | None) -> Block:
    fields = node.mapping(known=("name", "axes", "cover", "exclude", "include"))
    cover = fields["cover"].text() if "cover" in fields else "pairs"
    if cover not in ("pairs", "all"):
        raise fields["cover"].error(f"cover cannot be '{cover}'", "write pairs or all")
    block = Block(
        place=node,
        name=fields["name"].text() if "name" in fields else "",
        every_combination=cover == "all",
        rows=_each(items_of(fields, "include"), _read_row, versions),
        exclusions=_each(items_of(fields, "exclude"), _read_exclusion, versions),
    )
    if "include" in fields and not fields.keys() & {"axes", "cover"}:
        return block
    choices = _read_choices(fields["axes"], versions) if "axes" in fields else {}
    for key in REQUIRED:
        if key not in choices:
            choices[key] = dict.fromkeys(_built_values(key, versions, node))
    return replace(
        block,
        axes={key: tuple(choices[key]) for key in sorted(choices, key=key_order)},
        spelled_out={(k, v): place for k in choices for v, place in choices[k].items() if place},
    )


def _read_exclusion(node: Node, versions: Versions | None) -> Exclusion:
    reason = node.mapping(required=["reason"])["reason"].text()
    matching = _read_choices(node, versions, patterns=True, skip="reason")
    if not matching:
        raise node.error("the exclusion names no key, so it would exclude every job")
    return Exclusion(matching, reason, node.line)


def _read_runner(node: Node, versions: Versions | None) -> Runner:
    fields = node.mapping(known=(*MACHINE_KEYS, "OS", "ARCH", "RUNNER"))
    offers = _read_choices(node, versions, patterns=True, skip="RUNNER")
    if "PLATFORM" not in offers:
        raise node.error("the runner lacks the key 'PLATFORM'", "add it")
    return Runner(offers, fields["RUNNER"].text() if "RUNNER" in fields else None)


def _check_names(matrix: Matrix) -> None:
    """Refuse a mode or a key that stands for nothing: it would quietly have no effect."""
    blocks = [block for blocks in matrix.workflows.values() for block in blocks]
    keys = {*KEYS, *(key for b in blocks for key in b.axes)}
    keys.update(key for block in blocks for row in block.rows for key in row.values)
    for exclusion in [*matrix.exclusions, *(e for block in blocks for e in block.exclusions)]:
        if unknown := [key for key in exclusion.keys if key not in keys]:
            raise WheelweldError(
                f"no job has the key '{unknown[0]}'",
                fix=suggest(unknown[0], sorted(keys)),
                file=matrix.file,
                line=exclusion.line,
            )
    for block in blocks:
        for (key, value), place in block.spelled_out.items():
            if key == "MODE" and value not in matrix.modes:
                raise place.error(f"MODE {value} is not declared", "add it under `modes:`")


def _each(
    entries: Iterable[E], read: Callable[[E, Versions | None], T], versions: Versions | None
) -> list[T]:
    """Read all of `entries`, so that one run reports all their faults."""
    results, errors = [], []
    for entry in entries:
        try:
            results.append(read(entry, versions))
        except WheelweldError as error:
            errors.append(error)
    if errors:
        raise combined(errors)
    return results


def _read_row(node: Node, versions: Versions | None, os: str | None = None) -> Row:
    """One job, or a part of one. `os` is that of the section in which it stands."""
    values: dict[str, str] = {}
    written: dict[str, object] = {}
    for spelled, key, entry in _entries(node, own=node.mapping()):
        if key in KEYS or key == "RUNNER" or key.startswith(ENV_PREFIX):
            first, *others = _read_values(key, entry, versions)
            if others:
                raise entry.error(f"a row has one {key}", "write a version, oldest or newest")
            written[spelled] = values[key] = first
        else:
            written[spelled] = data = _plain_data(entry)
            values[key] = data if isinstance(data, str) else repr(data)
    if os and values.setdefault("OS", os) != os:
        raise node.error(f"OS is {values['OS']}, but the row stands under `{os}`")
    if "ARCH" in values or "OS" in values:
        named = {key: [values.pop(key)] for key in _PLATFORM_KEYS if key in values}
        fitting = _platforms(named, node)
        if len(fitting) > 1:
            raise node.error("the row lacks OS or ARCH", "give both, or a PLATFORM")
        values["PLATFORM"] = fitting[0]
    return Row(values, written, node)


def _read_choices(
    node: Node, versions: Versions | None, *, patterns: bool = False, skip: str = ""
) -> Choices:
    """Keys with a value or a list of them, in one order however the file has them.

    With `patterns`, a version may be just a start: 12 stands for every 12.x.
    """
    choices: Choices = {}
    for _, key, entry in _entries(node, skip):
        if not entry.items():
            raise entry.error(f"{key} has no values", "add one, or remove the key")
        places = choices[key] = {}
        for item in entry.items():
            if patterns and key in _BY_PREFIX and re.fullmatch(r"[0-9]+", item.text()):
                places[item.text()] = item
                continue
            for value in _read_values(key, item, versions):
                # `[oldest, newest]` may come to one value, and that is no mistake.
                if (twin := places.get(value)) and twin.text().lower() == item.text().lower():
                    raise item.error(f"{value} is a duplicate in {key}", "remove one")
                places[value] = None if item.text().lower() == "built" else item
    if "OS" in choices or "ARCH" in choices:
        named = {k: list(choices.pop(k)) for k in _PLATFORM_KEYS if k in choices}
        fitting = _platforms(named, node)
        built = [name for name in fitting if name in (versions or Versions()).platforms]
        choices["PLATFORM"] = dict.fromkeys(fitting if patterns else built or fitting)
    return {
        key: {value: choices[key][value] for value in sorted(choices[key], key=natural_order)}
        for key in sorted(choices, key=key_order)
    }


def _built_values(key: str, versions: Versions | None, place: Node) -> list[str]:
    """The PLATFORM, PY_VER or CUDA_VER values of the versions file, oldest first."""
    if versions is None:
        raise place.error(
            f"{key} is left to the versions file, and there is no versions.yml beside this one",
            f"list the values of {key}, or add that file",
        )
    if key == "CUDA_VER":
        return [cuda.toolkit for cuda in versions.cuda]
    return sorted(versions.pythons if key == "PY_VER" else versions.platforms, key=natural_order)


def _entries(
    node: Node, skip: str = "", own: Collection[str] = ()
) -> Iterator[tuple[str, str, Node]]:
    """Each key as it is spelled, as it is meant, and its value. ENV's keys become ENV.NAME."""
    seen: set[str] = set()
    for name, entry in node.mapping().items():
        if name == skip:
            continue
        nested = entry.mapping() if name == "ENV" else {name: entry}
        for inner, value in nested.items():
            if not _NAME.fullmatch(inner):
                raise value.error(f"'{inner}' is not a name", "use letters, digits and underscores")
            spelled = ENV_PREFIX + inner if name == "ENV" else _checked_key(name, value, own)
            if (key := ENV_ALIASES.get(spelled, spelled)) in seen:
                raise value.error(f"{key} is given twice, once under ENV", "remove one")
            seen.add(key)
            yield spelled, key, value


def _checked_key(name: str, place: Node, own: Collection[str]) -> str:
    """Keys of the project's own are kept. Only a near miss of one of ours is a misspelling.

    A row that has our key too, among its `own`, cannot have meant that one.
    """
    if name.upper() in _DERIVED:
        raise place.error(f"wheelweld sets {name.upper()} itself", "remove or rename the key")
    known = [*KEYS, "ENV", "RUNNER"]
    if name not in known and get_close_matches(name.upper(), known, cutoff=0.87):
        raise place.error(f"unknown key '{name}'", suggest(name, known))
    meant = next((key for key in KEYS if name != key and _is_other_name(name, key)), None)
    if meant and meant not in own:
        fix = f"did you mean '{meant}'? An environment variable goes under ENV"
        raise place.error(f"unknown key '{name}'", fix)
    return name


def _is_other_name(name: str, key: str) -> bool:
    letters = re.sub("[_-]", "", name.upper())
    return bool(re.fullmatch(f"({_OTHER_NAMES.get(key, key.replace('_', ''))})S?", letters))


def _read_values(key: str, node: Node, versions: Versions | None) -> list[str]:
    text = node.text()
    if key not in KEYS:
        return [text]
    if key in ("PY_VER", "CUDA_VER") and text.lower() in ("built", "oldest", "newest"):
        built = _built_values(key, versions, node)
        with_gil = [value for value in built if not value.endswith("t")] or built
        return {"built": built, "oldest": with_gil[:1], "newest": with_gil[-1:]}[text.lower()]
    if key == "CUDA_VER" and versions and re.fullmatch(r"[0-9]+", text):
        toolkits = {str(cuda.major): cuda.toolkit for cuda in versions.cuda}
        if text not in toolkits:
            raise node.error(f"the versions file does not build CUDA {text}")
        return [toolkits[text]]
    if (value := KEYS[key].normalise(text)) is None:
        raise node.error(f"{key} cannot be '{text}'", f"write {KEYS[key].expected}")
    return [value]


def _platforms(named: dict[str, list[str]], place: Node) -> list[str]:
    fitting = [
        name
        for name, platform in PLATFORMS.items()
        if name in named.get("PLATFORM", [name])
        and platform.os in named.get("OS", [platform.os])
        and platform.arch in named.get("ARCH", [platform.arch])
    ]
    if not fitting:
        asked = describe({key: "/".join(values) for key, values in named.items()})
        raise place.error(f"no platform has {asked}", f"choose from {', '.join(PLATFORMS)}")
    return fitting


def _plain_data(node: Node) -> object:
    if node.is_mapping:
        return {key: _plain_data(value) for key, value in sorted(node.mapping().items())}
    if node.is_list:
        return [_plain_data(item) for item in node.items()]
    return "" if node.is_empty else node.text()
