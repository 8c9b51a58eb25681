"""`wheelweld test`."""

import argparse
import os
import shlex
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from merge_wheels import Variant
from wheelweld.buildcache.builder import local_builder
from wheelweld.buildcache.workers import Workers
from wheelweld.building.flow import build
from wheelweld.building.results import BuiltWheel
from wheelweld.cli.github import step_summary
from wheelweld.cli.options import add_build_options, build_options
from wheelweld.cli.report import print_json
from wheelweld.cli.watch import Round, Selection, failed_round, watch
from wheelweld.config.requirements import with_packages_for_tests
from wheelweld.console import Progress, format_table, stderr_progress
from wheelweld.environments.scratch import scratch_folder
from wheelweld.errors import UsageError, WheelweldError, suggest
from wheelweld.testing.checkout import Runs
from wheelweld.testing.choosing import choose_tests, verbosity_of
from wheelweld.testing.flow import PackageOutcome, try_wheels

_HEADER = ("package", "python", "major", "torch", "bindings", "modules", "tests")
_NOTHING_SELECTED = "no test was selected, in any package or variant"


class _Tested(NamedTuple):
    built: list[BuiltWheel]
    outcomes: list[PackageOutcome]
    written: list[Path]  # into the checkout
    error: WheelweldError | None = None


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] [PACKAGE|PATH|TEST ...] [pytest's options]"
    parser.epilog = (
        "All other options are pytest's, and so is all that follows --. -v also shows the build "
        "backend's output as it comes, and -q hides wheelweld's progress."
    )
    parser.set_defaults(rest="arguments", passes_on=True)
    add_build_options(parser)
    parser.add_argument(
        "--under",
        type=_variant,
        metavar="MAJOR",
        help="build every variant, but test only this major or variant, such as 12 or "
        "cu12torch2.10",
    )
    parser.add_argument(
        "--pytest",
        type=_split_arguments,
        default=[],
        metavar="ARGUMENTS",
        help="more arguments for pytest, in one string",
    )


def _variant(text: str) -> Variant:
    if variant := Variant(int(text)) if text.isdecimal() else Variant.parse(text):
        return variant
    raise argparse.ArgumentTypeError(f"'{text}' is neither a CUDA major nor a variant")


def _split_arguments(text: str) -> list[str]:
    # On Windows a backslash is part of a path, and no escape.
    return shlex.split(text.replace("\\", "\\\\") if os.name == "nt" else text)


def run(args: argparse.Namespace) -> int:
    verbosity = verbosity_of(args.arguments)
    args.quiet = verbosity < 0
    if args.watch:
        watch(partial(_select, args), partial(_round, args), verbosity, as_json=args.json)
    _, outcomes, _, error = _test(args, stderr_progress(verbosity))
    if error:
        raise error
    several = len({outcome.python for outcome in outcomes}) > 1
    shown = {"python": several, "torch": any(outcome.variant.torch for outcome in outcomes)}
    header = [key for key in _HEADER if shown.get(key, True)]
    rows = [[str(result.get(key, "any")) for key in header] for result in map(_as_json, outcomes)]
    step_summary("wheelweld test", header, rows)
    document = _document(outcomes)
    if args.json:
        print_json(document)
    elif not (args.quiet and document["ok"]):
        print(format_table(header, rows))
    return 0 if document["ok"] else 1


def _select(args: argparse.Namespace) -> Selection:
    choice = choose_tests(args.arguments, args.pytest, Path.cwd())
    return choice.project, with_packages_for_tests(choice.project, choice.packages)


def _test(args: argparse.Namespace, progress: Progress, workers: Workers | None = None) -> _Tested:
    choice = choose_tests(args.arguments, args.pytest, Path.cwd())
    project, suites = choice.project, choice.suites
    majors, under = [cuda.major for cuda in project.versions.select(args.cuda)], args.under
    if under and under.major not in majors:
        raise UsageError(f"CUDA {under.major} is not built", fix=suggest("", map(str, majors)))
    options = build_options(args, project.versions)
    built: list[BuiltWheel] = []
    with scratch_folder() as folder, scratch_folder() as of_runs:
        runs = Runs(of_runs, choice.junit, notes_writes=args.watch)
        try:
            builder = local_builder(project, options, progress, workers)
            packages = with_packages_for_tests(project, choice.packages)
            built = build(project, packages, folder, options, builder, progress)
            variants = sorted({variant for wheel in built for variant in wheel.variants})
            if under and under.torch and variants and not any(map(under.fits, variants)):
                raise UsageError(f"{under} is not built", fix=suggest("", map(str, variants)))
            outcomes = try_wheels(
                built, project, options, progress, under=under, suites=suites, runs=runs
            )
        except WheelweldError as error:
            return _Tested(built, [], runs.finish(str(error)), error)
        has_run = any(outcome.tests != "not run" for outcome in outcomes)
        if has_run and runs.selected_nothing(is_narrowed=choice.is_narrowed):
            print(f"error: {_NOTHING_SELECTED}", file=sys.stderr)
            failed = [o if o.tests == "not run" else replace(o, tests="failed") for o in outcomes]
            return _Tested(built, failed, runs.finish(_NOTHING_SELECTED))
        return _Tested(built, outcomes, runs.finish())


def _round(args: argparse.Namespace, progress: Progress, workers: Workers) -> Round:
    built, outcomes, written, error = _test(args, progress, workers)
    discovered = [file for wheel in built for file in wheel.discovered]
    if error:  # not raised, or the watcher would take the reports for a save
        return failed_round(error, workers)._replace(discovered=discovered, written=written)
    args.refresh = False  # once is enough
    several = len({outcome.python for outcome in outcomes}) > 1
    verdicts = []
    for outcome in outcomes:
        if outcome.tests != "not run":
            where = f"{outcome.variant} {outcome.python}" if several else outcome.variant
            verdicts.append(f"{outcome.package} {where} {outcome.tests}")
    return Round(", ".join(verdicts), _document(outcomes), discovered, written)


def _document(outcomes: Sequence[PackageOutcome]) -> dict[str, object]:
    ok = not any(outcome.tests == "failed" for outcome in outcomes)
    return {"ok": ok, "results": [_as_json(outcome) for outcome in outcomes]}


def _as_json(outcome: PackageOutcome) -> dict[str, object]:
    return {
        "package": outcome.package,
        "python": outcome.python,
        "major": outcome.variant.major,
        **({"torch": outcome.variant.torch_release} if outcome.variant.torch else {}),
        "bindings": outcome.bindings or "none",
        "modules": outcome.modules,
        "tests": outcome.tests,
    }
