"""What the jobs of each MODE test: the packages' own tests, or other projects' suites."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from wheelweld.config.text import with_plain_spaces
from wheelweld.config.yamlfile import Node, items_of, mapping_of
from wheelweld.matrix.keys import KEYS, SWITCH


@dataclass(frozen=True)
class ForeignSuite:
    """Another project's tests: installed modules for pytest, or a command."""

    tests: Sequence[str] = ()
    arguments: Sequence[str] = ()
    command: Sequence[str] = ()
    known_failures: Mapping[str, str] = field(default_factory=dict)
    """The reason for each pattern."""


@dataclass(frozen=True)
class Mode:
    """By default, all the tests of all the packages. `suites` run in place of those."""

    packages: Sequence[str] = ()
    markers: str = ""
    requires: Sequence[str] = ()
    suites: Mapping[str, ForeignSuite] = field(default_factory=dict)
    needs_gpu: bool = False
    pre_releases: bool = False
    place: Node | None = None


# The modes that need no declaration: ours, and cuda-python's with the meaning that they have there.
_BUILT_IN = {
    "standard": Mode(),
    "nightly-standard": Mode(),
    "nightly-pytorch": Mode(),
    "nightly-numba-cuda": Mode(
        requires=["cffi", "filecheck", "ml-dtypes", "psutil", "pytest-benchmark"],
        suites={"numba-cuda": ForeignSuite(["numba.cuda.tests"], ["--benchmark-disable"])},
        needs_gpu=True,
    ),
}
_MODE_KEYS = ("packages", "markers", "requires", "suites", "needs-gpu", "pre-releases")
_SUITE_KEYS = ("tests", "arguments", "command", "known-failures")


def read_modes(declared: Mapping[str, Node]) -> dict[str, Mode]:
    """A declaration of a built-in mode adds to it."""
    modes = dict(_BUILT_IN)
    for name, entry in declared.items():
        if KEYS["MODE"].normalise(name) != name:
            raise entry.error(f"a mode cannot be called '{name}'", "use a-z, 0-9 and dashes")
        modes[name] = _read_mode(entry, modes.get(name, Mode()))
    return modes


def _read_mode(node: Node, base: Mode) -> Mode:
    fields = node.mapping(known=_MODE_KEYS)
    suites = dict(base.suites)
    for name, entry in mapping_of(fields, "suites").items():
        # The name is that of its JUnit file too.
        if not re.fullmatch(r"[a-z0-9][\w.-]*", name, re.ASCII | re.IGNORECASE):
            raise entry.error(f"a suite cannot be called '{name}'", "use its project's name")
        suites[name] = _read_suite(entry, suites.get(name, ForeignSuite()))
    if "suites" in fields and not suites:
        raise fields["suites"].error("no suite is listed", "add one, or remove the key")
    return Mode(
        packages=[canonicalize_name(item.text()) for item in items_of(fields, "packages")],
        markers=" ".join(fields["markers"].text().split()) if "markers" in fields else "",
        requires=[*base.requires, *map(_read_requirement, items_of(fields, "requires"))],
        suites=suites,
        needs_gpu=_read_switch(fields, "needs-gpu", base.needs_gpu),
        pre_releases=_read_switch(fields, "pre-releases", base.pre_releases),
        place=node,
    )


def _read_suite(node: Node, base: ForeignSuite) -> ForeignSuite:
    fields = node.mapping(known=_SUITE_KEYS)
    known = mapping_of(fields, "known-failures")
    for test, reason in known.items():
        if reason.is_empty or not reason.text():
            raise reason.error(f"the known failure {test} has no reason", "write why it fails")
    suite = ForeignSuite(known_failures={test: reason.text() for test, reason in known.items()})
    if "command" in fields:
        if fields.keys() & {"tests", "arguments"}:
            raise node.error("a suite with a command takes no tests or arguments", "remove them")
        suite = replace(suite, command=_read_argv(fields["command"]))
    else:
        tests = [_read_module(item) for item in items_of(fields, "tests")]
        arguments = _read_argv(fields["arguments"]) if "arguments" in fields else []
        suite = replace(suite, tests=tests or base.tests, arguments=[*base.arguments, *arguments])
    if not suite.tests and not suite.command:
        raise node.error("the suite has nothing to run", "give it `tests` or a `command`")
    return suite


def _read_module(node: Node) -> str:
    if not all(part.isidentifier() for part in node.text().split(".")):
        raise node.error(
            f"'{node.text()}' is not the name of a module",
            "write it as in an import, such as numba.cuda.tests; for files, use `command`",
        )
    return node.text()


def _read_argv(node: Node) -> list[str]:
    """A list of arguments, or one line that is split as a POSIX shell would split it."""
    if node.is_list:
        return [item.text() for item in node.items()]
    if with_plain_spaces(node.text()) != node.text():
        cause = "a no-break space or the like stands here, and does not separate arguments"
        raise node.error(cause, "write a plain space; or, to keep it, a list of arguments")
    try:
        argv = shlex.split(node.text())
    except ValueError as error:
        raise node.error(f"cannot split this into arguments: {error}") from error
    # Passed on as an argument, `&&` would leave the second command unrun, with no error.
    for arg in argv:
        if arg in ("&&", "||", "|", ";", ">", ">>", "<"):
            raise node.error(f"no shell runs this, so {arg} means nothing", "put it in a script")
    return argv


def _read_requirement(node: Node) -> str:
    try:
        return str(Requirement(node.text()))
    except InvalidRequirement as error:
        raise node.error(f"not a requirement: {error}") from error


def _read_switch(fields: Mapping[str, Node], key: str, default: bool) -> bool:
    if key not in fields:
        return default
    if (value := SWITCH.get(fields[key].text().lower())) is None:
        raise fields[key].error(f"{key} cannot be '{fields[key].text()}'", "write true or false")
    return value == "1"
