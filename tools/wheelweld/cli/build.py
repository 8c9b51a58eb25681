"""`wheelweld build`."""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from wheelweld.buildcache.builder import local_builder
from wheelweld.buildcache.workers import Workers
from wheelweld.building.flow import build
from wheelweld.building.results import Build, BuiltWheel
from wheelweld.cli.github import step_summary
from wheelweld.cli.options import (
    add_build_options,
    add_targets,
    add_verbosity_options,
    build_options,
    verbosity,
)
from wheelweld.cli.report import print_json
from wheelweld.cli.watch import Round, Selection, watch
from wheelweld.config.project import select_packages
from wheelweld.console import Progress, format_size, format_table, stderr_progress
from wheelweld.errors import UsageError
from wheelweld.sources.components import builds_per_major

_HEADER = ("package", "majors", "size", "time", "wheel")


def configure(parser: argparse.ArgumentParser) -> None:
    add_targets(parser)
    add_build_options(parser)
    add_verbosity_options(parser)
    parser.add_argument(
        "-o", "--output-dir", type=Path, metavar="DIR", help="where the wheels go (default: dist/)"
    )
    parser.add_argument(
        "--name", help="the merged wheel's name, if the builds are named NAME-cu12 and NAME-cu13"
    )
    parser.add_argument(
        "--import-all",
        action="store_true",
        help="deliver the wheels only if every module imports under each major",
    )


def run(args: argparse.Namespace) -> int:
    if args.watch:
        watch(partial(_select, args), partial(_round, args), verbosity(args), as_json=args.json)
    progress = stderr_progress(verbosity(args))
    wheels = _build(args, progress)
    header, rows = _table(wheels)
    step_summary("wheelweld build", header, rows)
    if args.json:
        print_json(_document(wheels))
    if args.json or verbosity(args) < 0:
        return 0
    for wheel in wheels:
        # What the merger did is news only when something was built.
        if wheel.was_built:
            for note in wheel.notes:
                progress.note(f"{wheel.package.name}: {note}")
            for note in _size_notes(wheel):
                progress.note(note)
    if args.dev or args.debug_info:
        databases = {b.artifact.compile_commands for wheel in wheels for b in wheel.builds}
        for database in sorted(filter(None, databases)):
            progress.note(f"for your editor: {database}")
    print(format_table(header, rows))
    return 0


def _size_notes(wheel: BuiltWheel) -> list[str]:
    settings = wheel.package.settings
    if all(file.stat().st_size <= settings.upload_limit_mib * 2**20 for file in wheel.files):
        return []
    from wheelweld.checking.size import size_notes  # its readers are slow to import

    return [note for file in wheel.files for note in size_notes(file, settings)]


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
            if outcome.variant.torch:
                where += f", beside torch {outcome.variant.torch_release}"
            elif outcome.bindings:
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
        rows = [(*row, "" if n else _torches(w)) for w in wheels for n, row in enumerate(_rows(w))]
        return (*_HEADER, "torch"), rows
    return _HEADER, [row for wheel in wheels for row in _rows(wheel)]


def _rows(wheel: BuiltWheel) -> list[tuple[str, ...]]:
    """The other wheels of a split set follow the one in front."""
    name, majors = wheel.package.name, ", ".join(map(str, wheel.majors)) or "any"
    size = format_size(wheel.path.stat().st_size)
    return [
        (name, majors, size, f"{wheel.seconds:.1f} s", _shown(wheel.path)),
        *(("", "", format_size(part.stat().st_size), "", _shown(part)) for part in wheel.parts),
    ]


def _shown(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _document(wheels: Sequence[BuiltWheel]) -> dict[str, object]:
    return {"wheels": [_as_json(wheel) for wheel in wheels]}


def _torches(wheel: BuiltWheel) -> str:
    builds = [build for build in wheel.builds if build.torch]
    return ", ".join(f"{b.stamp.variant.of_major}: {b.torch}" for b in builds if b.stamp)


def _as_json(wheel: BuiltWheel) -> dict[str, object]:
    return {
        "package": wheel.package.name,
        "wheel": str(wheel.path),
        "parts": list(map(str, wheel.parts)),
        "majors": wheel.majors,
        "variants": list(map(str, wheel.variants)),
        "size": wheel.path.stat().st_size,
        "seconds": round(wheel.seconds, 3),
        "notes": [*wheel.notes, *_size_notes(wheel)],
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
