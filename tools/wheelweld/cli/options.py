"""The arguments that `build`, `test` and `shell` share."""

import argparse

from wheelweld.building.spec import Options, usable_cores
from wheelweld.config.versions import Versions
from wheelweld.environments.pythons import find_pythons


def add_build_options(parser: argparse.ArgumentParser, targets: str = "PACKAGE|PATH") -> None:
    add = parser.add_argument
    add("targets", nargs="*", metavar=targets, help="default: every package")
    add(
        "--cuda",
        nargs="+",
        action="extend",
        default=[],
        metavar="X.Y",
        help="the toolkits to build against; a bare major means that of the versions file",
    )
    add(
        "--python",
        action="append",
        default=[],
        metavar="VERSION|PATH|all",
        help="may be repeated; all means the versions file's. Default: the one that runs wheelweld",
    )
    add_compile_options(parser)
    add("--watch", action="store_true", help="do it again after each save, until Ctrl-C")
    add("--json", action="store_true", help="print the result as JSON")


def add_compile_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-j", "--jobs", type=_count, default=usable_cores(), help="default: the number of cores")
    add("--repair", action="store_true", help="run auditwheel or delvewheel before the merge")
    add("--dev", action="store_true", help="build unoptimised, and mark the version +dev")
    add("--debug-info", action="store_true", help="keep debug information")
    add("--refresh", action="store_true", help="look for newer build and test requirements")


def build_options(args: argparse.Namespace, versions: Versions) -> Options:
    named = [
        name for word in args.python for name in (versions.pythons if word == "all" else [word])
    ]
    return Options(
        cuda=args.cuda,
        pythons=find_pythons(named),
        cores=args.jobs,
        repair=args.repair,
        dev=args.dev,
        debug_info=args.debug_info,
        refresh=args.refresh,
    )


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a number of 1 or more")
    return int(text)
