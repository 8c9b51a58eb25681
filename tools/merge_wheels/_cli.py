"""The command line, which `python -m merge_wheels` and `wheelweld merge` share."""

import argparse
import gc
import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from merge_wheels._errors import MergeError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="one wheel for each variant; write 12=PATH or cu12torch2.9=PATH where nothing else "
        "tells which",
    )
    parser.add_argument(
        "-o",
        "--output-dir",
        type=Path,
        default=Path("dist"),
        metavar="DIR",
        help="where the merged wheel goes (default: dist)",
    )
    parser.add_argument("--name", help="its project name, for inputs such as foo-cu12 and foo-cu13")
    parser.add_argument(
        "--compact",
        action="store_true",
        help="store what the builds share once, for a package that never looks for its modules "
        "by path",
    )
    parser.add_argument(
        "--split",
        action="store_true",
        help="write NAME-cu12, NAME-cu13 and NAME-common, behind a small wheel NAME",
    )
    parser.add_argument(
        "--json", action="store_true", help="print the result, or the faults, as JSON"
    )


def run(
    args: argparse.Namespace, more_notes: Callable[[Path], Sequence[str]] = lambda wheel: ()
) -> int:
    """Print each wheel's path on stdout and the summary on stderr. A refusal raises."""
    gc.disable()  # a merge makes many objects and no garbage, so collections only cost time
    try:
        from merge_wheels._formats.names import list_variants
        from merge_wheels._merge import merge

        result = merge(
            args.inputs, args.output_dir, name=args.name, compact=args.compact, split=args.split
        )
    except MergeError as error:
        if args.json:
            nothing: dict[str, object] = {"wheel": None, "majors": [], "notes": []}
            print(json.dumps({"ok": False, "error": str(error), **nothing, "faults": error.faults}))
        raise
    finally:
        gc.freeze()
        gc.enable()
    wheels = [result.wheel, *result.parts]
    notes = [*result.notes, *(note for wheel in wheels for note in more_notes(wheel))]
    if args.json:
        fields = {
            "wheel": str(result.wheel),
            "parts": list(map(str, result.parts)),
            "majors": result.majors,
            "variants": list(map(str, result.variants)),
        }
        print(json.dumps({**fields, "notes": notes, "faults": []}))
    else:
        size = sum(wheel.stat().st_size for wheel in wheels)
        heading = f"merged {list_variants(result.variants)}: {size:,} bytes"
        print(heading, *notes, sep="\n  ", file=sys.stderr)
        print(*wheels, sep="\n")
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m merge_wheels",
        description="Merge one wheel for each CUDA major into one wheel.",
        allow_abbrev=False,
    )
    configure(parser)
    parser.add_argument("--debug", action="store_true", help="show the traceback of an error")
    args = parser.parse_intermixed_args(argv)
    try:
        return run(args)
    except (MergeError, OSError) as error:
        if args.debug:
            raise
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
