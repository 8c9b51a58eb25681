"""`wheelweld matrix`."""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path

from wheelweld import secrets
from wheelweld.cli.github import set_output, step_summary
from wheelweld.config.project import find_project
from wheelweld.console import format_table, inert
from wheelweld.matrix.keys import describe
from wheelweld.matrix.lookup import find_matrix, select_jobs
from wheelweld.matrix.planning import Part, Plan
from wheelweld.releasing.tags import read_tag


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--file", type=Path, help="the matrix (default: ci/test-matrix.yml)")
    parser.add_argument(
        "--workflow", default="pull-request", help="whose jobs to list (default: %(default)s)"
    )
    parser.add_argument(
        "--platform",
        action="append",
        default=[],
        help="only this platform, such as linux-64, or all of linux or windows; can be repeated",
    )
    parser.add_argument(
        "--mode", action="append", default=[], help="only the jobs of this MODE; can be repeated"
    )
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--tag", default="", help="only the packages that this tag releases")
    which.add_argument(
        "--changed-since",
        metavar="REF",
        default="",
        help="only the packages that changed since this git ref, and their dependants; a change "
        "outside every package, or none at all, selects them all",
    )
    parser.add_argument(
        "--runners",
        choices=("gpu", "hosted"),
        default="gpu",
        help="with hosted, put the jobs on GitHub's own runners, to be run with --no-gpu",
    )
    parser.add_argument(
        "--format",
        choices=("table", "json"),
        default="table",
        help="with json, print what GitHub's strategy.matrix takes (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> int:
    plan = select_jobs(
        find_matrix(args.file, Path.cwd()),
        args.workflow,
        cwd=Path.cwd(),
        # A workflow passes an empty value where it wants no filter.
        platforms=list(filter(None, args.platform)),
        modes=list(filter(None, args.mode)),
        changed_since=args.changed_since,
        packages=_released_by(args.tag) if args.tag else (),
        hosted=args.runners == "hosted",
    )
    secrets.remember([job.variables for job in plan.jobs])
    document = json.dumps({"include": [job.as_json() for job in plan.jobs]})
    header, rows = _table(plan)
    report = "\n".join([f"Listed: {_count(len(plan.jobs), 'job')}.", *_report(plan, args.workflow)])
    if args.format == "json":
        print(document)
        print(inert(report), file=sys.stderr)
    else:
        print(inert(f"{format_table(header, rows)}\n\n{report}"))
    for warning in plan.warnings:
        print(f"warning: {inert(warning)}", file=sys.stderr)
    set_output("matrix", document)
    step_summary(f"Test jobs: {args.workflow}", header, rows)
    step_summary("Coverage", ["Before filters"], [[line] for line in _report(plan, args.workflow)])
    return 0


def _released_by(tag: str) -> list[str]:
    return [package.name for package in read_tag(find_project(Path.cwd()), tag).packages]


def _table(plan: Plan) -> tuple[list[str], list[list[str]]]:
    """An ID spells out the job's values, so they need no columns."""
    rows = [[job.id, job.os, job.runner, ",".join(job.packages)] for job in plan.jobs]
    width = 4 if any(job.packages for job in plan.jobs) else 3
    return ["ID", "OS", "RUNNER", "PACKAGES"][:width], [row[:width] for row in rows]


def _report(plan: Plan, workflow: str) -> Iterator[str]:
    for part in plan.parts:
        yield f"{workflow}{f' ({part.name})' if part.name else ''}: {_coverage(part)}."
        for pair in part.coverage.missing:
            yield f"  not covered: {describe(pair)}"


def _coverage(part: Part) -> str:
    coverage, jobs = part.coverage, _count(part.jobs, "job")
    if not coverage.keys:
        return jobs
    unit = "pairs" if len(coverage.keys) > 1 else "values"
    text = f"{coverage.covered} of {coverage.allowed} {unit} of {', '.join(coverage.keys)}"
    ruled_out = f"; the rules forbid {coverage.ruled_out} more" if coverage.ruled_out else ""
    return f"{jobs}, covering {text}{ruled_out}"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
