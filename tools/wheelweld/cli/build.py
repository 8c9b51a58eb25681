"""`wheelweld build`."""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from wheelweld.buildcache.builder import local_builder
from wheelweld.buildcache.workers import Workers
from wheelweld.building.flow import Build, BuiltWheel, build
from wheelweld.cli.github import step_summary
from wheelweld.cli.options import add_build_options, build_options
from wheelweld.cli.report import print_json
from wheelweld.cli.watch import Round, Selection, watch
from wheelweld.config.project import select_packages
from wheelweld.console import Progress, format_size, format_table, stderr_progress
from wheelweld.errors import UsageError
from wheelweld.sources.components import builds_per_major

_HEADER = ("package", "majors", "size", "time", "wheel")


def configure(parser: argparse.ArgumentParser) -> None:
    add_build_options(parser)
    parser.add_argument("-o", "--output-dir", type=Path, metavar="DIR", help="default: dist/")
    parser.add_argument(
        "--name", help="the project name of the result, if the builds are NAME-cu12 and NAME-cu13"
    )
    parser.add_argument(
        "--import-all",
        action="store_true",
        help="deliver the wheels only if every module imports under each major",
    )


def run(args: argparse.Namespace) -> int:
    if args.watch:
        watch(partial(_select, args), partial(_round, args), as_json=args.json)  # until Ctrl-C
    progress = stderr_progress()
    wheels = _build(args, progress)
    header, rows = _table(wheels)
    step_summary("wheelweld build", header, rows)
    if args.json:
        print_json(_document(wheels))
        return 0
    for wheel in wheels:
        # What the merger did is news only when something was built.
        if wheel.was_built:
            for note in wheel.notes:
                progress.note(f"{wheel.package.name}: {note}")
    if args.dev or args.debug_info:
        databases = {b.artifact.compile_commands for wheel in wheels for b in wheel.builds}
        for database in sorted(filter(None, databases)):
            progress.note(f"for your editor: {database}")
    print(format_table(header, rows))
    return 0


def _select(args: argparse.Namespace) -> Selection:
    project, packages = select_packages(args.targets, Path.cwd())
    if not args.name:
        return project, packages
    if len(packages) > 1 or not builds_per_major(packages[0]):
        raise UsageError(
            "--name is for one package that is built for each major",
            fix="give that package, or set wheel-name in each one's [tool.wheelweld]",
        )
    return project.with_wheel_name(packages[0], args.name), packages


def _build(
    args: argparse.Namespace, progress: Progress, workers: Workers | None = None
) -> list[BuiltWheel]:
    project, packages = _select(args)
    inside = Path.cwd().resolve().is_relative_to(project.root)
    output_dir = args.output_dir or (project.root if inside else Path.cwd()) / "dist"
    options = build_options(args, project.versions)

    def import_all(wheels: Sequence[BuiltWheel]) -> None:
        from wheelweld.testing.flow import try_wheels

        for outcome in try_wheels(wheels, project, options, progress):
            where = f"under CUDA {outcome.variant.major}"
            if outcome.bindings:
                where = f"beside cuda-bindings {outcome.bindings}"
            progress.note(f"{outcome.package}: {outcome.modules} modules import {where}")

    verify = import_all if args.import_all else None
    builder = local_builder(project, options, progress, workers)
    return build(project, packages, output_dir, options, builder, progress, verify=verify)


def _round(args: argparse.Namespace, progress: Progress, workers: Workers) -> Round:
    wheels = _build(args, progress, workers)
    args.refresh = False  # once is enough
    built = [_shown(w.path) for w in wheels if w.was_built]
    summary = f"built {', '.join(built)}" if built else "up to date"
    return Round(
        summary, _document(wheels), [file for wheel in wheels for file in wheel.discovered]
    )


def _table(wheels: Sequence[BuiltWheel]) -> tuple[tuple[str, ...], list[tuple[str, ...]]]:
    if any(build.torch for wheel in wheels for build in wheel.builds):
        return (*_HEADER, "torch"), [(*_row(wheel), _torches(wheel)) for wheel in wheels]
    return _HEADER, [_row(wheel) for wheel in wheels]


def _row(wheel: BuiltWheel) -> tuple[str, ...]:
    return (
        wheel.package.name,
        ", ".join(str(variant.major) for variant in wheel.variants) or "any",
        format_size(wheel.path.stat().st_size),
        f"{wheel.seconds:.1f} s",
        _shown(wheel.path),
    )


def _shown(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _document(wheels: Sequence[BuiltWheel]) -> dict[str, object]:
    return {"wheels": [_as_json(wheel) for wheel in wheels]}


def _torches(wheel: BuiltWheel) -> str:
    builds = [build for build in wheel.builds if build.torch]
    return ", ".join(f"{b.stamp.variant}: {b.torch}" for b in builds if b.stamp)


def _as_json(wheel: BuiltWheel) -> dict[str, object]:
    return {
        "package": wheel.package.name,
        "wheel": str(wheel.path),
        "majors": [variant.major for variant in wheel.variants],
        "size": wheel.path.stat().st_size,
        "seconds": round(wheel.seconds, 3),
        "notes": wheel.notes,
        "builds": [_build_as_json(build) for build in wheel.builds],
    }


def _build_as_json(build: Build) -> dict[str, object]:
    database = build.artifact.compile_commands
    return {
        "major": build.stamp and build.stamp.cuda_major,
        "toolkit": build.stamp and build.stamp.toolkit,
        "bindings": build.stamp and build.stamp.bindings,
        "torch": build.torch,
        "reason": build.artifact.reason,
        "cythonized": build.artifact.steps_run["cython"],
        "compiled": build.artifact.steps_run["compile"],
        "compile_commands": database and str(database),
    }
