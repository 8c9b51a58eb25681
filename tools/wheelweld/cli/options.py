"""The arguments that the commands which build share."""

import argparse
from functools import partial

from wheelweld.building.spec import NO_CACHE, REFRESH, CachePolicy, Options
from wheelweld.config.settings import TOOLCHAINS
from wheelweld.config.versions import Versions
from wheelweld.environments.pythons import find_pythons


def add_targets(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "targets",
        nargs="*",
        metavar="PACKAGE|PATH",
        help="a package's name, folder or path (default: every package)",
    )
    parser.set_defaults(rest="targets")


def add_verbosity_options(parser: argparse.ArgumentParser) -> None:
    add = partial(parser.add_argument, action="count", default=0)
    add("-v", "--verbose", help="show the build backend's output as it comes")
    add("-q", "--quiet", help="show only errors")


def verbosity(args: argparse.Namespace) -> int:
    return int(args.verbose - args.quiet)


def add_build_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--cuda",
        action="append",
        default=[],
        metavar="X.Y ...",
        help="build only for these: a major such as 13, a toolkit such as 12.8, or a variant such "
        "as cu12torch2.10",
    )
    add(
        "--python",
        action="append",
        default=[],
        metavar="VERSION|PATH|all",
        help="the Python to build for, or all those of ci/versions.yml; can be repeated (default: "
        "the one that runs wheelweld)",
    )
    add_compile_options(parser)
    add("--watch", action="store_true", help="run again after each save, until Ctrl-C")
    add("--json", action="store_true", help="print the result as JSON")


def add_compile_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_jobs_option(parser)
    add(
        "--toolchain",
        choices=TOOLCHAINS,
        help="on Linux, sysroot compiles with a release's gcc in place of this machine's",
    )
    add(
        "--repair",
        action="store_true",
        help="run auditwheel or delvewheel before the merge; needs the extra `repair`",
    )
    add(
        "--dev",
        action="store_true",
        help="compile without optimisation, and add +dev to the version so that PyPI refuses the "
        "wheel",
    )
    add(
        "--debug-info",
        action="store_true",
        help="keep debug information, with the paths of your checkout",
    )
    add(
        "--refresh",
        action="store_true",
        help="look for newer requirements, and compile everything again",
    )
    add_no_cache_option(parser)


def add_jobs_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-j",
        "--jobs",
        type=_count,
        help="how many compilers may run at once (default: what the cores and free memory allow)",
    )


def add_no_cache_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--no-cache",
        action="store_true",
        help="reuse nothing but downloads, and run Cython and setuptools exactly as pip would",
    )


def build_options(args: argparse.Namespace, versions: Versions) -> Options:
    named: list[str] = []
    for python in args.python:
        named += versions.pythons if python == "all" else [python]
    return Options(
        cuda=args.cuda,
        pythons=find_pythons(named),
        jobs=args.jobs,
        toolchain=args.toolchain,
        repair=args.repair,
        dev=args.dev,
        debug_info=args.debug_info,
        cache=_cache_policy(args),
    )


def _cache_policy(args: argparse.Namespace) -> CachePolicy:
    if args.no_cache:
        return NO_CACHE
    return REFRESH if args.refresh else CachePolicy()


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a number of 1 or more")
    return int(text)
