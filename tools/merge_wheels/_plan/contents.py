"""Gathering the members of the merged wheel, and the record of where each major's files went."""

from collections.abc import Collection, Sequence
from copy import copy

from merge_wheels._errors import Faults
from merge_wheels._formats.documents import STAMP_FILE
from merge_wheels._formats.variant import Variant
from merge_wheels._plan.layout import CYTHON_SUFFIXES, HEADER_SUFFIXES, Layout, is_typing_file
from merge_wheels._plan.selector_package import Stub
from merge_wheels._plan.site_tree import Tree, folders_of
from merge_wheels._read.archive import Member
from merge_wheels._read.inputs import Input
from merge_wheels._read.modules import labelled
from merge_wheels._write.wheel import Content

_REWRITTEN = ("METADATA", "WHEEL", "entry_points.txt", STAMP_FILE)


class Contents:
    def __init__(self, variants: Sequence[Variant], faults: Faults) -> None:
        self.members: dict[str, Content] = {}
        self.files: dict[Variant, dict[str, str]] = {variant: {} for variant in variants}
        self.added: list[str] = []
        self.made_executable: list[str] = []
        self._faults = faults

    def add(self, name: str, content: Content) -> None:
        """Add a member that no input had under this name."""
        self.added.append(name)
        self._put(name, content)

    def add_installed_files(self, layout: Layout) -> None:
        tree = layout.tree
        cimportable = {tree.root_of(path) for path in tree.paths if path.endswith(CYTHON_SUFFIXES)}
        for path in tree.paths:
            members = tree.files_at(path)
            *_, newest = members.values()
            prefix = tree.member_name("", newest)
            places = {variant: prefix + layout.place(variant, path) for variant in members}
            self._add_original(prefix + path, members, places)
            if layout.whole and layout.in_whole(path) and _tools_look_for(tree, path, cimportable):
                self.add(prefix + path, newest)
        for stem in layout.stubbed:
            origin = tree.newest(tree.modules[stem][0])
            stub = layout.stub_path(stem)
            self.add(tree.member_name(stub, origin), Stub(layout, stem))
            if stub != f"{stem}.py" and tree.files_at(f"{stem}.pyi"):
                self.add(tree.member_name(f"{stub}i", origin), tree.newest(f"{stem}.pyi"))
        if needs_include_folders(layout):
            self._add_include_folders(layout)

    def add_dist_info_files(self, builds: Sequence[Input], dist_info: str) -> list[str]:
        """Returns the files that differ. The newest keeps its name, the others get a label."""
        differing = []
        for path in sorted({path for build in builds for path in build.wheel.info}):
            if path in _REWRITTEN:
                continue
            name = f"{dist_info}/{path}"
            members = {b.variant: b.wheel.info[path] for b in builds if path in b.wheel.info}
            places = dict.fromkeys(members, name)
            if len({member.digest for member in members.values()}) > 1:
                differing.append(path)
                places.update(
                    {variant: labelled(name, variant.label) for variant in [*members][:-1]}
                )
            self._add_original(name, members, places)
        return differing

    def check_names(self) -> None:
        for name in sorted(folders_of(self.members).intersection(self.members)):
            self._faults.append(f"{name} would be both a file and a folder in the merged wheel")

    def _add_original(
        self, original: str, members: dict[Variant, Member], places: dict[Variant, str]
    ) -> None:
        placed = [(places[variant], member) for variant, member in members.items()]
        chosen = dict(placed)
        for name, member in placed:
            if member.executable != chosen[name].executable:
                chosen[name] = copy(chosen[name])
                chosen[name].executable = True
                self.made_executable.append(name)
        for name, member in chosen.items():
            self._put(name, member)
        if len(members) < len(self.files) or chosen.keys() != {original}:
            for variant, name in places.items():
                self.files[variant][original] = name

    def _add_include_folders(self, layout: Layout) -> None:
        # A .pxd names headers and includes relative to itself, so those come along.
        for variant, files in layout.tree.files.items():
            for path, member in files.items():
                name = f"{layout.include_folder(variant)}/{path}"
                if path.endswith(CYTHON_SUFFIXES + HEADER_SUFFIXES) and name not in self.members:
                    self.add(name, member)

    def _put(self, name: str, content: Content) -> None:
        if name in self.members:
            owner = next((c for c in (self.members[name], content) if isinstance(c, Member)), name)
            self._faults.append(f"{owner} is in the way: the merged wheel needs the name {name}")
        self.members[name] = content


def needs_include_folders(layout: Layout) -> bool:
    tree = layout.tree
    if layout.cython_files or not layout.whole:
        return bool(layout.cython_files)
    return any(path.endswith(CYTHON_SUFFIXES) for path in tree.paths) and any(
        path.endswith(HEADER_SUFFIXES) and tree.differs(path) for path in tree.paths
    )


def _tools_look_for(tree: Tree, path: str, cimportable: Collection[str | None]) -> bool:
    """Whether a file of a doubled package also stays, for type checkers and Cython."""
    if path.endswith(CYTHON_SUFFIXES + HEADER_SUFFIXES):
        return tree.root_of(path) in cimportable and not tree.differs(path)
    return is_typing_file(path)
