"""The package that the merger adds: the selector, its tables, and what other tools need."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from merge_wheels._formats.documents import MANIFEST_FILE
from merge_wheels._plan.layout import Layout
from merge_wheels._plan.metadata import EntryPoints
from merge_wheels._plan.preloads import Preloads
from merge_wheels._plan.site_tree import Tree, ancestors, parent
from merge_wheels._read.inputs import Input
from merge_wheels._read.modules import split_suffix
from merge_wheels._read.requires_dist import BINDINGS

# These are joined into `__init__.py`: every import pays for them, and most of all for each file.
_PARTS = ("builds.py", "finders.py", "machine.py", "choice.py", "__init__.py")
_IMPORT_OF_A_PART = re.compile(r"^from \.[a-z]+ import (\([^)]*\)|.*)\n", re.MULTILINE)
_ON_DEMAND = ("__main__", "_advice", "_coverage", "_libraries", "_unittest", "_unmerged")
_TEST_FILE = re.compile(r"(.*/)?(test[^/]*|[^/]*_test|conftest)\.py")


def selector_files(
    layout: Layout,
    project: str,
    builds: Sequence[Input],
    preloads: Mapping[int, Mapping[str, Preloads]],
    entry_points: EntryPoints,
) -> dict[str, bytes]:
    """The selector's package. Registers its hooks for PyInstaller and pytest in `entry_points`."""
    selector = layout.selector
    has_tests = any(map(_TEST_FILE.fullmatch, layout.tree.paths))
    tables = ""
    for build in builds:
        facts = {
            "project": project,
            "major": build.major,
            "toolkit": build.stamp and build.stamp.toolkit,
            "floor": build.floor,
            "install": _install_command(project, build, builds),
            "has_tests": has_tests,
        }
        tables += _as_source(facts | _tables(layout, build.major, preloads[build.major]))
    files = {f"{name}.py": runtime_source(f"selector/{name}.py") for name in _ON_DEMAND}
    files["__init__.py"] = f"{_joined_parts()}\n\nselector = Selector(\n{tables})\n"
    files |= _for_pyinstaller(selector, project, entry_points)
    if has_tests or _has_doctests(layout.tree):
        files |= _for_pytest(layout, entry_points)
    return {f"{selector}/{name}": text.encode() for name, text in files.items()}


def runtime_source(name: str) -> str:
    return (Path(__file__).parents[1] / "_runtime" / name).read_text(encoding="utf-8")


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


def _install_command(project: str, build: Input, builds: Sequence[Input]) -> str:
    """What makes the selector pick `build`, with all that only this major needs."""
    label = f"cu{build.major}"
    shared = set.intersection(*({need.meaning for need in other.needs} for other in builds))
    needs_more = build.toolkit_libraries or any(
        label in need.extras or not (need.extras or need.meaning in shared)
        for need in build.needs
        if need.project != BINDINGS
    )
    wanted = [f"{BINDINGS}>={build.floor},<{build.major + 1}"] if build.floor else []
    wanted += [f"{project}[{label}]"] if needs_more or not wanted else []
    return "pip install " + " ".join(f'"{requirement}"' for requirement in wanted)


def _tables(layout: Layout, major: int, preloads: Mapping[str, Preloads]) -> dict[str, object]:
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
                absent += [] if folder in tree.folders[major] else [folder]
        lacked = (stem for stem in layout.stubbed if major not in tree.majors_with(stem))
        absent += (stem.removesuffix("/__init__") for stem in lacked if layout.in_whole(stem))
    for stem in {*(stem for stem in layout.stubbed if not layout.in_whole(stem)), *preloads}:
        own = [path for path in tree.modules[stem] if path in tree.files[major]]
        watched.add(parent(stem.removesuffix("/__init__")))
        if own:
            modules[stem] = layout.place(major, own[0]).removesuffix(split_suffix(own[0])[1])
            continue
        modules[stem] = None
        for folder in ancestors(stem):
            if folder not in tree.folders[major] and tree.root_of(folder):
                modules[folder] = None
                watched.add(parent(folder))

    folders = {
        parent(layout.place(major, f"{folder}/")): folder
        for folder in watched & tree.folders[major]
        if tree.root_of(f"{folder}/")
    }
    return {
        "whole": sorted(layout.whole),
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
