"""A build's floor: the stated one, or else the oldest of a few beside which the build works."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from merge_wheels import Stamp, merge, stamp_wheel
from wheelweld import memos
from wheelweld.building.builder import BuildRequest
from wheelweld.building.spec import Options
from wheelweld.config.platforms import host_platform
from wheelweld.config.project import Project
from wheelweld.config.targets import Target
from wheelweld.console import Progress
from wheelweld.cuda.bindings import torchs_pin
from wheelweld.cuda.bindings_names import (
    BindingsRelease,
    Identifiers,
    newer_name,
    newest_release,
    oldest_release,
)
from wheelweld.environments.cache import cache_folder, locked
from wheelweld.environments.imports import try_imports
from wheelweld.environments.pythons import Python, find_python
from wheelweld.environments.scratch import scratch_folder
from wheelweld.environments.uv import UnresolvableError, resolver_settings
from wheelweld.environments.virtual import Environment, pinned_by_file, temporary_environment
from wheelweld.errors import WheelweldError
from wheelweld.files import sha256, write_text
from wheelweld.sources.listing import is_built
from wheelweld.wheels import merger_errors, modules_in


def settle_floor(
    project: Project,
    request: BuildRequest,
    stamp: Stamp,
    wheel: Path,
    options: Options,
    progress: Progress,
    *,
    importer: Python | None = None,
) -> tuple[Stamp, list[str]]:
    """`stamp` with its final floor, and what the user should be told of that."""
    assert request.cuda
    if stamp.bindings_floor is None or request.spec.package.is_the_bindings:
        return stamp, []
    if request.cuda.floor:
        _require_release(project, request, stamp)
        return stamp, []
    floor, reason = _find(
        request, stamp, _Trials(request, stamp, wheel, options, progress, importer)
    )
    note = f"the bindings floor of {stamp.variant} is {floor}, {reason}"
    return replace(stamp, bindings_floor=floor), [note]


def _require_release(project: Project, request: BuildRequest, stamp: Stamp) -> None:
    """Refuse a stated floor that no release of cuda-bindings meets."""
    floor = stamp.bindings_floor
    if not floor or (stamp.bindings and Version(floor) <= Version(stamp.bindings)):
        return
    from wheelweld.environments.downloads import resolve

    wanted = f"cuda-bindings>={floor},<{stamp.cuda_major + 1}"
    target = request.spec.target or Target(host_platform(), request.spec.python)
    try:
        resolve([wanted], target, "--no-deps", purpose=f"find {wanted}")
    except UnresolvableError as error:
        built_with = f"; the build has {stamp.bindings}" if stamp.bindings else ""
        raise WheelweldError(
            f"no release of cuda-bindings for {target} meets the floor {floor}{built_with}",
            fix=f"lower the bindings-floor of CUDA {stamp.cuda_major}, or remove it",
            file=project.versions.file,
        ) from error


def _find(request: BuildRequest, stamp: Stamp, trials: "_Trials") -> tuple[str, str]:
    """The floor and its reason. `stamp` has the toolkit's minor."""
    assert stamp.bindings_floor
    minor, pin = stamp.bindings_floor, torchs_pin(stamp.cuda_major, stamp.toolkit)
    if pin and Version(pin) > Version(stamp.bindings or pin):
        pin = None
    candidates = {pin: "which torch pins"} if pin else {}
    if pin is None or Version(pin) < Version(minor):
        candidates[minor] = "the toolkit's minor"
    if request.dev:
        floor, what = candidates.popitem()
        return floor, f"{what}, as --dev tries none" + (f"; torch pins {pin}" if candidates else "")

    obstacles = ""
    try:
        for floor, what in candidates.items():
            obstacle, doubt = trials.outcome(floor)
            if doubt:
                return floor, f"{what}, though that is not proved, as {doubt}{obstacles}"
            if not obstacle:
                return floor, f"{what}{obstacles or ', as the build works beside it'}"
            obstacles += f". Beside {floor}, {what}, {obstacle}"
        own = Version(trials.reference.version).base_version
    except WheelweldError as error:  # as of the network, which says nothing of the floor
        raise WheelweldError(
            f"cannot find the bindings floor of {request.label}: {error.cause}",
            fix=error.fix or f"try again, or state the bindings-floor of CUDA {stamp.cuda_major}",
        ) from error
    return own, f"which it was built with{obstacles}"


class _Outcome(NamedTuple):
    """With neither, the wheel works beside the floor."""

    obstacle: str = ""  # what keeps it from that
    doubt: str = ""  # why a trial that found no obstacle proves nothing


@dataclass(frozen=True)
class _Trials:
    """Each compares an older release of cuda-bindings with the one that the build had."""

    request: BuildRequest
    stamp: Stamp
    wheel: Path  # with no stamp yet
    options: Options
    progress: Progress
    builders_python: Python | None  # where the builder has its own to import in

    @property
    def _is_native(self) -> bool:
        return self.request.spec.platform in (None, host_platform())

    @cached_property
    def _python(self) -> Python:
        """It fetches the bindings, whose names are the same on each platform."""
        wanted, offered = self.request.spec.python, self.options.pythons
        if self.builders_python and self._is_native:
            offered = [self.builders_python, *offered]
        chosen = [python for python in offered if python.version == wanted]
        return chosen[0] if chosen else find_python(wanted if self._is_native else None)

    @property
    def _importer(self) -> Python | None:
        return self._python if self._is_native else self.builders_python

    @cached_property
    def reference(self) -> BindingsRelease:
        if self.stamp.bindings:
            return self._oldest(f"=={self.stamp.bindings}")
        return newest_release(f"=={self.stamp.toolkit}.*", self._python)

    def outcome(self, floor: str) -> _Outcome:
        request, spec = self.request, self.request.spec
        if Version(floor) >= Version(self.stamp.bindings or f"{self.stamp.cuda_major + 1}"):
            return _Outcome()
        if not self._importer and not floor.startswith(f"{self.stamp.toolkit}."):
            return _Outcome(f"a wheel for {spec.target} cannot be tried on this machine")
        if not self.options.cache.enabled:
            return self._try(floor)
        # A trial is repeated only when something that it saw has changed.
        wheels = [sha256(file) for file in (self.wheel, *request.sibling_wheels)]
        given = self.stamp.bindings, spec.package.settings.skip_imports, self._python.build
        key = memos.cache_key(wheels, given, resolver_settings(), request.resolver.fingerprint)
        place = memos.cache_key(spec.package.path, spec.label, spec.python, spec.platform, floor)
        with locked(entry := cache_folder("floors") / place):
            outcome = memos.load(entry / "trial.json", lambda by_key: _Outcome(**by_key[key]))
            if outcome is None or not self.options.cache.results:
                outcome = self._try(floor)
                memos.save(entry / "trial.json", {key: outcome._asdict()})
        return outcome

    def _try(self, floor: str) -> _Outcome:
        with self.progress.task(f"{self.request.label}: try beside cuda-bindings {floor}"):
            older = self._oldest(f">={floor},<{self.stamp.cuda_major + 1}")
            if older.version == self.stamp.bindings:
                return _Outcome()
            name = newer_name(self._identifiers, older, self.reference)
            # Even with such a name, the imports show whether any release will do.
            version = self.reference.version if name else older.version
            outcome = _Outcome(doubt="the wheel cannot be imported on this machine")
            if self._importer:
                outcome = self._import(floor, version, self._importer)
            return _Outcome(f"its code uses {name}, which is newer") if name else outcome

    def _oldest(self, specifier: str) -> BindingsRelease:
        return oldest_release(specifier, self._python, use_cache=self.options.cache.enabled)

    @cached_property
    def _identifiers(self) -> Identifiers:
        snapshot = self.request.snapshot
        return Identifiers.of(f for f in snapshot.paths if is_built(snapshot.package.path, f))

    def _import(self, floor: str, version: str, python: Python) -> _Outcome:
        """A failure counts only if it goes away beside the bindings that the build had."""
        request, stamp = self.request, replace(self.stamp, bindings_floor=floor)
        with scratch_folder() as folder, temporary_environment(python) as environment:
            with merger_errors():  # merged, so that the selector loads the libraries that it links
                merged = merge([stamp_wheel(self.wheel, stamp, folder / "stamped")], folder).wheel
            siblings = folder / "siblings.txt"
            write_text(siblings, "".join(f"{pinned_by_file(w)}\n" for w in request.sibling_wheels))
            modules = modules_in(merged, stamp.variant, request.spec.package.settings.skip_imports)
            if stamp.torch or stamp.torch_floor:  # which loads the libraries that they link
                modules.insert(0, "torch")

            def install_beside(release: str) -> bool:
                wanted = [
                    f"cuda-bindings=={release}",
                    pinned_by_file(merged, [stamp.variant.of_major.label]),
                ]
                try:
                    request.resolver.install(
                        environment,
                        wanted,
                        f"--constraint={siblings.as_uri()}",
                        wheels=[merged, *request.sibling_wheels],
                        sets_torch=bool(stamp.torch or stamp.torch_floor),
                        purpose="install the build",
                    )
                except UnresolvableError:
                    return False
                return True

            if not install_beside(version):
                if install_beside(self.reference.version):
                    return _Outcome("its requirements cannot be installed")
                both = " or ".join(dict.fromkeys([version, self.reference.version]))
                return _Outcome(doubt=f"its requirements cannot be installed beside {both}")
            failures = _failures(environment, modules, stamp.cuda_major)
            if failures and install_beside(self.reference.version):
                anyway = _failures(environment, modules, stamp.cuda_major)
                _refuse_what_the_bindings_lack(anyway)
                if failures.keys() <= anyway.keys():
                    return _Outcome(
                        doubt=f"beside {self.reference.version} too, {_first(failures)}"
                    )
                failures = {name: why for name, why in failures.items() if name not in anyway}
        return _Outcome(_first(failures))


def _first(failures: Mapping[str, str]) -> str:
    return next(iter(failures.values()), "").partition("\n")[0].removesuffix(":")


def _refuse_what_the_bindings_lack(failures: Mapping[str, str]) -> None:
    """A module of theirs may need a package that they do not require. No floor cures that."""
    for why in failures.values():
        if found := re.search(r"No module named '(\w+)'\n +at cuda.bindings", why):
            raise WheelweldError(
                why,
                fix=f"add the project that has {found[1]} to the dependencies; or, if the module "
                "is optional, list it under skip-imports",
            )


def _failures(environment: Environment, modules: Sequence[str], major: int) -> Mapping[str, str]:
    try:
        done = try_imports(environment, modules, "it", "there", WHEELWELD_CUDA_MAJOR=str(major))
    except WheelweldError as crash:
        return {"": crash.cause}
    return {name: f"{name} does not import: {error}" for name, error in done.failures.items()}
