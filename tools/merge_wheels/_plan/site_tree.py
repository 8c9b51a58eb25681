"""The inputs side by side, as they would lie in site-packages."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from merge_wheels._errors import Faults
from merge_wheels._formats.variant import Variant
from merge_wheels._read.archive import Member
from merge_wheels._read.inputs import Input
from merge_wheels._read.modules import module_stem

_SITE_SCHEMES = ("purelib/", "platlib/")
_OLD_STYLE_NAMESPACE = re.compile(rb"extend_path\(|declare_namespace\(")


class Tree:
    """Paths are relative to site-packages. What is installed elsewhere keeps its `.data` path."""

    def __init__(self, builds: Sequence[Input], data_folder: str, faults: Faults) -> None:
        self.variants = [build.variant for build in builds]
        self.data_folder = data_folder
        self.files = {build.variant: self._installed(build, faults) for build in builds}
        self.paths = sorted(dict.fromkeys(chain(*self.files.values())))
        self.folders = {variant: folders_of(files) for variant, files in self.files.items()}

        # Several files can bear one module's name, such as a source and its compiled form.
        self.modules: dict[str, list[str]] = {}
        for path in self.paths:
            if path.endswith((".py", ".so", ".pyd", ".pyc")):
                found = [files[path] for files in self.files.values() if path in files]
                stems = {module_stem(path, file.binary) for file in found}
                if len(stems) == 1 and (stem := stems.pop()):
                    self.modules.setdefault(stem, []).append(path)
        self._roots: dict[str, str | None] = {"": None}
        self._tied_to_torch = set[str]().union(*map(self._paths_tied_to_torch, builds))

    def files_at(self, path: str) -> dict[Variant, Member]:
        """The file at `path` in each variant that has one, the newest last."""
        return {variant: files[path] for variant, files in self.files.items() if path in files}

    def newest(self, path: str) -> Member:
        return next(files[path] for files in reversed(self.files.values()) if path in files)

    def differs(self, path: str) -> bool:
        return len({files[path].digest for files in self.files.values() if path in files}) > 1

    def is_common(self, path: str) -> bool:
        """Whether every variant has the same file at `path`, and it works wherever they do."""
        is_everywhere = all(path in files for files in self.files.values())
        return is_everywhere and not self.differs(path) and path not in self._tied_to_torch

    def variants_alike(self, variant: Variant, paths: Sequence[str]) -> list[Variant]:
        """Those that have at each of `paths` what `variant` has, or lack it as that does."""

        def digests(files: dict[str, Member]) -> list[str | None]:
            return [files[path].digest if path in files else None for path in paths]

        own = digests(self.files[variant])
        return [other for other, files in self.files.items() if digests(files) == own]

    def variants_of_major(self, variant: Variant) -> list[Variant]:
        return [other for other in self.variants if other.major == variant.major]

    def with_linkers(self, variant: Variant, paths: set[str]) -> set[str]:
        """`paths`, and the variant's binaries that link to one of them, directly or not."""
        links = {p: m.binary.needed for p, m in self.files[variant].items() if m.binary}
        found, new = set[str](), paths
        while new:
            found |= new
            names = set(map(file_name, new))
            linking = {
                needed for needed in {*links.values()} if names & set(map(file_name, needed))
            }
            new = {path for path, needed in links.items() if needed in linking} - found
        return found

    def variants_with(self, stem: str) -> list[Variant]:
        paths = self.modules.get(stem, ())
        return [v for v, files in self.files.items() if any(path in files for path in paths)]

    def root_of(self, path: str) -> str | None:
        """The outermost regular package around `path`. Folders above it may be shared."""
        folder = parent(path)
        if folder not in self._roots:
            self._roots[folder] = self.root_of(folder) or (folder if self._owns(folder) else None)
        return self._roots[folder]

    def member_name(self, path: str, origin: Member) -> str:
        """The name in the merged wheel that installs to `path`, in the scheme of `origin`."""
        top, _, rest = origin.name.partition("/")
        if top.endswith(".data") and rest.startswith(_SITE_SCHEMES):
            return f"{self.data_folder}/{rest.partition('/')[0]}/{path}"
        return path

    def _paths_tied_to_torch(self, build: Input) -> set[str]:
        """What must not load before the selector has seen torch, even if all builds share it."""
        if not (build.variant.torch and build.torch.cxx_abi):
            return set()
        files = self.files[build.variant]
        tied = {path for path, member in files.items() if member in build.torch.cxx_abi}
        tied = self.with_linkers(build.variant, tied)
        stems = {path: stem for stem, paths in self.modules.items() for path in paths}
        linked = {file_name(n) for m in files.values() if m.binary for n in m.binary.needed}
        # A library may be opened by its path, so the import of its package has to ask.
        for library in tied - stems.keys():
            if root := self.root_of(library):
                tied.update(self.modules[f"{root}/__init__"])
            elif file_name(library) not in linked:
                tied.update(p for p in stems if self.root_of(p) in (None, parent(p)))
        return tied

    def _owns(self, folder: str) -> bool:
        if f"{folder}/__init__" not in self.modules:
            return False
        for init in self.files_at(f"{folder}/__init__.py").values():
            lines = [line for line in init.read().splitlines() if line.strip()[:1] not in b"#"]
            if len(lines) <= 6 and any(map(_OLD_STYLE_NAMESPACE.search, lines)):
                return False
        return True

    def _installed(self, build: Input, faults: Faults) -> dict[str, Member]:
        files = build.wheel.root
        if not build.wheel.data and not any(map(is_cache, files)):
            return files
        files = dict(files)
        for path, member in build.wheel.data.items():
            in_site = path.startswith(_SITE_SCHEMES)
            path = path.partition("/")[2] if in_site else f"{self.data_folder}/{path}"
            if files.setdefault(path, member) is not member:
                faults.append(f"{member} and {files[path].name} install to the same place")
        # Python could take one major's cached bytecode for the stub that replaces its source.
        return {path: member for path, member in files.items() if not is_cache(path)}


def is_cache(path: str) -> bool:
    return path.endswith(".pyc") and parent(path).rpartition("/")[2] == "__pycache__"


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def file_name(path: str) -> str:
    """In lower case, which serves for Windows too."""
    return path.rpartition("/")[2].lower()


def ancestors(path: str) -> Iterator[str]:
    """The folders around `path`, the innermost first."""
    while path := parent(path):
        yield path


def folders_of(paths: Iterable[str]) -> set[str]:
    innermost = set(map(parent, paths)) - {""}
    return innermost.union(*map(ancestors, innermost))
