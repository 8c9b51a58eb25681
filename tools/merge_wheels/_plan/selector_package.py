"""The code that the merger adds: the selector with its tables and hooks, and the stubs."""

import io
import re
import warnings
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from merge_wheels._formats.documents import MANIFEST_FILE, Split
from merge_wheels._formats.variant import Variant
from merge_wheels._plan.layout import Layout
from merge_wheels._plan.metadata import EntryPoints
from merge_wheels._plan.preloads import Preloads
from merge_wheels._plan.site_tree import Tree, ancestors, parent
from merge_wheels._plan.split import marker_path
from merge_wheels._plan.torch_requirements import is_on_pypi
from merge_wheels._read.archive import Member
from merge_wheels._read.inputs import Input
from merge_wheels._read.modules import split_suffix
from merge_wheels._read.requires_dist import BINDINGS, TORCH

# These are joined into `__init__.py`: every import pays for them, and most of all for each file.
_PARTS = ("builds.py", "finders.py", "machine.py", "peers.py", "choice.py", "__init__.py")
_IMPORT_OF_A_PART = re.compile(r"^from \.[a-z]+ import (\([^)]*\)|.*)\n", re.MULTILINE)
_ON_DEMAND = ("__main__", "_advice", "_coverage", "_gpus", "_libraries", "_unittest", "_unmerged")
_TEST_FILE = re.compile(r"(.*/)?(test[^/]*|[^/]*_test|conftest)\.py")

_OTHERWISE = "else:  # pragma: no cover\n"

# It may follow a semicolon. A match in a string or a comment does no harm, as the text never runs.
_GAP = r"(?:[ \t]|\\\n)"
_FUTURE_IMPORT = re.compile(
    rf"from{_GAP}+__future__{_GAP}+import{_GAP}*+(\((?:[\w,\s\\]|#.*)*+\)|(?:[\w,]|{_GAP})+)"
)


def selector_files(
    layout: Layout,
    project: str,
    builds: Sequence[Input],
    preloads: Mapping[Variant, Mapping[str, Preloads]],
    entry_points: EntryPoints,
    split: Split | None,
) -> dict[str, bytes]:
    """The selector's package. Registers its hooks for PyInstaller and pytest in `entry_points`."""
    selector = layout.selector
    has_tests = any(map(_TEST_FILE.fullmatch, layout.tree.paths))
    tables = ""
    for build in builds:
        wheel = split and split.wheel_of(build.variant)
        facts = {
            "project": project,
            "major": build.variant.major,
            "toolkit": build.stamp and build.stamp.toolkit,
            "floor": build.floor,
            "requirements": _requirements(wheel or project, build, builds),
            **_torch_facts(build),
            "wheel": wheel,
            "fingerprint": split and split.fingerprint,
            "has_tests": has_tests,
            "add_on_folders": build.add_on_folders,
        }
        tables += _as_source(facts | _tables(layout, build.variant, preloads[build.variant]))
    on_demand = list(_ON_DEMAND)
    if any(build.variant.torch or build.torch_floor for build in builds):
        on_demand.append("_torch")
    if split:
        on_demand.append("_split")
    files = {f"{name}.py": runtime_source(f"selector/{name}.py") for name in on_demand}
    files["__init__.py"] = f"{_joined_parts()}\n\nselector = Selector(\n{tables})\n"
    if layout.whole:
        files["_unchosen.py"] = runtime_source("selector/_unchosen.py").replace(
            "set[str] = set()", f"set[str] = set({_needing_a_choice(layout)!r})", 1
        )
    files |= _for_pyinstaller(selector, split.common if split else project, entry_points)
    if has_tests or _has_doctests(layout.tree):
        files |= _for_pytest(layout, entry_points)
    files = {f"{selector}/{name}": text for name, text in files.items()}
    if split:
        files |= {marker_path(layout, build.variant): split.fingerprint for build in builds}
    return {path: text.encode() for path, text in files.items()}


@cache
def runtime_source(name: str) -> str:
    return (Path(__file__).parents[1] / "_runtime" / name).read_text(encoding="utf-8")


@cache
def _joined_parts() -> str:
    *parts, last = (_IMPORT_OF_A_PART.sub("", runtime_source(f"selector/{n}")) for n in _PARTS)
    docstring, quotes, code = last.partition('"""\n')
    return "\n\n".join([docstring + quotes, *parts, code])


def _for_pyinstaller(selector: str, project: str, entry_points: EntryPoints) -> dict[str, str]:
    group = entry_points.setdefault("pyinstaller40", {})
    own = group.get("hook-dirs", "")
    group["hook-dirs"] = f"{selector}._pyinstaller:hook_dirs"
    call = f"datas, hiddenimports = collect({project!r}, {selector!r}, {MANIFEST_FILE!r})"
    return {
        "_pyinstaller.py": runtime_source("selector/_pyinstaller.py").replace(
            'OWN_ENTRY_POINT = ""', f"OWN_ENTRY_POINT = {own!r}"
        ),
        f"hook-{selector}.py": f"{runtime_source('pyinstaller_hook.py')}\n\n{call}\n",
    }


def _for_pytest(layout: Layout, entry_points: EntryPoints) -> dict[str, str]:
    group = entry_points.setdefault("pytest11", {})
    tops = {stem.partition("/")[0] for stem in layout.tree.modules}
    not_plugins = [] if group else sorted(tops)
    group[layout.selector] = f"{layout.selector}._pytest"
    source = runtime_source("selector/_pytest.py")
    return {"_pytest.py": source.replace("list[str] = []", f"list[str] = {not_plugins!r}", 1)}


def _has_doctests(tree: Tree) -> bool:
    sources = (tree.newest(path) for path in tree.paths if path.endswith(".py"))
    return any(b">>> " in chunk for source in sources for chunk in source.chunks())


def _torch_facts(build: Input) -> dict[str, object]:
    facts = {"links_torch": build.torch.is_used, "torch_floor": build.torch_floor}
    if not build.variant.torch:
        return facts
    is_final = build.torch_abi == build.variant.torch_release
    return facts | {
        "label": build.variant.label,
        "links_torch": True,
        "links_torch_cuda": build.torch.needs_cuda_build,
        "torch": build.torch_abi,
        "torch_is_on_pypi": is_final and is_on_pypi(build.variant),
    }


def _needing_a_choice(layout: Layout) -> list[str]:
    """The newest build's files that the others lack or have otherwise, and what links to those."""
    tree = layout.tree
    newest = tree.variants[-1]
    # With one build there is nothing to compare, and any binary may be of its major alone.
    own = {
        path
        for path, member in tree.files[newest].items()
        if not tree.is_common(path) or (member.binary and len(tree.variants) == 1)
    }
    found = filter(layout.in_whole, tree.with_linkers(newest, own))
    return sorted(layout.place(newest, path) for path in found)


def _requirements(project: str, build: Input, builds: Sequence[Input]) -> list[str]:
    """What makes the selector pick `build`, with all that only this major needs."""
    label = build.variant.of_major.label
    shared = set.intersection(*({need.meaning for need in other.needs} for other in builds))
    needs_more = build.toolkit_libraries or any(
        label in need.extras or not (need.extras or need.meaning in shared)
        for need in build.needs
        if need.project not in (BINDINGS, TORCH if build.variant.torch else None)
    )
    wanted = [f"{BINDINGS}>={build.floor},<{build.variant.major + 1}"] if build.floor else []
    if needs_more or not wanted:
        wanted.append(f"{project}[{label}]")
    return wanted


def _tables(
    layout: Layout, variant: Variant, preloads: Mapping[str, Preloads]
) -> dict[str, object]:
    """Where one major's modules are. `CudaBuild` says what each table means."""
    tree = layout.tree
    modules: dict[str, str | None] = {}
    watched: set[str] = set()

    # In a whole copy the usual finder sees just the right files, so it needs no entries. What
    # other distributions add is in the old folder, among the stubs of what this major lacks.
    absent = []
    if layout.whole:
        for folder in set[str]().union(*tree.folders.values()):
            if layout.in_whole(f"{folder}/"):
                watched.add(folder)
                if folder not in tree.folders[variant]:
                    absent.append(folder)
        lacked = (stem for stem in layout.stubbed if variant not in tree.variants_with(stem))
        absent += (stem.removesuffix("/__init__") for stem in lacked if layout.in_whole(stem))
    in_place = (stem for stem in layout.stubbed if not layout.in_whole(stem))
    relabelled = (stem for root in layout.whole for stem in layout.relabelled(variant, root))
    for stem in {*in_place, *relabelled, *preloads}:
        own = [path for path in tree.modules[stem] if path in tree.files[variant]]
        watched.add(parent(stem.removesuffix("/__init__")))
        if own:
            modules[stem] = layout.place(variant, own[0]).removesuffix(split_suffix(own[0])[1])
            continue
        modules[stem] = None
        for folder in ancestors(stem):
            if folder not in tree.folders[variant] and tree.root_of(folder):
                modules[folder] = None
                watched.add(parent(folder))

    folders = {
        parent(layout.place(variant, f"{folder}/")): folder
        for folder in watched & tree.folders[variant]
        if tree.root_of(f"{folder}/")
    }
    return {
        "whole": sorted(layout.whole),
        "shared_copies": sorted(r for r in layout.whole if layout.copy_of(variant, r) != variant),
        "absent": sorted(set(absent)),
        "modules": modules,
        "folders": folders,
        "libraries": {stem: p.own for stem, p in preloads.items() if p.own},
        "foreign_libraries": {stem: p.foreign for stem, p in preloads.items() if p.foreign},
        "toolkit_libraries": {stem: p.toolkit for stem, p in preloads.items() if p.toolkit},
    }


def _as_source(fields: Mapping[str, object]) -> str:
    lines = ["CudaBuild("]
    for name, value in fields.items():
        if value and isinstance(value, dict):
            rows = [f"        {key!r}: {value[key]!r}," for key in sorted(value)]
            lines += [f"    {name}={{", *rows, "    },"]
        elif value:
            lines.append(f"    {name}={value!r},")
    return "".join(f"    {line}\n" for line in (*lines, "),"))


class Stub(NamedTuple):
    """What stands in a module's place, and loads the chosen major's."""

    layout: Layout
    stem: str

    @property
    def executable(self) -> bool:
        return any(
            file.executable for file in self.layout.tree.files_at(f"{self.stem}.py").values()
        )

    def parts(self) -> list[bytes]:
        return [_stub_source(self.layout, self.stem)]


def _stub_source(layout: Layout, stem: str) -> bytes:
    tree, path = layout.tree, f"{stem}.py"
    members = tree.files_at(path)
    source = _decode(tree.newest(path).read()) if members else None
    comment, call, for_tools = _template()
    call = call.replace("_wheelweld_project", layout.selector)
    call = call.replace('"path/of/the/stub.py"', repr(layout.stub_path(stem)))
    future = ""
    if tree.files_at(f"{stem}.pyi"):
        for_tools = ""
    elif source is not None and not (tree.differs(path) and _only_newest_is_broken(members)):
        source = source.replace("\f", "")
        if any("annotations" in match[1] for match in _FUTURE_IMPORT.finditer(source)):
            future = "from __future__ import annotations  # pragma: no cover\n"
        origin = ascii(layout.place(max(members), path))
        lines = [
            f"pass  # The rest never runs. It shows type checkers the source of {origin}.",
            *_FUTURE_IMPORT.sub("pass", source).split("\n"),
        ]
        for_tools = _OTHERWISE + "\n".join(f"    {line}" if line else "" for line in lines)
    shebang = source.partition("\n")[0] + "\n" if source and source.startswith("#!") else ""
    return (shebang + comment + future + call + for_tools).encode()


@cache
def _template() -> tuple[str, str, str]:
    """Its opening comment, the part that runs, and the part that only type checkers see."""
    comment, _, code = runtime_source("stub.py").partition("\n")
    call, _, for_tools = code.partition(_OTHERWISE)
    return f"{comment}\n", call, _OTHERWISE + for_tools


def _decode(source: bytes) -> str | None:
    from tokenize import detect_encoding

    try:
        encoding, _ = detect_encoding(io.BytesIO(source).readline)
        return io.TextIOWrapper(io.BytesIO(source), encoding).read() or "\n"
    except (SyntaxError, UnicodeError, LookupError):
        return None


def _only_newest_is_broken(members: Mapping[Variant, Member]) -> bool:
    """Then a stub that showed its source would break the other majors too."""
    *older, newest = members.values()
    return not _compiles(newest.read()) and any(_compiles(member.read()) for member in older)


def _compiles(source: bytes) -> bool:
    with warnings.catch_warnings(action="ignore"):
        try:
            compile(source, "stub", "exec", dont_inherit=True)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return False
    return True
