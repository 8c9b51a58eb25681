"""The source and the toolkit that each build gets."""

import copy
import os
import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from merge_wheels import Variant
from wheelweld.buildhooks.store.inputs import FileState
from wheelweld.building.builder import BuildRequest, ToolsUsed
from wheelweld.building.spec import BuildSpec, Options
from wheelweld.building.toolkits import Toolkits
from wheelweld.config.project import Package, Project
from wheelweld.console import Progress
from wheelweld.cuda.toolkit import Toolkit
from wheelweld.cuda.torch import names_torch
from wheelweld.environments.cache import cache_home
from wheelweld.memos import cache_key
from wheelweld.sources.bindings_use import follows_bindings
from wheelweld.sources.components import (
    asks_for_toolkit,
    builds_per_major,
    components_in,
    components_used_by,
    looks_compiled,
)
from wheelweld.sources.package_memo import PackageMemo
from wheelweld.sources.snapshot import Snapshot, take_snapshot

TOOLKIT = "a toolkit"  # among the components that a package was seen to need
# So are these, which many a setup.py imports and does not declare.
TORCH, TRITON = "torch", "triton"


class PackageSources:
    """Each package is read once for a command, so that all its builds are of the same source.

    What it needs of CUDA is first guessed from its sources. A build that shows it to need more is
    run again with that, which the cache remembers.
    """

    def __init__(
        self, project: Project, options: Options, output_dir: Path, progress: Progress
    ) -> None:
        self.toolkits = Toolkits(project.versions, options, progress)
        self._project = project
        self._policy = options.cache
        self._is_release = options.committed_only
        self._output_dir = output_dir
        self._snapshots: dict[Package, Snapshot] = {}
        self._memos: dict[Package, PackageMemo] = {}
        self._learning = threading.Lock()

    def snapshot(self, package: Package) -> Snapshot:
        if package not in self._snapshots:
            self._read(package)
        return self._snapshots[package]

    def substitute(self, package: Package, snapshot: Snapshot) -> None:
        """Build `package` from this source from now on, as a release does from its sdist."""
        self._snapshots[package] = snapshot

    def is_per_major(self, package: Package) -> bool:
        return package.settings.per_major is not False and self.needs_toolkit(package)

    def needs_toolkit(self, package: Package) -> bool:
        memo = self._memo(package)
        is_built_once = package.settings.per_major is False
        guess = asks_for_toolkit(package) if is_built_once else memo.scanned["per_major"]
        return bool(guess) or TOOLKIT in memo.learned

    def to_build(self, package: Package, served: Sequence[Variant]) -> Sequence[Variant | None]:
        """One build for all majors gets the oldest toolkit, whose code every newer driver runs."""
        if self.is_per_major(package):
            return served
        return [min(served) if self.needs_toolkit(package) else None]

    def components(self, package: Package) -> frozenset[str]:
        # A sibling's headers may be included, but its kernels are compiled already.
        others = frozenset[str]().union(
            *map(self._own_components, self._project.with_siblings([package]))
        )
        return (others - {"nvcc"}) | self._own_components(package)

    def toolkit(self, spec: BuildSpec, components: frozenset[str]) -> Toolkit:
        toolkit = self.toolkits.toolkit(spec, components)
        return replace(toolkit, with_bindings=self._memo(spec.package).scanned["with_bindings"])

    def with_torch(self, spec: BuildSpec) -> BuildSpec:
        """`spec` as it is built. For a major, that is against the oldest torch that it lists."""
        learned = self._memo(spec.package).learned
        more = {name: name for name in (TORCH, TRITON) if name in learned}
        declared = [*spec.package.build_requires, *spec.settings.build_requires]
        if spec.variant and (TORCH in more or any(map(names_torch, declared))):
            cuda = self.toolkits.cuda(spec.variant)
            if cuda.torch:
                variant = spec.variant if spec.variant.torch else cuda.torch_variants[0]
                spec, more[TORCH] = replace(spec, variant=variant), cuda.torch_requirement(variant)
        return replace(spec, more_requires=tuple(more.values()))

    def learn(
        self,
        request: BuildRequest,
        used: ToolsUsed,
        complaint: str = "",
        *,
        had_torch: bool = False,
    ) -> list[str]:
        """What the build was seen to need and did not have. Later builds of the package get it.

        `complaint` is what it printed, if it failed for want of a file.
        """
        package = request.spec.package
        needs = _unmet_needs(request, used, complaint)
        needs = needs or _unmet_requirements(request, complaint, had_torch=had_torch)
        if needs:
            with self._learning:
                memo = self._memo(package)
                memo.learned = sorted({*memo.learned, *needs})
                if self._policy.enabled:
                    memo.save(package)
        return sorted(needs)

    def recall_nvcc(self, package: Package) -> None:
        """For a release, which takes nothing else from the memo: the rest can change a wheel."""
        memo = self._memo(package)
        saved = PackageMemo.load(package) if self._policy.enabled else PackageMemo()
        if saved.learned_key == memo.learned_key and "nvcc" in saved.learned:
            memo.learned = sorted({*memo.learned, "nvcc"})

    def _own_components(self, package: Package) -> frozenset[str]:
        memo = self._memo(package)
        return frozenset([*memo.scanned["components"], *memo.learned]) - {TOOLKIT, TORCH, TRITON}

    def _memo(self, package: Package) -> PackageMemo:
        self.snapshot(package)
        return self._memos[package]

    def _read(self, package: Package) -> None:
        saved = PackageMemo.load(package) if self._policy.results else PackageMemo()
        memo, root = copy.copy(saved), self._project.root
        snapshot = take_snapshot(package, root, without=self._output_dir, known=saved.digests)
        self._snapshots[package], self._memos[package] = snapshot, memo
        memo.digests = {
            name: FileState(file.sha256, file.signature)
            for name, file in snapshot.files.items()
            if file.content is None
        }
        snapshots = {p: self.snapshot(p) for p in self._project.with_siblings([package])}
        # The files behind a link are in no digest, so they are read each time.
        has_links = any(one.links for one in snapshots.values())
        memo.scanned_key = cache_key([one.digests for one in snapshots.values()], package.settings)
        if has_links or memo.scanned_key != saved.scanned_key:
            sources = {p: one.paths for p, one in snapshots.items()}
            memo.scanned = {
                "per_major": builds_per_major(package, snapshot.paths),
                "components": sorted(components_in(package, snapshot.paths)),
                "with_bindings": follows_bindings(package, sources),
            }
        memo.learned_key = cache_key(
            [d for name, d in snapshot.digests.items() if _is_script(name)]
        )
        if memo.learned_key != saved.learned_key:
            memo.learned = []
        if self._policy.enabled and memo != saved and not self._is_release:  # it has not read it
            memo.save(package)


def _is_script(name: str) -> bool:
    return "/" not in name and name.endswith((".py", ".toml", ".cfg", "CMakeLists.txt", ".build"))


def _unmet_requirements(request: BuildRequest, complaint: str, *, had_torch: bool) -> set[str]:
    needs = {name for name in (TORCH, TRITON) if f"No module named '{name}'" in complaint}
    if had_torch and request.cuda and request.cuda.torch:  # as another requirement may bring one
        needs.add(TORCH)
    return needs - {line.partition("=")[0] for line in request.spec.more_requires}


def _unmet_needs(request: BuildRequest, used: ToolsUsed, complaint: str) -> set[str]:
    settings, toolkit = request.spec.package.settings, request.toolkit
    wants_nvcc = any(os.path.basename(path) == "nvcc" for path in used.looked_for)
    if toolkit is None:
        compiles = used.ran_compiler or wants_nvcc
        if complaint and settings.per_major is False:  # where nothing observes, this tells
            compiles = compiles or looks_compiled(request.spec.package)
        return {TOOLKIT} if compiles else set()
    # The setting has the last word, and the user's own toolkit cannot be added to.
    if settings.toolkit_components is not None or not toolkit.root.is_relative_to(cache_home()):
        return set()
    needs = {"nvcc"} if wants_nvcc and not toolkit.nvcc else set()
    # CMake looks for every library, and `__has_include` for headers that the code does without.
    looked_for = (Path(path) for path in used.looked_for if complaint)
    missing = [p for p in looked_for if p.stem.removeprefix("lib") in complaint and not p.exists()]
    headers = [
        path.relative_to(folder).as_posix()
        for path in missing
        for folder in toolkit.include_dirs
        if path.is_relative_to(folder)
    ]
    libraries = [path for path in missing if path.parent in toolkit.library_dirs]
    headers += [f"{path.stem.removeprefix('lib')}.h" for path in libraries]
    if headers:
        needs |= components_used_by(f"#include <{header}>" for header in headers)
    return needs - request.components
