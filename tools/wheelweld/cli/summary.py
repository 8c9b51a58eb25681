"""`wheelweld summary`."""

import argparse
from pathlib import Path

from wheelweld.cli.github import step_summary
from wheelweld.cli.report import print_json
from wheelweld.console import first_few, inert
from wheelweld.errors import UsageError
from wheelweld.matrix.lookup import find_matrix, select_jobs
from wheelweld.testing.jobs.night import Row, night_rows
from wheelweld.testing.jobs.result import RESULTS_FOLDER, JobFolder


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "results",
        nargs="?",
        type=Path,
        default=Path(RESULTS_FOLDER),
        metavar="DIR",
        help="the jobs' results (default: %(default)s)",
    )
    add("--workflow", help="also name the jobs of this workflow that left no result")
    add(
        "--runners",
        choices=("gpu", "hosted"),
        default="gpu",
        help="the runners of that workflow, as given to `wheelweld matrix`",
    )
    add("--json", action="store_true", help="print the table as JSON")


def run(args: argparse.Namespace) -> int:
    ids = {folder.name for folder in args.results.glob("[!.]*/")}
    if args.workflow:
        matrix, hosted = find_matrix(None, Path.cwd()), args.runners == "hosted"
        plan = select_jobs(matrix, args.workflow, cwd=Path.cwd(), hosted=hosted)
        ids.update(job.id for job in plan.jobs)
    if not ids:
        raise UsageError("there are no results of `wheelweld run` here", file=args.results)
    found = {name: JobFolder(args.results / name).result() for name in sorted(ids)}
    results = [result for result in found.values() if result]
    rows = night_rows(results, absent=[name for name, result in found.items() if not result])
    passed = sum(result["ok"] for result in results)
    title = f"{passed} of {len(ids)} jobs passed"
    step_summary(title, ("state", "cause", "jobs", "tests"), map(_cells, rows))
    if args.json:
        print_json({"ok": passed == len(ids), "rows": [_as_json(row) for row in rows]})
    else:
        print(inert("\n\n".join([*map(_as_text, rows), title])))
    return 0 if passed == len(ids) else 1


def _cells(row: Row) -> list[str]:
    return [row.state, row.cause, "\n".join(row.jobs), "\n".join(first_few(row.tests))]


def _as_text(row: Row) -> str:
    lines = [
        *(f"job {job}" for job in row.jobs),
        *(f"test {test}" for test in first_few(row.tests)),
    ]
    return "\n  ".join([": ".join(filter(None, [row.state, row.cause])), *lines])


def _as_json(row: Row) -> dict[str, object]:
    return {"state": row.state, "cause": row.cause, "jobs": row.jobs, "tests": row.tests}
