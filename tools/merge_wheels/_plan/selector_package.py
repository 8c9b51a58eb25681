"""The package that the merger adds: the selector, its tables and its PyInstaller hook."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from merge_wheels._formats.documents import MANIFEST_FILE
from merge_wheels._plan.layout import Layout
from merge_wheels._plan.metadata import EntryPoints
from merge_wheels._plan.preloads import Preloads
from merge_wheels._plan.site_tree import ancestors, parent
from merge_wheels._read.inputs import Input
from merge_wheels._read.modules import split_suffix


def selector_files(
    layout: Layout,
    project: str,
    builds: Sequence[Input],
    preloads: Mapping[int, Mapping[str, Preloads]],
    entry_points: EntryPoints,
) -> dict[str, bytes]:
    """The selector's package. Registers its PyInstaller hook in `entry_points`."""
    selector = layout.selector
    tables = "".join(
        _build_table(layout, project, build, preloads[build.major]) for build in builds
    )
    group = entry_points.setdefault("pyinstaller40", {})
    own_hook_dirs = group.get("hook-dirs", "")
    group["hook-dirs"] = f"{selector}._pyinstaller:hook_dirs"
    files = {
        "__init__.py": _ending_in("selector.py", f"selector = Selector(\n{tables})"),
        "_pyinstaller.py": runtime_source("pyinstaller_entry_point.py").replace(
            'OWN_ENTRY_POINT = ""', f"OWN_ENTRY_POINT = {own_hook_dirs!r}"
        ),
        f"hook-{selector}.py": _ending_in(
            "pyinstaller_hook.py",
            f"datas, hiddenimports = collect({project!r}, {selector!r}, {MANIFEST_FILE!r})",
        ),
    }
    return {f"{selector}/{name}": text.encode() for name, text in files.items()}


def runtime_source(name: str) -> str:
    return (Path(__file__).parents[1] / "_runtime" / name).read_text(encoding="utf-8")


def _ending_in(name: str, last_statement: str) -> str:
    return f"{runtime_source(name)}\n\n{last_statement}\n"


def _build_table(
    layout: Layout, project: str, build: Input, preloads: Mapping[str, Preloads]
) -> str:
    tree, major = layout.tree, build.major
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
    tables: dict[str, Mapping[str, object]] = {
        "modules": modules,
        "folders": folders,
        "libraries": {stem: p.own for stem, p in preloads.items() if p.own},
        "foreign_libraries": {stem: p.foreign for stem, p in preloads.items() if p.foreign},
    }
    lines = [
        "CudaBuild(",
        f"    project={project!r},",
        f"    major={major},",
        f"    floor={build.floor!r},",
        f"    whole={sorted(layout.whole)!r},",
        f"    absent={sorted(set(absent))!r},",
    ]
    for name, table in tables.items():
        rows = [f"        {key!r}: {table[key]!r}," for key in sorted(table)]
        lines += [f"    {name}={{", *rows, "    },"] if rows else [f"    {name}={{}},"]
    return "".join(f"    {line}\n" for line in (*lines, "),"))
