"""`wheelweld check`."""

import argparse
import json
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from textwrap import shorten

from merge_wheels import Variant
from wheelweld.checking.findings import Finding, GpuCode, Report, majors_of, some
from wheelweld.checking.flow import check
from wheelweld.cli.github import step_summary
from wheelweld.config.project import find_project
from wheelweld.console import Progress, format_size, stderr_progress
from wheelweld.errors import UsageError

_FILES_SHOWN = 10
_CHARACTERS_SHOWN = 2000


def configure(parser: argparse.ArgumentParser) -> None:
    # In this order, since --against and --since take every wheel that follows them.
    parser.usage = "%(prog)s WHEEL [WHEEL ...] [options]"
    parser.add_argument(
        "wheels", nargs="+", type=Path, metavar="WHEEL", help="a wheel, or a folder of wheels"
    )
    parser.add_argument(
        "--against",
        nargs="+",
        action="extend",
        default=[],
        type=Path,
        metavar="PROVIDER.whl",
        help="compare imported libraries, symbols and cimports with what this wheel really exports",
    )
    parser.add_argument(
        "--since",
        nargs="+",
        action="extend",
        default=[],
        type=Path,
        metavar="OLD.whl",
        help="report what would break a package that was compiled against this older release",
    )
    parser.add_argument(
        "--cuda",
        action="append",
        type=_variant,
        metavar="MAJOR ...",
        help="the majors that each wheel must hold (default: those of the versions file)",
    )
    parser.add_argument("--json", action="store_true", help="print the reports as JSON")


def run(args: argparse.Namespace) -> int:
    reports = check(
        list(_wheels_in(args.wheels)),
        find_project(Path.cwd()),
        against=list(_wheels_in(args.against)),
        since=list(_wheels_in(args.since)),
        variants=args.cuda and sorted(set(args.cuda)),
        progress=Progress() if args.json else stderr_progress(),
    )
    ok = all(report.ok for report in reports)
    if args.json:
        print(json.dumps({"ok": ok, "wheels": list(map(_as_json, reports))}, indent=2))
    else:
        print("\n".join(_printable(line) for report in reports for line in _lines(report)))
    header = ("Wheel", "Code", "File", "Finding")
    step_summary("wheelweld check", header, [row for report in reports for row in _rows(report)])
    return 0 if ok else 1


def _variant(text: str) -> Variant:
    if variant := Variant.parse(text):
        return variant
    major = text.partition(".")[0]
    if not major.isdecimal():
        raise argparse.ArgumentTypeError(f"'{text}' is no CUDA major, such as 13")
    return Variant(int(major))


def _wheels_in(paths: list[Path]) -> Iterator[Path]:
    for path in paths:
        if path.exists() and not path.is_dir():
            yield path
            continue
        # The shells of Windows leave a pattern to the program.
        found = path.glob("*.whl") if path.is_dir() else path.parent.glob(path.name)
        if not (wheels := sorted(found)):
            raise UsageError("there is no wheel there", file=path)
        yield from wheels


def _as_json(report: Report) -> dict[str, object]:
    return {
        "wheel": str(report.wheel),
        "ok": report.ok,
        "majors": sorted({variant.major for variant in report.variants}),
        **(
            {"variants": [*map(str, report.variants)]}
            if any(v.torch for v in report.variants)
            else {}
        ),
        **({"notes": list(report.notes)} if report.notes else {}),
        "findings": [_finding_as_json(finding) for finding in report.findings],
        "waived": [_finding_as_json(f) | {"reason": why} for f, why in report.waived.items()],
        **({"gpu_code": [*map(_gpu_code_as_json, report.gpu_code)]} if report.gpu_code else {}),
    }


def _gpu_code_as_json(code: GpuCode) -> dict[str, object]:
    return {
        "major": code.variant.major if code.variant else None,
        **({"variant": code.variant.label} if code.variant and code.variant.torch else {}),
        "machine_code": list(code.machine_code),
        "ptx": list(code.ptx),
        "bytes": code.size,
        "unknown_gpus": list(code.unknown_gpus),
    }


def _finding_as_json(finding: Finding) -> dict[str, object]:
    return {
        "code": finding.code.value,
        "file": finding.file,
        "files": list(finding.files),
        "message": finding.message,
        "fix": finding.fix,
    }


def _lines(report: Report) -> Iterator[str]:
    count = len(report.findings)
    noun = "finding" if count == 1 else "findings"
    verdict = "ok" if report.ok else f"{count} {noun}"
    majors = f" (CUDA {majors_of(report.variants)})" if report.variants else ""
    yield f"{report.wheel.name}{majors}: {verdict}"
    yield from (line for code in report.gpu_code for line in _gpu_code_lines(code))
    yield from (f"  {line}" for note in report.notes for line in note.splitlines())
    for fix, findings in groupby(report.findings, key=lambda finding: finding.fix):
        for found in findings:
            yield f"  {found.code}: {found.file}: {_shortened(found.message)}"
            yield from _other_files(found)
        yield f"    fix: {fix}"
    for finding, reason in report.waived.items():
        yield f"  waived {finding.code}: {finding.file}: {reason}"
        yield from _other_files(finding)


def _shortened(message: str) -> str:
    """One change to a generated module can break hundreds of its types."""
    return shorten(message, _CHARACTERS_SHOWN, placeholder=" and more, which --json lists")


def _other_files(finding: Finding) -> Iterator[str]:
    yield from (f"    also {file}" for file in finding.others[:_FILES_SHOWN])
    if (rest := len(finding.others) - _FILES_SHOWN) > 0:
        yield f"    and {rest} more, which --json lists"


def _gpu_code_lines(code: GpuCode) -> Iterator[str]:
    held = (
        f"machine code for {', '.join(code.machine_code) or 'nothing'}; "
        f"PTX for {', '.join(code.ptx) or 'nothing'}; {format_size(code.size)}"
    )
    whose = f" of CUDA {majors_of([code.variant])}" if code.variant else ""
    yield f"  kernels{whose}: {held if code.size else 'none'}"
    if unknown := ", ".join(code.unknown_gpus):
        yield f"    not judged for {unknown}, which the GPU table does not have"


def _printable(line: str) -> str:
    """A member's name can hold anything: it must not steer a terminal, or break a code page."""
    return "".join(c if " " <= c <= "~" else c.encode("unicode_escape").decode() for c in line)


def _rows(report: Report) -> Iterator[tuple[str, str, str, str]]:
    name = report.wheel.name
    if report.ok:
        yield name, "ok", "", ""
    yield from ((name, f.code, some(list(f.files)), f.message) for f in report.findings)
    for finding, reason in report.waived.items():
        yield name, f"{finding.code} (waived)", some(list(finding.files)), reason
