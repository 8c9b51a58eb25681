"""The `Name: value` files of a wheel, changed line by line so that the rest keeps its bytes."""

import re
from collections.abc import Iterable

from merge_wheels._errors import MergeError
from merge_wheels._read.archive import Member

_FIELD = re.compile(r"([!-9;-~]+):[ \t]*(.*)", re.DOTALL)


class Headers:
    def __init__(self, member: Member) -> None:
        head, *body = re.split(r"\r?\n\r?\n", member.text(), maxsplit=1)
        self.body = "".join(body)
        self.fields: list[tuple[str, str]] = []
        for line in re.split(r"\r?\n(?![ \t])", head.rstrip("\r\n")):
            field = _FIELD.fullmatch(line)
            if field is None:
                raise MergeError(f"{member} has a line that is no 'Name: value': {line[:60]!r}")
            self.fields.append((field[1], field[2]))

    def all(self, name: str) -> list[str]:
        name = name.lower()
        return [value.strip() for key, value in self.fields if key.lower() == name]

    def get(self, name: str) -> str:
        return next(iter(self.all(name)), "")

    def set(self, name: str, values: Iterable[str]) -> None:
        """Put `values` where the field first was, or else last."""
        keys = [key.lower() for key, _ in self.fields]
        at = keys.index(name.lower()) if name.lower() in keys else len(keys)
        later = [field for field in self.fields[at:] if field[0].lower() != name.lower()]
        self.fields[at:] = [*((name, value) for value in values), *later]

    def encode(self) -> bytes:
        head = "".join(f"{key}: {value}\n" for key, value in self.fields)
        return (f"{head}\n{self.body}" if self.body else head).encode()
