"""`wheelweld run`."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from wheelweld.cli.github import step_summary
from wheelweld.cli.report import print_json
from wheelweld.config.project import find_project
from wheelweld.console import format_table, stderr_progress
from wheelweld.environments.scratch import scratch_folder
from wheelweld.errors import UsageError, WheelweldError
from wheelweld.matrix.filters import distinct_without_gpu, in_modes
from wheelweld.matrix.jobs import Job
from wheelweld.matrix.lookup import find_job, find_matrix
from wheelweld.matrix.planning import plan_workflow
from wheelweld.process import quote
from wheelweld.testing.jobs.runner import JobRunner, Options, Result

_COUNTS = ("passed", "failed", "skipped")


def configure(parser: argparse.ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("id", nargs="?", metavar="JOB_ID", help="as `wheelweld matrix` lists it")
    which.add_argument(
        "--all", action="store_true", help="every job of --workflow that fits this machine"
    )
    add = parser.add_argument
    add("--workflow", help="whose jobs --all runs; a JOB_ID is by default found in any")
    add("--mode", action="append", default=[], help="with --all: only this MODE; can be repeated")
    add("--file", type=Path, help="the matrix (default: ci/test-matrix.yml)")
    add("--wheels", type=Path, metavar="DIR", help="the merged wheels (default: build them)")
    add("--python", metavar="PATH", help="layer the job on this interpreter and its packages")
    add("--no-gpu", action="store_true", help="run the CPU part of a job that needs a GPU")
    add("--packages", default="", metavar="A,B", help="test only these (default: all)")
    add("--json", action="store_true", help="print the result as JSON")


def run(args: argparse.Namespace) -> int:
    if args.all and not args.workflow:
        raise UsageError("--all needs a workflow", fix="add one, as in --workflow nightly")
    if args.mode and not args.all:
        raise UsageError("--mode chooses among the jobs of --all, and a JOB_ID is one job")
    matrix, project = find_matrix(args.file, Path.cwd()), find_project(Path.cwd())
    packages = [project.package(name).name for name in args.packages.replace(",", " ").split()]
    options = Options(args.wheels, args.python, args.no_gpu, packages)
    with scratch_folder() as scratch:
        runner = JobRunner(matrix, project, options, scratch, stderr_progress())
        if args.all:
            jobs, unfit = _fitting(runner, args)
        else:
            jobs, unfit = [find_job(matrix, args.id, args.workflow)], {}
        results = []
        for number, job in enumerate(jobs, start=1):
            runner.progress.note(f"job {number} of {len(jobs)}: {job.id}")
            results.append(runner.run(job))
    _print(results, unfit, args)
    return 1 if any(result.error for result in results) else 0


def _fitting(runner: JobRunner, args: argparse.Namespace) -> tuple[list[Job], dict[str, str]]:
    """The jobs to run, and why each of the others is not."""
    jobs = in_modes(plan_workflow(runner.matrix, args.workflow).jobs, args.mode)
    unfit = {job.id: reason for job in jobs if (reason := runner.why_unfit(job))}
    jobs = [job for job in jobs if job.id not in unfit]
    if not jobs:
        raise WheelweldError(
            "\n".join([f"no job of '{args.workflow}' fits this machine", *_reasons(unfit)]),
            fix="--no-gpu runs the CPU parts of the jobs that need a GPU",
        )
    return distinct_without_gpu(jobs) if args.no_gpu else jobs, unfit


def _reasons(unfit: dict[str, str]) -> list[str]:
    reasons = list(unfit.values())
    return [f"  {reasons.count(reason)} not run: {reason}" for reason in dict.fromkeys(reasons)]


def _print(results: Sequence[Result], unfit: dict[str, str], args: argparse.Namespace) -> None:
    header = ("job", "result", *_COUNTS)
    rows = [[r.job.id, _verdict(r), *(str(r.tests[name]) for name in _COUNTS)] for r in results]
    step_summary("wheelweld run", header, rows)
    for result in results:
        failure = [("error", result.error), ("to reproduce", _command(result.job, args))]
        facts = [*result.loaded.items(), *(failure if result.error else [])]
        step_summary(result.job.id, ("what", "loaded"), facts)
    if args.json:
        report = {"ok": not any(result.error for result in results), "not_run": unfit}
        print_json({**report, "jobs": [_as_json(r, args) for r in results]})
    else:
        for result in (result for result in results if result.loaded):
            lines = (f"  {name}: {value}" for name, value in result.loaded.items())
            print(result.job.id, *lines, "", sep="\n")
        print(format_table(header, rows), *_reasons(unfit), sep="\n")
    sys.stdout.flush()
    for result in (result for result in results if result.error):
        print(f"error: {result.job.id}: {result.error}", file=sys.stderr)
        print(f"  to reproduce: {_command(result.job, args)}", file=sys.stderr)


def _verdict(result: Result) -> str:
    verdict = "failed" if result.error else "passed"
    return f"{verdict} (CPU part)" if result.cpu_part_only else verdict


def _as_json(result: Result, args: argparse.Namespace) -> dict[str, object]:
    return {
        "id": result.job.id,
        "ok": not result.error,
        "error": result.error or None,
        "cpu_part_only": result.cpu_part_only,
        "loaded": result.loaded,
        "tests": {name: result.tests[name] for name in _COUNTS},
        "command": _command(result.job, args),
    }


def _command(job: Job, args: argparse.Namespace) -> str:
    words = ["wheelweld", "run", job.id]
    for option in ("file", "wheels", "python", "packages"):
        words += [f"--{option}", str(value)] if (value := getattr(args, option)) else []
    return quote([*words, *(["--no-gpu"] if args.no_gpu else [])])
