"""Reading a matrix file: wheelweld's own format, cuda-python's, or both in one file."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import TypeVar

from wheelweld.config import yamlfile
from wheelweld.config.versions import VERSIONS_FILE, Versions, load_versions
from wheelweld.config.yamlfile import Node
from wheelweld.errors import WheelweldError, combined, suggest
from wheelweld.matrix.builtin_rules import builtin_rules
from wheelweld.matrix.keys import KEYS, REQUIRED, key_order
from wheelweld.matrix.model import Block, Matrix, Row
from wheelweld.matrix.modes import items_of, read_modes
from wheelweld.matrix.rows import built_values, read_choices, read_row
from wheelweld.matrix.rules import MACHINE_KEYS, Exclusion, Runner

E = TypeVar("E")
T = TypeVar("T")

_FORMAT = 1
_SYSTEMS = ("linux", "windows")
_TOP_KEYS = ("format", "runner-label", "runners", "exclude", "modes", "workflows", *_SYSTEMS)
_DEFAULT_LABEL = "{FLAVOR|OS}-{ARCH}-gpu-{GPU}-{DRIVER}-{GPU_COUNT}"


def load_matrix(path: Path) -> Matrix:
    """The matrix at `path`, held to the versions.yml beside it if there is one."""
    root = yamlfile.load(path)
    top = _top_level(root)
    versions_file = path.with_name(VERSIONS_FILE.name)
    versions = load_versions(versions_file) if versions_file.is_file() else None
    workflows = _read_hand_written(top, versions)
    for name, node in top["workflows"].mapping().items() if "workflows" in top else ():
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
        modes=read_modes(top.get("modes")),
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
    for os in (name for name in _SYSTEMS if name in top):
        section = top[os].mapping()
        by_arch = section.pop("special_runners", None)
        lists = by_arch.mapping().values() if by_arch else ()
        special = [row for rows in lists for row in rows.items()]
        for name, rows in section.items():
            places.setdefault(name, rows)
            joined = [*rows.items(), *special] if rows.items() else []
            nodes.setdefault(name, []).extend((row, os) for row in joined)

    def read(entry: tuple[Node, str], versions: Versions | None) -> Row:
        return read_row(entry[0], versions, os=entry[1])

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
        rows=_each(items_of(fields, "include"), read_row, versions),
        exclusions=_each(items_of(fields, "exclude"), _read_exclusion, versions),
    )
    if "include" in fields and not fields.keys() & {"axes", "cover"}:
        return block
    choices = read_choices(fields["axes"], versions) if "axes" in fields else {}
    for key in REQUIRED:
        if key not in choices:
            choices[key] = dict.fromkeys(built_values(key, versions, node))
    return replace(
        block,
        axes={key: tuple(choices[key]) for key in sorted(choices, key=key_order)},
        spelled_out={(k, v): place for k in choices for v, place in choices[k].items() if place},
    )


def _read_exclusion(node: Node, versions: Versions | None) -> Exclusion:
    reason = node.mapping(required=["reason"])["reason"].text()
    matching = read_choices(node, versions, patterns=True, skip="reason")
    if not matching:
        raise node.error("the exclusion names no key, so it would exclude every job")
    return Exclusion(matching, reason, node.line)


def _read_runner(node: Node, versions: Versions | None) -> Runner:
    fields = node.mapping(known=(*MACHINE_KEYS, "OS", "ARCH", "RUNNER"))
    offers = read_choices(node, versions, patterns=True, skip="RUNNER")
    if "PLATFORM" not in offers:
        raise node.error("the runner lacks the key 'PLATFORM'", "add it")
    return Runner(offers, fields["RUNNER"].text() if "RUNNER" in fields else None)


def _check_names(matrix: Matrix) -> None:
    """Refuse a mode or a key that stands for nothing: it would quietly have no effect."""
    blocks = [block for blocks in matrix.workflows.values() for block in blocks]
    keys = {*KEYS, *(key for b in blocks for key in b.axes)}
    keys.update(key for block in blocks for row in block.rows for key in row.values)
    for exclusion in [*matrix.exclusions, *(e for block in blocks for e in block.exclusions)]:
        for key in (key for key in exclusion.keys if key not in keys):
            raise WheelweldError(
                f"no job has the key '{key}'",
                fix=suggest(key, sorted(keys)),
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
