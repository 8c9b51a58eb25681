"""`wheelweld version`"""

import argparse
import sys
from pathlib import Path

from packaging.version import InvalidVersion, Version

from wheelweld.console import format_table
from wheelweld.errors import UsageError
from wheelweld.process import quote


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("package", metavar="PACKAGE", help="the package's name, or its folder's")
    parser.add_argument(
        "new_version", metavar="VERSION", help="the new version, such as 1.2.3 or 1.3.0.dev0"
    )


def run(args: argparse.Namespace) -> int:
    from wheelweld.config.project import find_project
    from wheelweld.releasing.tags import has_version_from_git, tag_to_make
    from wheelweld.releasing.versioning import set_version, toolkit_warning

    project = find_project(Path.cwd())
    package = project.package(args.package)
    try:
        version = Version(args.new_version)
    except InvalidVersion as error:
        cause = f"'{args.new_version}' is not a version"
        raise UsageError(cause, fix="give one such as 1.2.3") from error
    if changes := set_version(project, package, version):
        rows = [(_shown(change.file, project.root), change.old, change.new) for change in changes]
        print(format_table(("file", "was", "is"), rows))
    if warning := toolkit_warning(project, package, version):
        print(f"warning: {warning}", file=sys.stderr)
    if has_version_from_git(package):
        first = "commit that, and then " if changes else ""
        print(f"{package.name} takes its version from git, so {first}run:", file=sys.stderr)
        print(quote(["git", "tag", tag_to_make(project, package, version)]))
    elif not changes:
        print(f"{package.name} is already at {args.new_version}", file=sys.stderr)
    return 0


def _shown(file: Path, root: Path) -> str:
    return (file.relative_to(root) if file.is_relative_to(root) else file).as_posix()
