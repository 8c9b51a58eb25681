"""A parser for one command, which takes its arguments in any order."""

import argparse
import re
from collections.abc import Iterable, Sequence

from merge_wheels import Variant

_RELEASE = re.compile(r"\d+(\.\d+)*")


class CommandParser(argparse.ArgumentParser):
    """argparse alone wants all positional arguments side by side, and gives an option of several
    values all that follows it.

    A command sets the default `rest` to the name of a list. That gets the positional arguments
    that argparse left over, in order, and with the default `passes_on` the unknown options too.
    """

    def parse_known_args(  # type: ignore[override]
        self, args: Sequence[str], namespace: argparse.Namespace | None = None
    ) -> tuple[argparse.Namespace, list[str]]:
        end = args.index("--") if "--" in args else len(args)
        ours, rest = _with_one_toolkit_each(args[:end]), self.get_default("rest")
        if not rest:
            return super().parse_known_args([*ours, *args[end:]], namespace)
        known, left = super().parse_known_args(ours, namespace)
        passes_on = self.get_default("passes_on")
        unknown = [argument for argument in left if argument.startswith("-") and not passes_on]
        taken = [argument for argument in left if argument not in unknown]
        setattr(known, rest, [*getattr(known, rest, ()), *taken, *args[end + 1 :]])
        return known, unknown


def _with_one_toolkit_each(arguments: Iterable[str]) -> list[str]:
    """`--cuda 12 13 NAME` becomes `--cuda 12 --cuda 13 NAME`."""
    spread: list[str] = []
    for argument in arguments:
        follows_a_toolkit = spread[-2:-1] == ["--cuda"]
        if follows_a_toolkit and (_RELEASE.fullmatch(argument) or Variant.parse(argument)):
            spread.append("--cuda")
        spread.append(argument)
    return spread
