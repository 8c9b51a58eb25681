"""Make one of several runs of pytest on installed wheels look like part of one run in the checkout.

Failures and coverage name the checkout's files, and the runs' reports add up.
"""

import dataclasses
import json
import os
import re
import sys
from collections.abc import Generator, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import pytest

# A pytest that a test starts is no part of the run.
_FOLDER = None if "PYTEST_CURRENT_TEST" in os.environ else os.environ.get("WHEELWELD_TEST_RUN")
_SETTINGS = json.loads(Path(_FOLDER, "settings.json").read_bytes()) if _FOLDER else {}
_ORIGINALS: dict[str, str] = _SETTINGS.get("originals", {})
_COPY: str = _SETTINGS.get("copy", "")  # of the checkout, in which test-setup has run
_CWD = os.getcwd()


def _original(path: str) -> str:
    if _COPY and path.startswith(_COPY + os.sep):
        return os.path.splitdrive(_CWD)[0] + path.removeprefix(_COPY)
    return _ORIGINALS.get(path, path)


def _copy_of(path: str) -> str:
    return _COPY + os.path.splitdrive(os.path.abspath(path))[1]


def pytest_addoption(parser: pytest.Parser) -> None:
    """wheelweld sets it, which must be no mistake in a project that turns pytest's cache off."""
    parser.addini("cache_dir", "cache directory path", default=".pytest_cache")


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Iterator[None]:
    """pytest-cov starts to measure in this hook."""
    if _SETTINGS.get("notes_writes"):
        sys.addaudithook(_note_write)
    if _FOLDER and getattr(early_config.known_args_namespace, "cov_source", None):
        _measure_the_checkout()
        _add_to_earlier_coverage(early_config, Path(_FOLDER).with_name("measured"))
    yield


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    if not _FOLDER or hasattr(config, "workerinput"):
        return
    if target := getattr(config.option, "xmlpath", None):
        target = os.path.abspath(os.path.expanduser(os.path.expandvars(target)))
        Path(_FOLDER, "junit-target").write_bytes(os.fsencode(target))
        config.option.xmlpath = os.path.join(_FOLDER, "junit.xml")
    if _COPY:  # pytest prints each test's path from this folder
        here = Path(_copy_of(_CWD))
        config.invocation_params = dataclasses.replace(config.invocation_params, dir=here)
        config.option.ignore = [*map(_copy_of, config.option.ignore or ())]
        config.option.ignore_glob = [*map(_copy_of, config.option.ignore_glob or ())]


@pytest.hookimpl(tryfirst=True)
def pytest_terminal_summary(terminalreporter: Any, exitstatus: int, config: pytest.Config) -> None:
    if not _FOLDER:
        return
    if exitstatus == pytest.ExitCode.TESTS_FAILED:  # with -q, nothing else tells the runs apart
        terminalreporter.write_sep("-", _SETTINGS["name"])
    for plugin in config.pluginmanager.get_plugins():
        if type(plugin).__name__ == "LogXML":  # which would name the file of this run alone
            vars(plugin)["logfile"] = os.fsdecode(Path(_FOLDER, "junit-target").read_bytes())


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport() -> Generator[None, Any, None]:
    _name_the_checkout((yield).get_result())


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report() -> Generator[None, Any, None]:
    _name_the_checkout((yield).get_result())


@pytest.hookimpl(tryfirst=True)
def pytest_warning_recorded(warning_message: Any) -> None:
    warning_message.filename = _original(warning_message.filename)


def _name_the_checkout(report: Any) -> None:
    if _FOLDER and not report.passed:
        report.longrepr = _renamed(report.longrepr)


def _renamed(value: Any) -> Any:
    """A traceback is a tree of pytest's objects, with paths in its strings."""
    if isinstance(value, str):
        pattern, names = _names()
        return pattern.sub(lambda found: names[found[0]], value) if names else value
    if isinstance(value, list) or type(value) is tuple:
        return type(value)(map(_renamed, value))
    if type(value).__module__.startswith("_pytest.") and hasattr(value, "__dict__"):
        vars(value).update({name: _renamed(inner) for name, inner in vars(value).items()})
    return value


@cache
def _names() -> tuple["re.Pattern[str]", dict[str, str]]:
    """What to print for each path, as pytest, Python or Cython write it."""
    cython: list[str] = _SETTINGS["cython"]
    # Cython names a file from its package or from where it ran. An ending that two have is left.
    endings: dict[str, list[str]] = {}
    for file in cython:
        for start in range(1, len(parts := Path(file).parts)):
            endings.setdefault("/".join(parts[start:]), []).append(file)
    names = {ending: _shown(files[0]) for ending, files in endings.items() if len(files) == 1}
    for installed, file in _ORIGINALS.items():
        names[installed] = names[_relative(installed)] = _shown(file)
    if _COPY:
        here, top = _copy_of(_CWD), _COPY + os.sep
        names |= {here + os.sep: "", top: _original(top)}
        names |= {_relative(here) + os.sep: "", _relative(_COPY) + os.sep: _original(top)}
    alternatives = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return re.compile(rf"(?<![\w./\\-])(?:{alternatives})"), names


def _relative(path: str) -> str:
    same_drive = os.path.splitdrive(path)[0] == os.path.splitdrive(_CWD)[0]
    return os.path.relpath(path, _CWD) if same_drive else path


def _shown(path: str) -> str:
    return min(_relative(path), path, key=len)


def _measure_the_checkout() -> None:
    """coverage.py then takes each installed file for its original, so `source` and `omit` hold."""
    from coverage import inorout

    if not (hasattr(inorout, "canonical_filename") and hasattr(inorout, "InOrOut")):
        raise pytest.UsageError("wheelweld does not know this coverage.py; require an older one")
    canonical, initialize = inorout.canonical_filename, inorout.InOrOut.__init__
    # What has no original: the merged wheel's stubs, and what the build generated.
    omitted = [
        f"*/site-packages/{top}{rest}" for top in _SETTINGS["installed"] for rest in ("", "/*")
    ]

    def without_generated_files(self: Any, config: Any, *args: Any, **kwargs: Any) -> None:
        config.run_omit = [*config.run_omit, *omitted]
        if _SETTINGS["has_other_packages"]:  # whose runs may import it
            config.disable_warnings = [*config.disable_warnings, "module-not-imported"]
        initialize(self, config, *args, **kwargs)

    inorout.canonical_filename = lambda name: canonical(_original(os.path.abspath(name)))
    inorout.InOrOut.__init__ = without_generated_files


def _add_to_earlier_coverage(config: pytest.Config, mark: Path) -> None:
    """Each run writes the reports of all so far. Only the last prints one, or judges the total."""
    options = config.known_args_namespace
    options.cov_append = options.cov_append or mark.exists()
    mark.touch()
    is_asked_for = any(str(one).startswith("--cov") for one in config.invocation_params.args)
    # Other packages do not measure just because this one's settings say so.
    is_own = config.inipath and Path(_original(str(config.inipath))).is_relative_to(
        _SETTINGS["package"]
    )
    if not _SETTINGS["is_last_of_package" if is_own and not is_asked_for else "is_last"]:
        files = {kind: to for kind, to in options.cov_report.items() if not kind.startswith("term")}
        options.cov_report, options.cov_fail_under = files or {"": None}, 0


def _note_write(event: str, arguments: tuple[Any, ...]) -> None:
    """So that --watch does not take a report for a save."""
    if event == "open":
        written = arguments[0] if arguments[2] & (os.O_WRONLY | os.O_RDWR) else None
    elif event in ("os.rename", "sqlite3.connect"):
        written = arguments[1 if event == "os.rename" else 0]
    else:
        return
    if isinstance(written, str | bytes | os.PathLike):
        path = os.path.abspath(os.fsdecode(written))
        if not path.startswith(str(_FOLDER)):
            with open(os.path.join(str(_FOLDER), "written"), "ab") as listing:
                listing.write(os.fsencode(path) + b"\0")
