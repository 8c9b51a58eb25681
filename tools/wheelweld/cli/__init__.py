"""The `wheelweld` command. Each subcommand is a module here with `configure` and `run`."""

import argparse
import gc
import sys
from collections.abc import Iterable, Sequence
from importlib import import_module

from merge_wheels import MergeError
from wheelweld import __version__, secrets
from wheelweld.cli.parsing import CommandParser
from wheelweld.cli.report import print_refusal
from wheelweld.console import PlainProgress, Progress, inert, masked_output
from wheelweld.environments.cleaning import finish_with_cache, size_limit
from wheelweld.environments.outer_environment import restore_outer_environment
from wheelweld.errors import WheelweldError

COMMANDS = {
    "build": "build each package for every CUDA major and merge the builds into one wheel",
    "merge": "merge one wheel for each CUDA major into one wheel",
    "test": "build, then run each package's tests on the merged wheel under each major",
    "shell": "build, then open a shell or run a command with one major's packages and toolkit",
    "check": "audit finished wheels without running them",
    "matrix": "list the test jobs of a workflow",
    "run": "run one job of the test matrix",
    "summary": "list the jobs that are newly broken, still broken or fixed, with the culprits",
    "release": "make and verify the sdists and the full set of wheels",
    "init": "set up a repository for wheelweld",
    "version": "set a package's version and its siblings' pins",
    "clean": "free the space that the caches take",
}


def make_parser(configured: Iterable[str] = COMMANDS) -> argparse.ArgumentParser:
    """The parser. Only the `configured` commands are imported, to keep start-up short."""
    parser = argparse.ArgumentParser(prog="wheelweld", description="One wheel, every CUDA major.")
    parser.add_argument("--version", action="version", version=f"wheelweld {__version__}")
    debug_help = "show the traceback of an error"
    parser.add_argument("--debug", action="store_true", help=debug_help)
    commands = parser.add_subparsers(
        dest="command", required=True, metavar="COMMAND", parser_class=CommandParser
    )
    for name, summary in COMMANDS.items():
        # An abbreviated flag would become ambiguous, and break, when a later release adds one.
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        command.add_argument(
            "--debug", action="store_true", default=argparse.SUPPRESS, help=debug_help
        )
        if name in configured:
            module = import_module(f"{__name__}.{name}")
            module.configure(command)
            command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    gc.set_threshold(50_000)  # or a tenth of the imports' time goes on looking for garbage
    argv = sys.argv[1:] if argv is None else argv
    secrets.remember(" ".join(argv))
    with masked_output():
        return _run(argv)


def _run(argv: Sequence[str]) -> int:
    chosen = [argument for argument in argv if argument in COMMANDS][:1]
    # argparse cannot tell the arguments of the shell's command from ours once an option is between.
    end = argv.index("--") if chosen == ["shell"] and "--" in argv else len(argv)
    namespace = argparse.Namespace(shell_argv=argv[end + 1 :])
    args = make_parser(chosen).parse_args(argv[:end], namespace)
    restore_outer_environment()
    try:
        size_limit()  # a mistake in it is refused before any work is done
        try:
            return int(args.run(args))
        finally:
            finish_with_cache(Progress() if vars(args).get("quiet") else PlainProgress())
    except (WheelweldError, MergeError, OSError) as error:
        # The merger prints its own refusals, with each fault apart.
        printed = args.command == "merge" and isinstance(error, MergeError)
        if not printed and vars(args).get("json"):
            print_refusal(error)
        if args.debug:
            raise
        print(inert(f"error: {error}"), file=sys.stderr)
        return error.exit_status if isinstance(error, WheelweldError) else 1
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
