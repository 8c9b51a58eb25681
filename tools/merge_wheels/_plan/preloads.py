"""The libraries that the selector loads first: the toolkit's, and those that an RPATH now misses.

glibc satisfies a dependency with any loaded library of that SONAME before it searches a path.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from merge_wheels._errors import Faults
from merge_wheels._formats.variant import Variant
from merge_wheels._plan.layout import Layout, collision, linked_names
from merge_wheels._plan.site_tree import Tree, file_name, parent
from merge_wheels._read.archive import Member
from merge_wheels._read.inputs import Input

_ORIGIN = re.compile(r"\$(ORIGIN\b|\{ORIGIN\})")
_SYSTEM_LIBRARY = re.compile(
    r"(lib(c|m|dl|rt|pthread|util|gcc_s|stdc\+\+|cuda)\.so|ld-linux|ld64\.|libc\.musl)"
)
_NEVER_MERGED = ("nvidia", "torch")


@dataclass
class Preloads:
    """What to load before one module."""

    own: list[str] = field(default_factory=list)  # as installed, dependencies first
    foreign: list[str] = field(default_factory=list)  # in other wheels, which may be merged too
    toolkit: list[str] = field(default_factory=list)  # by file name, wherever they may be

    def __bool__(self) -> bool:
        return bool(self.own or self.foreign or self.toolkit)


def plan_preloads(
    layout: Layout, builds: Sequence[Input], faults: Faults
) -> dict[Variant, dict[str, Preloads]]:
    """For each major, the modules that need any. Gives those modules a stub in `layout`."""
    tree = layout.tree
    plans = {variant: _Linker(layout, variant, faults).plan() for variant in tree.variants}
    for build in builds:
        for stem, names in toolkit_libraries_by_module(tree, build).items():
            plans[build.variant].setdefault(stem, Preloads()).toolkit = names
    stems = {stem for plan in plans.values() for stem in plan}
    linked = linked_names(tree) if stems else set()
    for stem in sorted(stems - layout.stubbed):
        if all(path.rpartition("/")[2].lower() not in linked for path in tree.modules[stem]):
            layout.stubbed.add(stem)
            continue
        for plan in plans.values():
            if plan.pop(stem, Preloads()).own:
                cause = "needs a library loaded first, and another binary links to it"
                faults.append(collision(tree, tree.modules[stem][0], cause))
    return plans


def own_libraries(plan: Mapping[str, Preloads]) -> tuple[str, ...]:
    return tuple(sorted({path for preloads in plan.values() for path in preloads.own}))


class _Linker:
    """Follows one major's dependencies as they were, and as they are in the merged wheel."""

    def __init__(self, layout: Layout, variant: Variant, faults: Faults) -> None:
        self._layout = layout
        self._tree = layout.tree
        self._variant = variant
        self._files = layout.tree.files[variant]
        self._faults = faults
        self._reached: set[str] = set()

    def plan(self) -> dict[str, Preloads]:
        plan: dict[str, Preloads] = {}
        stems = {path: stem for stem, paths in self._tree.modules.items() for path in paths}
        linking = [path for path in sorted(self._files) if _links(self._files[path])]
        for path in sorted(linking, key=lambda path: path not in stems):
            if path not in stems and path in self._reached and not self._is_program(path):
                continue
            found = Preloads()
            self._follow(path, [], [], found, {path})
            if found and (stem := stems.get(path) or self._package_to_load(path, found)):
                known = plan.setdefault(stem, Preloads())
                known.own = list(dict.fromkeys(known.own + found.own))
                known.foreign = list(dict.fromkeys(known.foreign + found.foreign))
        self._check_dlls()
        for path in sorted(self._layout.libraries.intersection(self._files) - self._reached):
            cause = "differ, and are in no package and linked to by nothing in the wheel"
            self._faults.append(collision(self._tree, path, cause))
        return plan

    def _package_to_load(self, path: str, found: Preloads) -> str | None:
        """A library that is opened by its path has to be ready once its package is imported."""
        if not found.own:
            return None
        root = self._tree.root_of(path)
        if root is None or self._is_program(path):
            self._faults.append(
                f"{self._files[path]} would not find {found.own[-1]}, which differs between the "
                "majors or lies in a package that does; use an RPATH that stays inside the package"
            )
            return None
        return f"{root}/__init__"

    def _follow(
        self, path: str, was: list[str], now: list[str], found: Preloads, seen: set[str]
    ) -> None:
        """`was` and `now` are the folders that `path` inherits, before and after the merge."""
        binary = self._files[path].binary
        if binary is None:
            return
        own_was = _folders(binary.search_path, path)
        own_now = _folders(binary.search_path, self._place(path))
        lost: list[str] = []
        if binary.search_is_inherited:
            lost = [f for f in was if f not in own_now + now and self._is_outside(f)]
            own_was, own_now = was, now = own_was + was, own_now + now
        for name in binary.needed:
            candidates = _candidates(name, own_was, path)
            target = next((c for c in candidates if c in self._files), None)
            searched = _candidates(name, own_now, self._place(path))
            place = self._place(target) if target else None
            first = next((c for c in searched if c == place or self._is_stranger(c)), place)
            if first and first != place:
                self._refuse_stranger(path, first)
            elif target is None:
                found.foreign += filter(self._may_be_merged, candidates)
                if lost and "/" not in name and not _SYSTEM_LIBRARY.match(name):
                    self._faults.append(
                        f"{self._files[path]} has to be loaded ahead of its users, and would no "
                        f"longer look for {name} in {lost[0] or '.'}/, which only their RPATH "
                        "names; add that folder to its own RPATH"
                    )
            elif target not in seen:
                seen.add(target)
                self._reached.add(target)
                if place in searched:
                    self._follow(target, was, now, found, seen)
                else:
                    self._follow(target, was, [], found, seen)
                    self._load_first(target, name, path, found)

    def _load_first(self, library: str, name: str, user: str, found: Preloads) -> None:
        binary = self._files[library].binary
        if binary and binary.soname == name and "/" not in name:
            found.own.append(self._place(library))
        else:
            soname = posixpath.basename(name)
            cause = f"must be loaded ahead of {user}; link the library with -Wl,-soname,{soname}"
            self._faults.append(collision(self._tree, library, cause))

    def _check_dlls(self) -> None:
        """Windows looks beside the file, and in the folder that delvewheel's patch adds."""
        tree = self._tree
        dlls = (path for path in tree.paths if path[-4:].lower() == ".dll")
        for dll in filter(self._is_stranger, dlls):
            folder, _, name = dll.lower().rpartition("/")
            for path, member in self._files.items():
                searches = folder.endswith(".libs") or parent(path).lower() == folder
                if searches and member.binary and name in map(str.lower, member.binary.needed):
                    self._refuse_stranger(path, dll)

    def _is_stranger(self, path: str) -> bool:
        """Whether the merged wheel has a file at `path` that only other majors had."""
        return path not in self._files and any(
            self._layout.place(variant, path) == path for variant in self._tree.files_at(path)
        )

    def _refuse_stranger(self, user: str, library: str) -> None:
        self._faults.append(
            f"{self._files[user]} would load another major's library, "
            f"{self._tree.newest(library)}; bundle it there for every major or for none, "
            "or give it a name of its own"
        )

    def _is_outside(self, folder: str) -> bool:
        """Whether the system or another wheel may put libraries in `folder`."""
        if self._layout.in_whole(f"{folder}/"):
            return False
        is_private = ".libs" in folder or self._tree.root_of(f"{folder}/")
        return not (is_private and folder in self._tree.folders[self._variant])

    def _may_be_merged(self, path: str) -> bool:
        folder, _, name = path.rpartition("/")
        return not (
            folder in self._tree.folders[self._variant]
            or path.partition("/")[0] in ("", "..", name, self._tree.data_folder, *_NEVER_MERGED)
            or _SYSTEM_LIBRARY.match(name)
        )

    def _is_program(self, path: str) -> bool:
        binary = self._files[path].binary
        return bool(binary and binary.is_program and not binary.soname)

    def _place(self, path: str) -> str:
        return self._layout.place(self._variant, path)


def _links(member: Member) -> bool:
    binary = member.binary
    return bool(binary and (binary.search_path or any(map(_ORIGIN.match, binary.needed))))


def _candidates(name: str, folders: list[str], user: str) -> list[str]:
    """Where the dynamic linker looks for the dependency `name` of the file at `user`."""
    if "/" in name:
        return _folders((name,), user)
    return [posixpath.join(folder, name) for folder in folders]


def _folders(search_path: tuple[str, ...], path: str) -> list[str]:
    """The entries of the RPATH of the file at `path`: absolute, or from site-packages."""
    folders = (
        posixpath.normpath((parent(path) or ".") + entry[origin.end() :]) if origin else entry
        for entry in search_path
        if (origin := _ORIGIN.match(entry)) or entry.startswith("/")
    )
    return ["" if folder == "." else folder for folder in folders]


def toolkit_libraries_by_module(tree: Tree, build: Input) -> dict[str, list[str]]:
    """By stem. What a library needs that no module links is loaded with its package."""
    if not build.toolkit_libraries:
        return {}
    # By file name alone and in lower case, which serves for Windows too.
    toolkit = {name.lower(): name for name in build.toolkit_libraries}
    links = {
        path: {file_name(name) for name in member.binary.needed}
        for path, member in tree.files[build.variant].items()
        if member.binary
    }
    bundled: dict[str, set[str]] = defaultdict(set)
    for path, names in links.items():
        bundled[file_name(path)] |= names

    def reached_from(path: str) -> set[str]:
        reached, new = set[str](), links[path]
        while new:
            reached |= new
            new = set[str]().union(*(bundled.get(name, ()) for name in new)) - reached
        return reached

    stems = {path: stem for stem, paths in tree.modules.items() for path in paths}
    needs: dict[str, set[str]] = defaultdict(set)
    for path in links.keys() & stems:
        needs[stems[path]] |= reached_from(path)
    linked_by_modules = set[str]().union(*needs.values())
    for path in links.keys() - stems:
        if file_name(path) not in linked_by_modules and (root := tree.root_of(path)):
            needs[f"{root}/__init__"] |= reached_from(path)
    return {
        stem: sorted(toolkit[name] for name in wanted)
        for stem, names in needs.items()
        if (wanted := names.intersection(toolkit).difference(bundled))
    }
