"""The errors that a user sees as a message, with no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

from wheelweld.secrets import mask


class WheelweldError(Exception):
    """The work failed or was refused. Says where, why, and what to do."""

    exit_status = 1

    def __init__(
        self, cause: str, *, fix: str = "", file: Path | None = None, line: int | None = None
    ) -> None:
        super().__init__(cause)
        self.cause = cause
        self.fix = fix
        self.file = file
        self.line = line

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part is not None)
        message = f"{place}: {self.cause}" if place else self.cause
        return mask(f"{message}\n  fix: {self.fix}" if self.fix else message)


class UsageError(WheelweldError):
    """The command line asks for something that does not exist or makes no sense."""

    exit_status = 2


class _SeveralError(WheelweldError):
    def __init__(self, parts: list[WheelweldError]) -> None:
        super().__init__("\n".join([f"{len(parts)} problems:", *map(str, parts)]))
        self.parts = parts


def combined(errors: Iterable[WheelweldError]) -> WheelweldError:
    """One error that reports each distinct one of `errors`, under one heading."""
    distinct = list({str(part): part for error in errors for part in parts_of(error)}.values())
    return distinct[0] if len(distinct) == 1 else _SeveralError(distinct)


def parts_of(error: WheelweldError) -> list[WheelweldError]:
    """A list whose message was added to stays whole, or the addition would be lost."""
    if isinstance(error, _SeveralError) and str(error) == error.args[0]:
        return error.parts
    return [error]


def suggest(word: str, choices: Iterable[str]) -> str:
    """A fix for a `word` that is none of `choices`."""
    choices = list(choices)
    by_lower_case = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(word.lower(), by_lower_case, n=1):
        return f"did you mean '{by_lower_case[close[0]]}'?"
    return f"choose from {', '.join(choices)}" if choices else "remove it"
