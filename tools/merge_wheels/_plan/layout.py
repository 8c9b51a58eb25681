"""Deciding where each major's files go. Nothing moves to another depth, so `$ORIGIN` holds.

Each major gets a whole copy of a package that differs. Outside any package, a module that differs
gets a label in place, behind a stub. The compact layout does that inside a package too, and copies
only a package in which something else differs. It also stores once what some of the builds share.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import filterfalse

from merge_wheels._errors import Faults
from merge_wheels._formats.variant import Variant
from merge_wheels._plan.site_tree import Tree, ancestors, file_name
from merge_wheels._read.modules import labelled, split_suffix

SHARED = "shared"  # the label of a module that is the same everywhere and only made way for a stub
CYTHON_SUFFIXES = (".pxd", ".pxi")
HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inl", ".inc")
_COMPILED = (".so", ".pyd")


@dataclass
class Layout:
    tree: Tree
    selector: str  # the top-level package that the merger adds
    compact: bool
    split: bool  # whether each major's files go into a wheel of their own
    whole: dict[str, str] = field(default_factory=dict)  # root package -> the file that forced it
    stubbed: set[str] = field(default_factory=set)  # stems of modules
    libraries: set[str] = field(default_factory=set)  # labelled in place, outside any package
    typing_files: set[str] = field(default_factory=set)  # differing; the newest stays
    cython_files: set[str] = field(default_factory=set)  # differing; none stays
    # A root package and a major whose builds share one copy -> the modules that differ in it
    shared_copies: dict[tuple[str, int], set[str]] = field(default_factory=dict)
    is_renamed: bool = False  # whether its users may still have the project under an older name

    def place(self, variant: Variant, path: str) -> str:
        """Where `variant`'s file at `path` is installed."""
        tree = self.tree
        if self.whole and (root := tree.root_of(path)) in self.whole:
            stem = split_suffix(path)[0] if self.shared_copies else ""
            if stem in self.relabelled(variant, root) and path in tree.modules[stem]:
                path = labelled(path, self._newest_alike(variant, tree.modules[stem]).label)
            return f"{root}.{self.copy_of(variant, root)}{path.removeprefix(root)}"
        stem = split_suffix(path)[0]
        if stem in self.stubbed and path in tree.modules[stem]:
            owner = self._newest_alike(variant, tree.modules[stem], of_any_major=not self.split)
            return labelled(path, SHARED if self.is_shared(stem) else owner.label)
        if path in self.libraries:
            # Other wheels look for it under their own label, or their major's.
            alike = tree.variants_alike(variant, [path])
            is_the_majors = self.compact and {*tree.variants_of_major(variant)} <= {*alike}
            return labelled(path, (variant.of_major if is_the_majors else variant).label)
        if path in self.typing_files:
            owner = self._newest_alike(variant, [path], of_any_major=not self.split)
            return path if owner == max(tree.files_at(path)) else labelled(path, owner.label)
        if path in self.cython_files:
            return f"{self.include_folder(variant)}/{path}"
        return path

    def copy_of(self, variant: Variant, root: str) -> Variant:
        """The one whose label is on `variant`'s copy of a doubled package."""
        return variant.of_major if (root, variant.major) in self.shared_copies else variant

    def relabelled(self, variant: Variant, root: str) -> Collection[str]:
        """The modules that have a label of their own in that copy."""
        return self.shared_copies.get((root, variant.major), ())

    def _newest_alike(
        self, variant: Variant, paths: list[str], *, of_any_major: bool = False
    ) -> Variant:
        """The compact layout stores equal files once, under this one's label."""
        alike = self.tree.variants_alike(variant, paths) if self.compact else [variant]
        return max(other for other in alike if of_any_major or other.major == variant.major)

    def stub_path(self, stem: str) -> str:
        """An extension that an older distribution has left would outrank `name.py`, and does not
        outrank `name/__init__.py`."""
        tree = self.tree
        is_exposed = self.is_renamed if tree.root_of(stem) else True
        is_extension = any(path.endswith(_COMPILED) for path in tree.modules[stem])
        is_taken = stem.endswith("/__init__") or any(stem in own for own in tree.folders.values())
        if is_exposed and is_extension and not (is_taken or self.in_whole(stem)):
            return f"{stem}/__init__.py"
        return f"{stem}.py"

    def include_folder(self, variant: Variant) -> str:
        return f"{self.selector}/include/{variant}"

    def is_shared(self, stem: str) -> bool:
        tree = self.tree
        return len(tree.variants) > 1 and all(map(tree.is_common, tree.modules[stem]))

    def in_whole(self, path: str) -> bool:
        return self.tree.root_of(path) in self.whole


def lay_out(
    tree: Tree,
    selector: str,
    faults: Faults,
    *,
    ignore_case: bool,
    compact: bool,
    split: bool,
    also_whole: Iterable[str] = (),
) -> Layout:
    """The packages around the paths in `also_whole` get a copy for each major in any case."""
    layout = Layout(tree, selector, compact, split)
    changed = _changed_modules(tree)
    if not compact:
        modules = (tree.modules[stem][0] for stem in changed)
        for path in (*modules, *filterfalse(tree.is_common, tree.paths), *also_whole):
            _version_whole(layout, path)
    for path, reason in _collisions(layout, changed, ignore_case):
        if not _version_whole(layout, path):
            faults.append(reason)
    if compact and split:  # where a file that only some builds have needs a label too
        for path in sorted(set(tree.paths).difference(*tree.modules.values())):
            if len(tree.files_at(path)) < len(tree.variants):
                _version_whole(layout, path)
    if compact:
        _share_copies(layout)
    for stem in changed:
        layout.stubbed.add(stem)
        if tree.variants_with(stem) != tree.variants:
            layout.stubbed.update(_hiding_package(tree, stem))
    # Python lets one thread import a submodule while another still runs the package's stub.
    # It then looks in the old folder, so each module there has to lead to the right copy.
    if layout.whole:
        layout.stubbed.update(filter(layout.in_whole, tree.modules))
    return layout


def is_typing_file(path: str) -> bool:
    return path.endswith((".pyi", "/py.typed"))


def _changed_modules(tree: Tree) -> list[str]:
    # With nothing to compare, no extension may be loaded under another major.
    always = _COMPILED if len(tree.variants) == 1 else ()
    return [
        stem
        for stem, paths in tree.modules.items()
        if any(path.endswith(always) or not tree.is_common(path) for path in paths)
    ]


def _share_copies(layout: Layout) -> None:
    """A major's builds share one copy of a package if they differ only in modules of it."""
    tree, linked = layout.tree, linked_names(layout.tree)
    stems = {path: stem for stem, paths in tree.modules.items() for path in paths}
    for newest in {variant.major: variant for variant in tree.variants}.values():
        variants = tree.variants_of_major(newest)
        for root in layout.whole if len(variants) > 1 else ():
            own = (path for path in tree.paths if tree.root_of(path) == root)
            differing = [p for p in own if not {*variants} <= {*tree.variants_alike(newest, [p])}]
            if all(
                path in stems
                and file_name(path) not in linked
                and all(path in tree.files[variant] for variant in variants)
                for path in differing
            ):
                layout.shared_copies[root, newest.major] = {stems[path] for path in differing}


def _hiding_package(tree: Tree, stem: str) -> list[str]:
    """The `__init__` that must run the selector for `find_spec` to miss a module."""
    inits = (f"{folder}/__init__" for folder in ancestors(stem))
    common = [init for init in inits if tree.variants_with(init) == tree.variants]
    return list(filter(tree.root_of, common))[:1]


def _version_whole(layout: Layout, path: str) -> bool:
    tree = layout.tree
    root = tree.root_of(path)
    if root is None or root in layout.whole:
        return root is not None
    if tree.variants_with(f"{root}/__init__") != [
        v for v in tree.variants if root in tree.folders[v]
    ]:
        return False
    layout.whole[root] = path
    return True


def _collisions(layout: Layout, changed: list[str], ignore_case: bool) -> Iterator[tuple[str, str]]:
    """Each path that a label in place cannot settle, and the fault if nothing else can."""
    tree = layout.tree
    module_files = {path for paths in tree.modules.values() for path in paths}
    for path in tree.paths:
        if path in module_files or not tree.differs(path):
            continue
        if is_typing_file(path):
            layout.typing_files.add(path)
        elif path.endswith(CYTHON_SUFFIXES):
            layout.cython_files.add(path)
        elif tree.root_of(path) is None and _is_elf_library(tree, path):
            layout.libraries.add(path)
        else:
            yield path, collision(tree, path, "differ, and are in no package that could be doubled")

    linked = linked_names(tree)
    for stem in changed:
        for path in tree.modules[stem]:
            if path.rpartition("/")[2].lower() in linked:
                yield path, collision(tree, path, "cannot be renamed: another binary links to it")
    yield from _differing_shapes(tree, changed)
    if ignore_case:
        yield from _differing_case(tree)


def _differing_shapes(tree: Tree, changed: list[str]) -> Iterator[tuple[str, str]]:
    folders = set[str]().union(*tree.folders.values())
    for path in folders.intersection(tree.paths):
        yield path, collision(tree, path, "is a file, and another input has a folder there")
    for stem in changed:
        path = tree.modules[stem][0]
        folder = stem.removesuffix("/__init__")
        with_folder = [variant for variant in tree.variants if folder in tree.folders[variant]]
        if folder != stem and with_folder != tree.variants_with(stem):
            yield path, collision(tree, path, "makes a package of another input's plain folder")
        elif folder == stem and with_folder and with_folder != tree.variants_with(stem):
            yield path, collision(tree, path, "is a module, and another input has a folder there")
        elif folder in tree.modules and f"{folder}/__init__" in tree.modules:
            yield path, collision(tree, path, "has the name of both a module and a package")


def _differing_case(tree: Tree) -> Iterator[tuple[str, str]]:
    seen = {folder.lower(): folder for own in tree.folders.values() for folder in sorted(own)}
    for path in tree.paths:
        if (other := seen.setdefault(path.lower(), path)) != path:
            twin = tree.newest(other) if tree.files_at(other) else f"the folder {other}"
            yield path, f"{twin} and {tree.newest(path)} differ only in case, which this OS ignores"


def _is_elf_library(tree: Tree, path: str) -> bool:
    binaries = [member.binary for member in tree.files_at(path).values()]
    in_site = not path.startswith(f"{tree.data_folder}/")
    return in_site and all(b and b.format == "ELF" and not b.is_program for b in binaries)


def linked_names(tree: Tree) -> set[str]:
    """The file names that some binary links to, in lower case."""
    needed = {
        member.binary.needed
        for files in tree.files.values()
        for member in files.values()
        if member.binary
    }
    return {name.rpartition("/")[2].lower() for names in needed for name in names}


def collision(tree: Tree, path: str, cause: str) -> str:
    return f"{' and '.join(map(str, tree.files_at(path).values()))} {cause}"
