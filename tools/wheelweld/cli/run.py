"""`wheelweld run`."""

import argparse
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from wheelweld.cli.github import step_summary
from wheelweld.cli.options import add_no_cache_option
from wheelweld.cli.report import print_json
from wheelweld.config.project import find_project
from wheelweld.console import first_few, format_table, inert, stderr_progress
from wheelweld.environments.scratch import scratch_folder
from wheelweld.errors import UsageError, WheelweldError
from wheelweld.matrix.filters import distinct_without_gpu, in_modes
from wheelweld.matrix.jobs import Job
from wheelweld.matrix.lookup import find_job, find_matrix
from wheelweld.matrix.planning import plan_workflow
from wheelweld.process import quote
from wheelweld.releasing.folder import released_by_tag
from wheelweld.testing.jobs.fitting import Fitter, Options
from wheelweld.testing.jobs.result import COUNTS, Result, culprit_as_json
from wheelweld.testing.jobs.runner import JobRunner
from wheelweld.testing.suites import Failure


def configure(parser: argparse.ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument(
        "id", nargs="?", metavar="JOB_ID", help="the job, as `wheelweld matrix` lists it"
    )
    which.add_argument(
        "--all", action="store_true", help="run every job of --workflow that fits this machine"
    )
    add = parser.add_argument
    add("--workflow", help="the workflow whose jobs --all runs")
    add(
        "--mode",
        action="append",
        default=[],
        help="with --all, run only the jobs of this mode; can be repeated",
    )
    add("--file", type=Path, help="the matrix (default: ci/test-matrix.yml)")
    add(
        "--wheels",
        type=Path,
        metavar="DIR",
        help="the folder of merged wheels to test (default: build them)",
    )
    add(
        "--python",
        metavar="PATH",
        help="use this interpreter and its packages, such as its torch, without changing them",
    )
    add("--no-gpu", action="store_true", help="run the CPU part of a job that needs a GPU")
    add("--packages", default="", metavar="A,B", help="test only these packages")
    add(
        "--replay",
        type=Path,
        metavar="DIR",
        help="install exactly what the earlier run in this test-results/ did",
    )
    add(
        "--blame",
        type=Path,
        metavar="DIR",
        help="find what broke the job since the good run in this test-results/",
    )
    add("--keep", action="store_true", help="keep the job's environment, and say how to enter it")
    add_no_cache_option(parser)
    add("--json", action="store_true", help="print the result as JSON")


def run(args: argparse.Namespace) -> int:
    if args.all and not args.workflow:
        raise UsageError("--all needs a workflow", fix="add one, as in --workflow nightly")
    if args.mode and not args.all:
        raise UsageError("--mode chooses among the jobs of --all, and a JOB_ID is one job")
    matrix, project = find_matrix(args.file, Path.cwd()), find_project(Path.cwd())
    released = released_by_tag(args.wheels) if args.wheels else []
    if not args.packages and 0 < len(released) < len(project.packages):
        args.packages = ",".join(released)
    packages = [project.package(name).name for name in args.packages.replace(",", " ").split()]
    options = Options(
        args.wheels,
        args.python,
        args.no_gpu,
        packages,
        args.replay,
        args.blame,
        args.keep,
        released,
        args.no_cache,
    )
    with scratch_folder() as scratch:
        runner = JobRunner(Fitter(matrix, project, options), scratch, stderr_progress())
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
    jobs = in_modes(plan_workflow(runner.fitter.matrix, args.workflow).jobs, args.mode)
    unfit = {job.id: reason for job in jobs if (reason := runner.why_unfit(job))}
    jobs = [job for job in jobs if job.id not in unfit]
    if not jobs:
        for_gpu = not args.no_gpu and any("GPU" in why or "driver" in why for why in unfit.values())
        raise WheelweldError(
            "\n".join([f"no job of '{args.workflow}' fits this machine", *_reasons(unfit)]),
            fix="--no-gpu runs the CPU parts of the jobs that need a GPU" if for_gpu else "",
        )
    return distinct_without_gpu(jobs) if args.no_gpu else jobs, unfit


def _reasons(unfit: dict[str, str]) -> list[str]:
    reasons = list(unfit.values())
    return [f"  {reasons.count(reason)} not run: {reason}" for reason in dict.fromkeys(reasons)]


def _print(results: Sequence[Result], unfit: dict[str, str], args: argparse.Namespace) -> None:
    header = ("job", "result", *COUNTS)
    rows = [[r.job.id, _verdict(r), *(str(r.counts[name]) for name in COUNTS)] for r in results]
    step_summary("wheelweld run", header, rows)
    for result in results:
        failure = [("error", result.error), *_next_steps(result, args)] if result.error else []
        step_summary(result.job.id, ("what", "loaded"), [*_facts(result), *failure])
    if args.json:
        print_json(_as_json(results, unfit, args))
    else:
        for result in results:
            if lines := [f"  {name}: {value}" for name, value in _facts(result)]:
                print(inert("\n".join([result.job.id, *lines, ""])))
        print(inert("\n".join([format_table(header, rows), *_reasons(unfit)])))
    sys.stdout.flush()
    for result in results:
        if result.error:
            lines = [f"error: {result.job.id}: {result.error}"]
            lines += [f"  {name}: {value}" for name, value in _next_steps(result, args)]
            print(inert("\n".join(lines)), file=sys.stderr)


def _verdict(result: Result) -> str:
    limits = []
    if result.cpu_part_only:
        limits.append("CPU part")
    if result.held_back:
        limits.append("held back")
    verdict = "failed" if result.error else "passed"
    return f"{verdict} ({', '.join(limits)})" if limits else verdict


def _facts(result: Result) -> Iterator[tuple[str, str]]:
    yield from result.evidence.loaded.items()
    yield from (("held back", str(held)) for held in result.held_back)
    for run in result.evidence.runs:
        if run.name in result.evidence.known:
            counts = [f"{run.counts[name]} {name}" for name in COUNTS]
            counts.append(f"{run.counts['excused']} known to fail")
            yield f"suite of {run.name}", ", ".join(counts)
    for suite, known in result.evidence.known.items():
        for pattern in known.now_passing:
            yield "now passes", f"{suite}: {pattern}; remove it from known-failures"
        for pattern in known.unmatched:
            yield "known failure that did not run", f"{suite}: {pattern}"
    blame = result.blame
    yield from (("changed", str(change)) for change in (*blame.changes, *blame.other_changes))
    yield from (("note", doubt) for doubt in blame.doubts)
    if result.entrance and not result.error:
        yield "to enter", quote([result.entrance])


def _next_steps(result: Result, args: argparse.Namespace) -> Iterator[tuple[str, str]]:
    findings = list(result.blame.findings())
    for sentence, failures in findings:
        yield "blame", sentence + _listed(failures)
    if not findings and result.evidence.failures:
        yield "failed tests", str(len(result.evidence.failures)) + _listed(result.evidence.failures)
    if result.entrance:
        yield "to enter", quote([result.entrance])
    yield "to reproduce", _command(result, args)


def _listed(failures: Sequence[Failure]) -> str:
    return "".join(f"\n    {line}" for line in first_few([str(f) for f in failures if f.suite]))


def _as_json(
    results: Sequence[Result], unfit: dict[str, str], args: argparse.Namespace
) -> dict[str, object]:
    return {
        "ok": not any(result.error for result in results),
        "not_run": unfit,
        "culprits": [
            {"job": result.job.id, **culprit_as_json(culprit)}
            for result in results
            for culprit in result.blame.culprits
        ],
        "jobs": [{**result.as_json(), "command": _command(result, args)} for result in results],
    }


def _command(result: Result, args: argparse.Namespace) -> str:
    """A job that failed after its install is replayed, so that nothing is resolved afresh."""
    argv = ["wheelweld", "run", result.job.id]
    options = {name: getattr(args, name) for name in ("file", "wheels", "python", "packages")}
    if (result.error and result.lock) or args.replay:
        options["replay"] = os.path.relpath(result.folder.parent)
        if not result.job["TORCH_VER"]:  # its wheel is the one file that the results do not hold
            del options["wheels"]
    for option, value in options.items():
        if value:
            argv += [f"--{option}", str(value)]
    if args.no_gpu:
        argv.append("--no-gpu")
    return quote(argv)
