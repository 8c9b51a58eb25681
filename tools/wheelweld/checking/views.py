"""A wheel as each CUDA major sees it, whether it is plain, merged, or merged by another tool."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from packaging.utils import canonicalize_name

import merge_wheels
from wheelweld.checking.archive import Archive, ArchiveError, folders_of, installed_path, parents_of
from wheelweld.checking.binaries import Binary

_MAJOR_FOLDER = re.compile(r"(?<=/)cu(?:da)?(\d\d)/")
_EXTENSION = re.compile(r"([\w/]+)(?:\.cpython-[\w-]+|\.abi3t?|\.cp\d+t?-\w+)?\.(?:so|pyd)")
_MAJOR_EXTRA = re.compile(r"cu(?:da)?(\d\d)")
_MAJOR_IN_NAME = re.compile(r"(?:^|[-.])cu(?:da)?(\d\d)(?:\d|x)?(?:$|[-.])")


@dataclass(frozen=True)
class View:
    """`files` maps each path that code under this major uses to the member that answers.

    `selectors` run first, to choose the major. `preloaded` are the libraries that they load, and
    `includes` are the .pxd files that the merger has put into this major's include folder.
    """

    major: int | None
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
    """`promised` are the majors that its metadata speaks of.

    `lost` are the members that its manifest lists for the majors it holds, and that it lacks.
    """

    archive: Archive
    views: tuple[View, ...]
    promised: tuple[int, ...] = ()
    lost: tuple[str, ...] = ()
    merged: bool = False
    dev: bool = False

    @property
    def majors(self) -> tuple[int, ...]:
        return tuple(view.major for view in self.views if view.major is not None)

    def view_for(self, major: int | None) -> View:
        return next((view for view in self.views if view.major == major), self.views[-1])

    def makes(self, folder: str) -> bool:
        """Whether `folder` is in site-packages, or was before the merge."""
        return folder in self.archive.folders or any(folder in v.folders for v in self.views)

    def library(self, member: str) -> Binary | None:
        """A provider's library. One that is damaged must not pass for one with no exports."""
        binary = self.archive.binary(member)
        if why := self.archive.unreadable.get(member):
            raise ArchiveError(self.archive.path, f"{member} cannot be read: {why}")
        return binary


def read_wheel(archive: Archive) -> Wheel:
    dev = "dev" in (archive.version.local or "").split(".")
    # The merger's reader is stricter than installers are, so other people's wheels are spared it.
    if any(m.lower().startswith(f"{archive.dist_info}/wheelweld".lower()) for m in archive.members):
        try:
            if manifest := merge_wheels.read_manifest(archive.path):
                return _merged(archive, manifest, dev)
            if stamp := merge_wheels.read_stamp(archive.path):
                views = (View(stamp.cuda_major, archive.installed),)
                return Wheel(archive, views, dev=dev or stamp.dev)
        except merge_wheels.MergeError as error:
            cause = "; ".join(error.faults).removeprefix(f"{archive.path}: ")
            raise ArchiveError(archive.path, cause) from error
    if builds := _views_by_folder(archive):
        return Wheel(archive, builds, _majors_of_extras(archive), dev=dev)
    return Wheel(archive, (View(_major_of_plain(archive), archive.installed),), dev=dev)


def _merged(archive: Archive, manifest: merge_wheels.Manifest, dev: bool) -> Wheel:
    added = archive.members.keys() & manifest.added
    # The selector's own table is what counts, and it names each library that it loads.
    generated = "".join(archive.text(m) for m in added if m.endswith("/__init__.py"))
    views, listed = [], set(manifest.added)
    for major in manifest.majors:
        own = {member for member in manifest.files[major].values() if installed_path(member)}
        if own and own.isdisjoint(archive.members):
            continue
        listed |= own
        files = {
            path: member
            for name, member in merge_wheels.files_under(archive.path, major).items()
            if (path := installed_path(name)) and member in archive.members
        }
        preloaded = (m for m in files.values() if repr(installed_path(m)) in generated)
        includes = (m for path, m in files.items() if m.endswith(f"/include/cu{major}/{path}"))
        views.append(View(major, files, frozenset(), frozenset(preloaded), frozenset(includes)))
    return Wheel(
        archive,
        tuple(views) or (View(None, archive.installed),),
        promised=manifest.majors,
        lost=tuple(listed - archive.members.keys()),
        merged=True,
        dev=dev or any(stamp and stamp.dev for stamp in manifest.stamps.values()),
    )


def _views_by_folder(archive: Archive) -> tuple[View, ...]:
    """The views of a wheel that keeps each build in a folder such as `pkg/cu12/`."""
    shared: dict[str, str] = {}
    builds: dict[int, dict[str, str]] = defaultdict(dict)
    for path, member in archive.installed.items():
        if folder := _MAJOR_FOLDER.search(path):
            builds[int(folder[1])][path[: folder.start()] + path[folder.end() :]] = member
        else:
            shared[path] = member
    if len(builds) < 2 and len(_majors_of_extras(archive)) < 2:
        return ()
    return tuple(
        View(major, shared | own, selectors=frozenset(shared[path] for path in shared.keys() & own))
        for major, own in sorted(builds.items())
    )


def _majors_of_extras(archive: Archive) -> tuple[int, ...]:
    extras = map(_MAJOR_EXTRA.fullmatch, archive.metadata.get_all("Provides-Extra", []))
    return tuple(int(extra[1]) for extra in extras if extra)


def _major_of_plain(archive: Archive) -> int | None:
    """The major in its name or local version, or the only one whose bindings it can go with."""
    for label in (archive.name, archive.version.local or ""):
        if found := _MAJOR_IN_NAME.search(label):
            return int(found[1])
    for needed in archive.requirements:
        if canonicalize_name(needed.name) == "cuda-bindings" and not needed.marker:
            named = [clause.version.removesuffix(".*") for clause in needed.specifier]
            trials = [*named, *(f"{major}.{minor}" for major in range(9, 30) for minor in (0, 99))]
            majors = {version.partition(".")[0] for version in needed.specifier.filter(trials)}
            if len(majors) == 1 and (major := majors.pop()).isdecimal():
                return int(major)
    return None


def _folded(name: str) -> str:
    return name.lower() if name.lower().endswith((".dll", ".pyd")) else name
