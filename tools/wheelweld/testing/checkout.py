"""`wheelweld test` as one pytest in the checkout: its paths, and one report of all the runs."""

import json
import operator
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile
from pathlib import Path, PurePosixPath

from wheelweld.config.project import Package
from wheelweld.environments.cache import cache_folder, entry_name, locked
from wheelweld.files import sha256, write_text
from wheelweld.memos import cache_key
from wheelweld.sources.listing import is_built, source_files
from wheelweld.testing.junit import RunReport, join_reports
from wheelweld.testing.programs import CHECKOUT_PLUGIN, INSTALLED_FIRST
from wheelweld.testing.suites import WHOLE_SUITE, Suite, SuiteRun
from wheelweld.testing.testbed import Testbed, Trial, files_of
from wheelweld.wheels import member_digests, modules_in

_SHOWN_IN_TRACEBACKS = (".pyx", ".pxd", ".pxi")
_FOLDER_OF_VARIANT = re.compile(r"\.cu\d+[^/]*(?=/)")


def prefer_installed(testbed: Testbed, trial: Trial) -> None:
    """Python and pytest put folders of the checkout first on sys.path, with nothing compiled."""
    modules = {m for wheel in trial.wheels.values() for m in modules_in(wheel, trial.variant)}
    outermost = sorted(m for m in modules if m.rpartition(".")[0] not in modules)
    helper = testbed.add_helper(INSTALLED_FIRST)
    line = f"import {helper}; {helper}.prefer({outermost!a})\n"
    write_text(testbed.site_packages / f"{helper}.pth", line)


@dataclass
class Runs:
    """The runs of pytest that one command makes. Each has a folder, to talk to our plugin."""

    folder: Path
    junit: Path | None  # the report, should no pytest get as far as to name it
    notes_writes: bool
    _reports: dict[tuple[str, Package], RunReport] = field(default_factory=dict)
    _sources: dict[Package, list[Path]] = field(default_factory=dict)

    def selected_nothing(self, *, is_narrowed: bool) -> bool:
        """One run may be empty, as a test may be of one package or variant alone."""
        runs = [report.run for report in self._reports.values() if report.run]
        is_narrowed = is_narrowed or any(run.has_deselected for run in runs)
        return is_narrowed and all(run.is_empty for run in runs)

    def prepare(
        self, suite: Suite, testbed: Testbed, trial: Trial, label: str, later: Sequence[Package]
    ) -> Suite:
        """`label` tells this run from the package's others. `later` are those yet to be tested."""
        package = suite.package
        if not (package and suite.rootdir):
            return suite
        own = self.folder / str(len(self._reports))
        top = package.top.path if package.top else package.path
        rootdir = Path(os.path.relpath(suite.rootdir, top))
        self._reports[label, package] = RunReport(package.name, label, rootdir, own / "junit.xml")
        members = (name for wheel in trial.files for name in member_digests(wheel))
        settings = {
            "name": f"{package.name} under {label}",
            "package": str(package.path),
            "originals": self._originals(testbed, trial),
            "installed": sorted({name.partition("/")[0] for name in members}),
            "cython": [str(f) for p in trial.wheels for f in self._files(p, _SHOWN_IN_TRACEBACKS)],
            "copy": str(testbed.fixtures) if package.settings.test_setup else "",
            "is_last": not later,
            "is_last_of_package": package not in later,
            "has_other_packages": len(trial.tested) > 1,
            "notes_writes": self.notes_writes,
        }
        write_text(own / "settings.json", json.dumps(settings))
        return replace(
            suite,
            arguments=["-o", f"cache_dir={_pytest_cache(package, label)}", *suite.arguments],
            plugins=[*suite.plugins, CHECKOUT_PLUGIN],
            variables={"WHEELWELD_TEST_RUN": str(own)},
        )

    def record(self, label: str, package: Package, run: SuiteRun) -> None:
        if report := self._reports.get((label, package)):
            self._reports[label, package] = report._replace(run=run)

    def finish(self, error: str = "") -> list[Path]:
        """Write the JUnit reports. Returns them, and if it `notes_writes` all that pytest wrote."""
        named = {key: _junit_target(report) for key, report in self._reports.items()}
        targets = {target for target in named.values() if target} or {*filter(None, [self.junit])}
        for target in targets:
            # A pytest that fails as it starts, as in a conftest.py, names no report.
            reports = [
                report
                for key, report in self._reports.items()
                if named[key] == target
                or (not named[key] and report.run and WHOLE_SUITE in report.run.tests)
            ]
            join_reports(reports, target, error)
        lists = (file.read_bytes().split(b"\0") for file in self.folder.glob("*/written"))
        noted = (Path(os.fsdecode(name)) for names in lists for name in names if name)
        return [*targets, *noted]

    def _files(self, package: Package, suffixes: Sequence[str]) -> list[Path]:
        if package not in self._sources:
            self._sources[package] = source_files(package.path)
        return [file for file in self._sources[package] if file.suffix in suffixes]

    def _originals(self, testbed: Testbed, trial: Trial) -> dict[str, str]:
        """The checkout's file that each installed one is a copy of."""
        site, found = testbed.site_packages, {}
        for package, wheel in trial.wheels.items():
            members = {n: d for file in files_of(wheel) for n, d in member_digests(file).items()}
            for name, file in originals_of(members, package, self._files(package, [".py"])):
                found[str(site / name)] = str(file)
        return found


def _junit_target(report: RunReport) -> Path | None:
    named = report.file.with_name("junit-target")
    return Path(os.fsdecode(named.read_bytes())) if named.exists() else None


def _pytest_cache(package: Package, label: str) -> Path:
    """For --last-failed and its like, which must not depend on the packages that are named."""
    entry = cache_folder("testbeds") / entry_name(f"pytest-{label}-{cache_key(package.path)[:8]}")
    with locked(entry):
        entry.mkdir(exist_ok=True)
    return entry


def originals_of(
    members: Mapping[str, str], package: Package, files: Sequence[Path]
) -> Iterator[tuple[str, Path]]:
    """By name and contents. Of several, as with empty files, the one whose path ends most alike."""
    names, alike = {member.rpartition("/")[2] for member in members}, defaultdict(list)
    for file in files:
        if file.name in names:
            alike[file.name, sha256(file)].append(file)
    for member, digest in members.items():
        path = PurePosixPath(_FOLDER_OF_VARIANT.sub("", member))
        if candidates := alike[path.name, digest]:
            yield member, max(candidates, key=partial(_likeness, path, package))


def _likeness(member: PurePosixPath, package: Package, file: Path) -> tuple[int, bool]:
    same = map(operator.eq, reversed(member.parts), reversed(file.parts))
    return sum(takewhile(bool, same)), is_built(package.path, file)
