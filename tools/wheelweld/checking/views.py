"""A wheel as each variant sees it, whether it is plain, merged, or merged by another tool."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from packaging.utils import canonicalize_name

import merge_wheels
from merge_wheels import Variant
from merge_wheels._editing import join_split_set
from merge_wheels._formats.documents import MANIFEST_FILE
from merge_wheels._read.split_set import wheels_of
from wheelweld.checking.archive import (
    Archive,
    ArchiveError,
    folders_of,
    installed_path,
    open_archive,
    parents_of,
)
from wheelweld.checking.binaries import Binary

_EXTENSION = re.compile(r"([\w/]+)(?:\.cpython-[\w-]+|\.abi3t?|\.cp\d+t?-\w+)?\.(?:so|pyd)")


@dataclass(frozen=True)
class View:
    """`files` maps each path that code under this variant uses to the member that answers.

    `selectors` run first, to choose the variant. `preloaded` are the libraries that they load, and
    `includes` are the .pxd files that the merger has put into this variant's include folder.
    """

    variant: Variant | None
    files: Mapping[str, str]
    selectors: frozenset[str] = frozenset()
    preloaded: frozenset[str] = frozenset()
    includes: frozenset[str] = frozenset()

    @cached_property
    def members(self) -> frozenset[str]:
        return frozenset(self.files.values())

    @cached_property
    def folders(self) -> frozenset[str]:
        return folders_of(self.files)

    def named(self, library: str) -> list[str]:
        """The members, in any folder, that go by the file name `library`."""
        return self._by_name.get(_folded(library), [])

    def has_code(self, archive: Archive, call: re.Pattern[str], mention: str) -> bool:
        """Whether one Python file holds both the `call` and the text `mention`."""
        if (call, mention) not in self._searches:
            sources = map(archive.text, self._python_files)
            found = any(mention in source and call.search(source) for source in sources)
            self._searches[call, mention] = found
        return self._searches[call, mention]

    def owns(self, module: str) -> bool:
        """Whether `pkg/module` is here, or would lie in a package that no other wheel shares."""
        inits = (f"{package}/__init__.py" for package in (*parents_of(module), module))
        return module in self.extension_modules or any(init in self.files for init in inits)

    def find_include(self, path: str, name: str) -> str | None:
        """The path of the file `name`, looked for beside the one at `path` and in folders above."""
        folders = (*reversed(parents_of(path)), ".")
        paths = (posixpath.normpath(f"{folder}/{name}") for folder in folders)
        return next((found for found in paths if found in self.files), None)

    @cached_property
    def extension_modules(self) -> dict[str, str]:
        """The members that are named as extension modules, by a path such as `pkg/module`."""
        names = ((_EXTENSION.fullmatch(path), member) for path, member in self.files.items())
        return {name[1].removesuffix("/__init__"): member for name, member in names if name}

    @cached_property
    def _python_files(self) -> list[str]:
        return [m for m in self.members | self.selectors if m.endswith((".py", ".pth"))]

    @cached_property
    def _searches(self) -> dict[tuple[re.Pattern[str], str], bool]:
        return {}

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        by_name = defaultdict(list)
        for path, member in self.files.items():
            by_name[_folded(posixpath.basename(path))].append(member)
        return by_name


@dataclass(frozen=True)
class Wheel:
    """`promised` are the variants that its metadata speaks of.

    `lost` are the members that its manifest lists for the variants it holds, and that it lacks.
    """

    archive: Archive
    views: tuple[View, ...]
    promised: tuple[Variant, ...] = ()
    lost: tuple[str, ...] = ()
    merged: bool = False
    dev: bool = False

    @property
    def variants(self) -> tuple[Variant, ...]:
        return tuple(view.variant for view in self.views if view.variant is not None)

    def view_for(self, variant: Variant | None) -> View:
        fitting = (v for v in self.views if variant and v.variant and variant.fits(v.variant))
        return next(fitting, self.views[-1])

    def makes(self, folder: str) -> bool:
        """Whether `folder` is in site-packages, or was before the merge."""
        return folder in self.archive.folders or any(folder in v.folders for v in self.views)

    def library(self, member: str) -> Binary | None:
        """A provider's library. One that is damaged must not pass for one with no exports."""
        binary = self.archive.binary(member)
        if why := self.archive.unreadable.get(member):
            raise ArchiveError(self.archive.path, f"{member} cannot be read: {why}")
        return binary


@contextmanager
def open_wheel(path: Path) -> Iterator[Wheel]:
    """Any wheel of a split set opens as the one wheel that holds what the whole set installs."""
    with ExitStack() as stack:
        archive = stack.enter_context(open_archive(path))
        if f"{archive.dist_info}/{MANIFEST_FILE}" in archive.members:
            try:
                if len(wheels_of(path)) > 1:
                    archive = stack.enter_context(
                        open_archive(join_split_set(path, archive.scratch))
                    )
            except merge_wheels.MergeError as error:
                raise _refused(path, error) from error
        yield read_wheel(archive)


def set_of(path: Path) -> list[Path]:
    """A wheel's split set, the front wheel first. `path` alone if it is of no whole one."""
    try:
        return wheels_of(path)
    except merge_wheels.MergeError:
        return [path]


def _refused(path: Path, error: merge_wheels.MergeError) -> ArchiveError:
    return ArchiveError(path, "; ".join(error.faults).removeprefix(f"{path}: "))


def read_wheel(archive: Archive) -> Wheel:
    dev = "dev" in (archive.version.local or "").split(".")
    # The merger's reader is stricter than installers are, so other people's wheels are spared it.
    if any(m.lower().startswith(f"{archive.dist_info}/wheelweld".lower()) for m in archive.members):
        try:
            if manifest := merge_wheels.read_manifest(archive.path):
                return _merged(archive, manifest, dev)
            if stamp := merge_wheels.read_stamp(archive.path):
                views = (View(stamp.variant, archive.installed),)
                return Wheel(archive, views, dev=dev or stamp.dev)
        except merge_wheels.MergeError as error:
            raise _refused(archive.path, error) from error
    if builds := _views_by_folder(archive):
        return Wheel(archive, builds, _variants_of_extras(archive), dev=dev)
    return Wheel(archive, (View(_variant_of_plain(archive), archive.installed),), dev=dev)


def _merged(archive: Archive, manifest: merge_wheels.Manifest, dev: bool) -> Wheel:
    added = archive.members.keys() & manifest.added
    # The selector's own table is what counts, and it names each library that it loads.
    generated = "".join(archive.text(m) for m in added if m.endswith("/__init__.py"))
    views, listed = [], set(manifest.added)
    for build in manifest.builds:
        variant, own = build.variant, set(filter(installed_path, build.files.values()))
        if own and own.isdisjoint(archive.members):
            continue
        listed |= own
        files = {
            path: name if name in added and _are_alike(archive, name, member) else member
            for name, member in merge_wheels.files_under(archive.path, variant).items()
            if (path := installed_path(name)) and member in archive.members
        }
        preloaded = (m for m in files.values() if repr(installed_path(m)) in generated)
        in_folder = {m.partition(f"/include/{variant}/")[2] for m in (*added, *own)}
        includes = (member for path, member in files.items() if path in in_folder)
        views.append(View(variant, files, frozenset(), frozenset(preloaded), frozenset(includes)))
    return Wheel(
        archive,
        tuple(views) or (View(None, archive.installed),),
        promised=manifest.variants,
        lost=tuple(listed - archive.members.keys()),
        merged=True,
        dev=dev or any(build.stamp and build.stamp.dev for build in manifest.builds),
    )


def _are_alike(archive: Archive, one: str, other: str) -> bool:
    """As a doubled package's .pxd file is with the copy that stays where Cython looks."""
    return archive.members[one].CRC == archive.members[other].CRC


def _views_by_folder(archive: Archive) -> tuple[View, ...]:
    """The views of a wheel that has each build in a folder such as `pkg/cu12/`."""
    shared: dict[str, str] = {}
    builds: dict[Variant, dict[str, str]] = defaultdict(dict)
    for path, member in archive.installed.items():
        parent, _, name = path.rpartition("/")
        if found := _without_variant_folder(parent):
            variant, original_parent = found
            builds[variant][f"{original_parent}/{name}"] = member
        else:
            shared[path] = member
    if len(builds) < 2 and len(_variants_of_extras(archive)) < 2:
        return ()
    return tuple(
        View(
            variant, shared | own, selectors=frozenset(shared[path] for path in shared.keys() & own)
        )
        for variant, own in sorted(builds.items())
    )


@lru_cache(maxsize=1024)
def _without_variant_folder(folder: str) -> tuple[Variant, str] | None:
    """`pkg/cu12/sub` gives cu12 and `pkg/sub`."""
    parts = folder.split("/")
    for index in range(1, len(parts)):
        if variant := variant_named(parts[index]):
            return variant, "/".join(parts[:index] + parts[index + 1 :])
    return None


def variant_named(name: str) -> Variant | None:
    """That of a folder or an extra such as `cu12` or `cuda12`. One for a minor names none."""
    variant = Variant.parse_suffix(name)
    return variant if variant and name in (variant.label, f"cuda{variant.major}") else None


def _variants_of_extras(archive: Archive) -> tuple[Variant, ...]:
    return tuple(filter(None, map(variant_named, archive.metadata.get_all("Provides-Extra", []))))


def _variant_of_plain(archive: Archive) -> Variant | None:
    """The one in its name or local version, or the only one whose bindings it can go with."""
    for part in re.split(r"[-.]", f"{archive.name}.{archive.version.local or ''}"):
        if variant := Variant.parse_suffix(part):
            return variant
    for needed in archive.requirements:
        if canonicalize_name(needed.name) == "cuda-bindings" and not needed.marker:
            named = [clause.version.removesuffix(".*") for clause in needed.specifier]
            trials = [*named, *(f"{major}.{minor}" for major in range(9, 30) for minor in (0, 99))]
            majors = {version.partition(".")[0] for version in needed.specifier.filter(trials)}
            if len(majors) == 1 and (major := majors.pop()).isdecimal():
                return Variant(int(major))
    return None


def _folded(name: str) -> str:
    return name.lower() if name.lower().endswith((".dll", ".pyd")) else name
