"""Looking up the matrix file, one job by its ID, or the jobs of a workflow that CI asks for."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from wheelweld.config.project import find_project
from wheelweld.config.versions import VERSIONS_FILE
from wheelweld.console import first_few
from wheelweld.errors import UsageError, WheelweldError, combined
from wheelweld.matrix import filters
from wheelweld.matrix.conflicts import conflicts
from wheelweld.matrix.jobs import Job
from wheelweld.matrix.model import MATRIX_FILE, Matrix
from wheelweld.matrix.planning import Plan, distinct, plan_workflow
from wheelweld.matrix.reading import load_matrix
from wheelweld.matrix.size import GITHUB_JOB_LIMIT, Room, advice_for


def find_matrix(file: Path | None, cwd: Path) -> Matrix:
    """The matrix in `file`, or else that of the repository around `cwd`."""
    if file is not None:
        return load_matrix(file)
    for folder in (cwd, *cwd.parents):
        if (folder / MATRIX_FILE).is_file():
            return load_matrix(MATRIX_FILE if folder == cwd == Path.cwd() else folder / MATRIX_FILE)
        if (folder / ".git").exists():
            break
    raise WheelweldError(
        f"there is no {MATRIX_FILE.as_posix()} in or above {cwd}",
        fix="run `wheelweld init` to write one, or name one with --file",
    )


def find_job(matrix: Matrix, job_id: str, workflow: str | None = None) -> Job:
    workflows = [workflow] if workflow else list(matrix.workflows)
    plans = (plan_workflow(matrix, name) for name in workflows)
    jobs = {job.id: job for job in distinct(job for plan in plans for job in plan.jobs)}
    if job_id.lower() not in jobs:
        close = "".join(f"did you mean {one}? " for one in get_close_matches(job_id, jobs, n=1))
        raise UsageError(
            f"there is no job '{job_id}'",
            fix=f"{close}`wheelweld matrix --workflow NAME` lists the jobs",
            file=matrix.file,
        )
    return jobs[job_id.lower()]


def select_jobs(
    matrix: Matrix,
    workflow: str,
    *,
    cwd: Path,
    platforms: Sequence[str] = (),
    modes: Sequence[str] = (),
    changed_since: str = "",
    packages: Sequence[str] = (),
    hosted: bool = False,
) -> Plan:
    """The filtered jobs, with the coverage of the whole workflow."""
    narrowed = {"PLATFORM": platforms, "MODE": modes or changed_since or packages or hosted}
    narrowed |= dict.fromkeys(filters.GPU_KEYS, hosted)
    room = Room(GITHUB_JOB_LIMIT, [key for key in narrowed if narrowed[key]])
    plan = plan_workflow(matrix, workflow, room)
    jobs = filters.on_platforms(filters.in_modes(plan.jobs, modes), platforms)
    given = [f"--mode {mode}" for mode in modes] + [f"--platform {name}" for name in platforms]
    # The file's own project: another's matrix can be listed from anywhere.
    own = find_project(matrix.file.parent)
    if own.packages:
        jobs = filters.with_something_to_test(jobs, matrix, own)
    if packages:
        jobs = filters.for_packages(jobs, packages, matrix, find_project(cwd))
        given.append(f"keeping to {', '.join(packages)}")
    if hosted:
        jobs = filters.on_hosted_runners(jobs, matrix)
        given.append("--runners hosted")
    if changed_since:
        project = find_project(cwd)
        files = filters.changed_files(project.root, changed_since)
        affected = filters.affected_packages(project, files)
        # GitHub refuses an empty matrix, and an empty commit is a way to ask for a whole run.
        if affected:
            jobs = filters.for_packages(jobs, affected, matrix, project) or jobs
    if not jobs:
        raise WheelweldError(
            f"the workflow '{workflow}' has no jobs"
            + (f" left after {' '.join(given)}" if plan.jobs else ""),
            fix="drop a filter" if plan.jobs else "give it axes or rows",
            file=matrix.file,
        )
    if len(jobs) > GITHUB_JOB_LIMIT:
        raise WheelweldError(
            f"the workflow '{workflow}' has {len(jobs)} jobs, and GitHub takes {GITHUB_JOB_LIMIT}",
            fix=advice_for(jobs, matrix.blocks(workflow)),
            file=matrix.file,
        )
    if errors := list(conflicts(jobs, matrix, own)):
        raise combined(errors)
    if not (own.packages or matrix.versions):  # so there is no release to compare with
        return replace(plan, jobs=jobs)
    built = (matrix.versions and matrix.versions.pythons) or own.versions.pythons
    return replace(plan, jobs=jobs, warnings=_pythons_not_built(jobs, built))


def _pythons_not_built(jobs: Sequence[Job], built: Sequence[str]) -> list[str]:
    """Such a job is still listed: a pure or abi3 wheel, or one from elsewhere, may serve it."""
    warnings = []
    for python in dict.fromkeys(job["PY_VER"] for job in jobs if job["PY_VER"] not in built):
        names = first_few([job.id for job in jobs if job["PY_VER"] == python], most=3)
        warnings.append(
            f"a release does not build for Python {python}, which is tested by {', '.join(names)}. "
            f"It builds for {', '.join(built)}; list others under `python` in "
            f"{VERSIONS_FILE.as_posix()}"
        )
    return warnings
