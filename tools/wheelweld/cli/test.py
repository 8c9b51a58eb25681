"""`wheelweld test`."""

import argparse
import os
import shlex
from pathlib import Path

from wheelweld.building.flow import build
from wheelweld.cli.github import step_summary
from wheelweld.cli.options import add_build_options, build_options
from wheelweld.cli.report import print_json
from wheelweld.console import format_table, stderr_progress
from wheelweld.environments.scratch import scratch_folder
from wheelweld.errors import UsageError, suggest
from wheelweld.testing.choosing import choose_tests
from wheelweld.testing.flow import PackageOutcome, try_wheels

_HEADER = ("package", "major", "bindings", "modules", "tests")


def configure(parser: argparse.ArgumentParser) -> None:
    add_build_options(parser, targets="PACKAGE|PATH|TEST")
    parser.add_argument(
        "--under",
        type=int,
        metavar="MAJOR",
        help="build every major as usual, but run the tests under this one alone",
    )
    parser.add_argument(
        "--pytest",
        type=_words,
        default=[],
        metavar="ARGUMENTS",
        help="more arguments for pytest, as in --pytest='-x -k stream'",
    )


def _words(text: str) -> list[str]:
    # On Windows a backslash is part of a path, and no escape.
    return shlex.split(text.replace("\\", "\\\\") if os.name == "nt" else text)


def run(args: argparse.Namespace) -> int:
    choice = choose_tests(args.targets, args.pytest, Path.cwd())
    project, suites = choice.project, choice.suites
    majors = [cuda.major for cuda in project.versions.select(args.cuda)]
    if args.under not in (None, *majors):
        raise UsageError(f"CUDA {args.under} is not built", fix=suggest("", map(str, majors)))
    options, progress = build_options(args), stderr_progress()
    with scratch_folder() as folder:
        built = build(project, choice.packages, folder, options, progress)
        outcomes = try_wheels(built, project, options, progress, under=args.under, suites=suites)
    ok = not any(outcome.tests == "failed" for outcome in outcomes)
    results = [_as_json(outcome) for outcome in outcomes]
    rows = [[str(result[key]) for key in _HEADER] for result in results]
    step_summary("wheelweld test", _HEADER, rows)
    if args.json:
        print_json({"ok": ok, "results": results})
    else:
        print(format_table(_HEADER, rows))
    return 0 if ok else 1


def _as_json(outcome: PackageOutcome) -> dict[str, object]:
    return {
        "package": outcome.package,
        "major": outcome.major,
        "bindings": outcome.bindings or "none",
        "modules": outcome.modules,
        "tests": outcome.tests,
    }
