"""`wheelweld release`"""

import argparse
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wheelweld.cli.github import set_output, step_summary
from wheelweld.cli.options import add_jobs_option, add_no_cache_option
from wheelweld.cli.report import print_json
from wheelweld.config.project import Project, find_project
from wheelweld.config.settings import BUILDERS
from wheelweld.console import format_size, format_table, stderr_progress
from wheelweld.errors import UsageError, WheelweldError

if TYPE_CHECKING:
    from wheelweld.releasing.flow import Release

_DEFAULT_OUTPUT = Path("dist/release")


def configure(parser: argparse.ArgumentParser) -> None:
    for flag, metavar, what in (("--platform", "P", "platform"), ("--python", "X.Y", "Python")):
        parser.add_argument(
            flag,
            nargs="+",
            action="extend",
            default=[],
            metavar=metavar,
            help=f"build only the part for this {what}; --join completes the release",
        )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--plan", action="store_true", help="print the parts as a matrix for CI")
    mode.add_argument(
        "--join",
        type=Path,
        metavar="DIR",
        help="verify the parts in DIR and its subfolders as one release, and build nothing",
    )
    parser.add_argument(
        "--tag", default="", help="the tag that the versions must match (default: those of HEAD)"
    )
    parser.add_argument(
        "--snapshot",
        action="store_true",
        help="make a set for testing, which needs no tag and may have dev or local versions",
    )
    parser.add_argument(
        "--builder",
        choices=BUILDERS,
        help="what compiles for Linux: a pinned toolchain on this machine, or a container. "
        "Default: sysroot, unless there are settings for cibuildwheel",
    )
    parser.add_argument(
        "-o",
        "--output-dir",
        type=Path,
        metavar="DIR",
        help=f"where the files go (default: {_DEFAULT_OUTPUT.as_posix()}, or the DIR of --join)",
    )
    add_jobs_option(parser)
    add_no_cache_option(parser)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(args: argparse.Namespace) -> int:
    if args.snapshot and args.tag:
        raise UsageError("a snapshot has no tag", fix="drop --snapshot or --tag")
    if args.join and (args.platform or args.python):
        raise UsageError("--join verifies the whole release", fix="drop --platform and --python")
    project = find_project(Path.cwd())
    if args.plan:
        return _print_plan(project, args)
    try:
        result = _make(project, args)
    except WheelweldError as error:
        step_summary("wheelweld release failed", ["Reason"], [[error]])
        raise
    _report(result, as_json=args.json)
    return 0


def _print_plan(project: Project, args: argparse.Namespace) -> int:
    from wheelweld.config.targets import select_targets
    from wheelweld.releasing.machine import runner_for

    parts = [
        {
            "PLATFORM": target.platform.name,
            "PY_VER": target.python,
            "RUNNER": runner_for(project, target.platform),
        }
        for target in select_targets(project.versions, args.platform, args.python)
    ]
    matrix = json.dumps({"include": parts})
    print(matrix)
    set_output("matrix", matrix)
    return 0


def _make(project: Project, args: argparse.Namespace) -> "Release":
    from wheelweld.releasing.flow import join, release

    output_dir = (args.output_dir or args.join or project.root / _DEFAULT_OUTPUT).resolve()
    common = {"tag": args.tag, "snapshot": args.snapshot, "progress": stderr_progress()}
    if args.join:
        return join(project, args.join, output_dir, **common)
    return release(
        project,
        output_dir,
        platforms=args.platform,
        pythons=args.python,
        jobs=args.jobs,
        builder=args.builder,
        use_cache=not args.no_cache,
        **common,
    )


def _report(result: "Release", *, as_json: bool) -> None:
    entries = [entry | {"imported_with": _bindings_of(entry)} for entry in result.manifest["files"]]
    # The front wheel of a split set requires the others, so they go up before it.
    in_order = sorted(entries, key=lambda entry: "part_of" not in entry)
    uploads = [entry["file"] for entry in in_order if entry["upload"]]
    header = ("file", "size", "majors", "imported with cuda-bindings", "not imported on")
    rows = [
        (
            entry["file"],
            format_size(entry["size"]),
            " ".join(entry.get("variants") or entry["majors"]) or "-",
            " ".join(entry["imported_with"]) or "-",
            " ".join(label for label, found in entry["imports"].items() if not found) or "-",
        )
        for entry in entries
    ]
    if as_json:
        outcome = {"ok": True, "complete": result.complete, "folder": str(result.folder)}
        print_json(outcome | {"files": entries, "notes": result.notes})
    else:
        print(format_table(header, rows))
    step_summary("wheelweld release", header, rows)
    remarks = [*result.notes, _verdict(result, uploads)]
    step_summary("Outcome", ["Note"], [[remark] for remark in remarks])
    set_output("uploads", "\n".join(uploads))
    print(*remarks, sep="\n", file=sys.stderr)


def _bindings_of(entry: dict[str, Any]) -> list[str]:
    return list(dict.fromkeys(version for found in entry["imports"].values() for version in found))


def _verdict(result: "Release", uploads: list[str]) -> str:
    if not result.complete:
        return f"{result.folder} holds a part of a release; `wheelweld release --join` completes it"
    if result.manifest["snapshot"]:
        return f"{result.folder} holds a verified snapshot, which is not for upload"
    if len(uploads) < len(result.manifest["files"]):
        return f"{result.folder} holds a verified release; upload only {' '.join(uploads)}"
    sdists = " and *.tar.gz" if any(name.endswith(".tar.gz") for name in uploads) else ""
    return f"{result.folder} holds a verified release; upload its *.whl{sdists}"
