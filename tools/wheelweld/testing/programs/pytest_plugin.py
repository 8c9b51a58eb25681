"""Tell wheelweld what became of each test, as it happens, and run only those that it asks for.

A JUnit file has no IDs, no markers and no deselected tests, and a crash leaves none. It also
sees to it that the tests get the installed wheels, whatever pytest's settings are.
"""

import filecmp
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import _pytest.pathlib
import pytest

# A pytest that a test starts is no part of the suite.
_FOLDER = None if "PYTEST_CURRENT_TEST" in os.environ else os.environ.get("WHEELWELD_TEST_EVENTS")
_ONLY: list[str] = json.loads(Path(_FOLDER, "only.json").read_bytes()) if _FOLDER else []
_INSTALLED = [name for finder in sys.meta_path for name in getattr(finder, "installed_first", ())]
# pytest takes `acme/core/` for the package `core` if `acme` is a namespace package.
_BELOW_NAMESPACES: dict[str, list[str]] = {}
for _package in _INSTALLED:
    if "." in _package:
        _BELOW_NAMESPACES.setdefault(_package.rpartition(".")[2], []).append(_package)
# pytest has put its finder first, which looks on sys.path for a package that is one of its plugins.
sys.meta_path.sort(key=lambda finder: not hasattr(finder, "installed_first"))

if _FOLDER:
    # None among the user's tests: Python misses an edit that keeps a file's size and second.
    sys.dont_write_bytecode = True
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"


def _tell(event: str, test: str) -> None:
    if _FOLDER:
        # A file for each process, as xdist's workers write at the same time.
        with Path(_FOLDER, f"{os.getpid()}.jsonl").open("a", encoding="utf-8") as events:
            print(json.dumps([event, test]), file=events)


def _is_within(inner: str, outer: str) -> bool:
    return inner == outer or inner.startswith((f"{outer}::", f"{outer}/")) or outer in ("", ".")


def _is_wanted(node: str) -> bool:
    return not _ONLY or any(_is_within(node, test) or _is_within(test, node) for test in _ONLY)


def _is_installed(file: str) -> bool:
    return Path(file).is_relative_to(Path(__file__).parent)


def _holds_source(folder: Path) -> bool:
    modules = (folder.joinpath(*name.split(".")) for name in _INSTALLED)
    return any((m / "__init__.py").exists() or m.with_suffix(".py").exists() for m in modules)


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    for folder in early_config.getini("pythonpath"):
        # From a folder such as src/, the tests would get what the wheel lacks.
        is_src = _holds_source(folder) and not early_config.rootpath.is_relative_to(folder)
        if is_src and str(folder) in sys.path:
            sys.path.remove(str(folder))
    # For doctests and tests inside a package: pytest refuses a module that is another file.
    if is_same := getattr(_pytest.pathlib, "_is_same", None):
        vars(_pytest.pathlib)["_is_same"] = lambda collected, imported: (
            is_same(collected, imported)
            or (_is_installed(imported) and filecmp.cmp(collected, imported, shallow=False))
        )


def pytest_sessionfinish(session: pytest.Session) -> None:
    """pytest can import the source past every finder: by its path, or under another name."""
    for name, module in list(sys.modules.items()):
        is_ours = any(f"{name}.".startswith(f"{package}.") for package in _INSTALLED)
        may_be_ours = is_ours or name.partition(".")[0] in _BELOW_NAMESPACES
        file = may_be_ours and getattr(module, "__file__", None)
        if not file or _is_installed(file):
            continue
        if is_ours and Path(file).is_relative_to(session.config.rootpath):
            _tell("from-source", name)
            _tell("import-mode", session.config.getoption("importmode"))
        elif package := _shipped_in(Path(file), name.partition(".")[0]):
            _tell("from-namespace", package)


def _shipped_in(file: Path, top: str) -> str | None:
    """The package below a namespace that has this very file. Tests may mirror its folders."""
    for package in _BELOW_NAMESPACES.get(top, ()):
        folder = package.replace(".", "/")
        _, found, rest = file.as_posix().rpartition(f"/{folder}")
        copies = Path(__file__).parent.glob(f"{folder}*{rest}") if found else ()
        if file.stat().st_size and any(filecmp.cmp(file, copy, shallow=False) for copy in copies):
            return package
    return None


def pytest_sessionstart() -> None:
    _tell("session", "")  # so that a pytest which finds no test is not taken for a plain command


@pytest.hookimpl(tryfirst=True)
def pytest_make_collect_report(collector: pytest.Collector) -> pytest.CollectReport | None:
    """Importing every other module could take far longer than the tests that are wanted."""
    if isinstance(collector, pytest.Module) and not _is_wanted(collector.nodeid):
        return pytest.CollectReport(collector.nodeid, "passed", None, [])
    return None


@pytest.hookimpl(hookwrapper=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> Iterator[None]:
    collected = list(items)
    yield
    items[:] = [item for item in items if _is_wanted(item.nodeid)]
    for item in collected:
        if item.get_closest_marker("gpu"):
            _tell("needs-gpu", item.nodeid)


def pytest_deselected(items: list[pytest.Item]) -> None:
    if items:
        _tell("deselected", "")


def pytest_collectreport(report: pytest.CollectReport) -> None:
    if not report.passed:
        _tell(report.outcome, report.nodeid)


def pytest_runtest_logstart(nodeid: str) -> None:
    _tell("started", nodeid)


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    is_subtest = hasattr(report, "context")
    if report.failed or (not is_subtest and (report.when == "call" or report.skipped)):
        _tell(report.outcome, report.nodeid)
    if report.when in ("teardown", "???"):  # the second is xdist's, when it replaces a dead worker
        _tell("finished", report.nodeid)
