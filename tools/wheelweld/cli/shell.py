"""`wheelweld shell`."""

import argparse
import os
import signal
import subprocess
from pathlib import Path

from wheelweld.cli.options import (
    add_compile_options,
    add_targets,
    add_verbosity_options,
    build_options,
    verbosity,
)
from wheelweld.config.project import select_packages
from wheelweld.console import stderr_progress
from wheelweld.environments.cache import keep_across_exec
from wheelweld.environments.cleaning import finish_with_cache
from wheelweld.errors import UsageError
from wheelweld.testing.shell import prepare_shell


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s MAJOR [PACKAGE|PATH ...] [options] [-- COMMAND ...]"
    parser.add_argument(
        "cuda",
        nargs=1,
        metavar="MAJOR",
        help="a major such as 12, a toolkit such as 12.8, or a variant such as cu12torch2.10",
    )
    add_targets(parser)
    parser.add_argument(
        "--python",
        nargs=1,
        default=[],
        metavar="VERSION|PATH",
        help="the shell's Python (default: the one that runs wheelweld)",
    )
    add_compile_options(parser)
    add_verbosity_options(parser)


def run(args: argparse.Namespace) -> int:
    project, packages = select_packages(args.targets, Path.cwd())
    if args.python == ["all"]:
        raise UsageError("a shell has one Python", fix="give its version or its path")
    options = build_options(args, project.versions)
    progress = stderr_progress(verbosity(args))
    launch = prepare_shell(project, packages, options, args.shell_argv, progress)
    finish_with_cache(progress, but=("testbeds", "toolkits"))
    if os.name != "nt":  # where exec would not wait for the program
        keep_across_exec()
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec passes that on
        os.execve(launch.command[0], list(launch.command), launch.variables)
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for the program
    return subprocess.call(launch.command, env=launch.variables)
