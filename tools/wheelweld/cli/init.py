"""`wheelweld init`."""

import argparse
import os
import sys
from pathlib import Path

from wheelweld.config.project import Project, find_project
from wheelweld.errors import UsageError, WheelweldError, combined
from wheelweld.scaffolding.changes import Change, Outcome, apply
from wheelweld.scaffolding.plan import plan_generated, plan_refresh, plan_setup, warnings_about
from wheelweld.scaffolding.requirement import parse_requirement

_REFRESH = "run `wheelweld init --refresh`"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path",
        nargs="?",
        type=Path,
        default=Path(),
        metavar="PATH",
        help="a folder of the repository (default: .)",
    )
    parser.add_argument(
        "--requirement",
        metavar="SOURCE",
        help="where the noxfile and workflows get wheelweld: a URL, a path or wheelweld==X.Y "
        "(default: where this one came from)",
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "--refresh",
        action="store_true",
        help="upgrade to this wheelweld: the pin, the workflows and scripts that you never edited, "
        "and each package's build backend and table of majors",
    )
    mode.add_argument(
        "--check",
        action="store_true",
        help="write nothing; fail if a package's build backend or table of majors is stale",
    )
    mode.add_argument(
        "--force",
        action="store_true",
        help="start again: overwrite the versions file, matrix, noxfile and workflows too",
    )


def run(args: argparse.Namespace) -> int:
    if not args.path.is_dir():
        raise UsageError(f"{args.path} is not a folder")
    if args.requirement is not None and args.check:
        raise UsageError("--check writes nothing, so it takes no --requirement")
    project = find_project(args.path)
    if args.check:
        return _check(project)
    requirement = None if args.requirement is None else parse_requirement(args.requirement)
    if args.refresh:
        changes = plan_refresh(project, requirement)
    else:
        changes = plan_setup(project, requirement, force=args.force)
    apply(changes)
    _report(project, changes)
    warnings = [change.warning for change in changes if change.warning]
    if not args.refresh:
        warnings += warnings_about(project)
    if any(change.outcome is Outcome.STALE for change in changes):
        warnings.append(f"to update what is stale, {_REFRESH}")
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)
    return 0


def _check(project: Project) -> int:
    changes = plan_generated(project, overwrite=False)
    if faults := [change for change in changes if change.outcome is not Outcome.UNCHANGED]:
        raise combined(
            WheelweldError(fault.note or "is missing", fix=_REFRESH, file=fault.path)
            for fault in faults
        )
    _report(project, changes)
    return 0


def _report(project: Project, changes: list[Change]) -> None:
    for change in changes:
        note = f"  ({change.note})" if change.note else ""
        print(f"{change.outcome:<9}  {os.path.relpath(change.path, project.root)}{note}")
    if not changes:
        print(f"no package of {project.root} uses wheelweld's build backend")
