"""The tables of docs/reference/commands.md, which cog writes from the commands' own help."""

import argparse
from collections import defaultdict

from wheelweld.cli import make_parser

_OF_EVERY_COMMAND = ("help", "debug")


def arguments_by_command() -> dict[str, list[argparse.Action]]:
    (commands,) = (a for a in make_parser()._actions if isinstance(a, argparse._SubParsersAction))
    return {
        name: [action for action in parser._actions if action.dest not in _OF_EVERY_COMMAND]
        for name, parser in commands.choices.items()
    }


def table(command: str) -> str:
    """An option that an earlier command has too, with the same meaning, is only named."""
    first_with: dict[tuple[str, str | None], str] = {}
    for name, actions in arguments_by_command().items():
        for action in actions:
            first_with.setdefault((_usage(action), action.help), name)

    lines, shared = ["", "| Argument | Meaning |", "| --- | --- |"], defaultdict(list)
    for action in arguments_by_command()[command]:
        first = first_with[_usage(action), action.help]
        if first == command or not action.option_strings:
            lines.append(f"| {_usage(action)} | {_meaning(action)} |")
        else:
            shared[first].append(f"`{action.option_strings[0]}`")
    if shared:
        lines.append("")
    for first, options in shared.items():
        lines.append(f"It takes {', '.join(options)} as [`{first}`](#wheelweld-{first}) does.")
    return "\n".join([*lines, ""])


def _usage(action: argparse.Action) -> str:
    value = str(action.metavar or action.dest.upper())
    if action.choices and not action.metavar:
        value = "|".join(action.choices)
    if action.nargs in ("+", "*"):
        value += " ..."
    names = [f"{name} {value}" if action.nargs != 0 else name for name in action.option_strings]
    return ", ".join(f"`{name}`" for name in names or [value]).replace("|", "\\|")


def _meaning(action: argparse.Action) -> str:
    text = str(action.help) % vars(action)
    return f"{text[0].upper()}{text[1:]}.".replace("|", "\\|")
