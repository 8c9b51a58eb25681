"""Editing a user's TOML file so that all else in it, comments and layout too, stays."""

import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import String, Table

from wheelweld.errors import WheelweldError

Keys = tuple[str, ...]
Place = tuple[str | int, ...]  # a number is a place in an array

_BYTE_ORDER_MARK = "\ufeff"


class TomlEdit:
    """Makes each edit in the text and in plain `data`, and insists that the two agree.

    tomlkit alone can put a new key into another table, where dotted keys are in use.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.changed: list[str] = []
        try:
            self._saved = path.read_bytes().decode() if path.exists() else ""
            self._text = self._saved.removeprefix(_BYTE_ORDER_MARK).replace("\r\n", "\n")
            self.data = tomllib.loads(self._text)
        except (UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
            fix = "save it as UTF-8, with LF or CRLF line ends"
            raise WheelweldError(f"not valid TOML: {error}", file=path, fix=fix) from error

    def add_table(self, keys: Keys, comment: str = "") -> None:
        """Add an empty table at the end of the file, unless it is there."""
        parent = self.data
        for key in keys[:-1]:
            parent = parent.setdefault(key, {})
        if keys[-1] in parent:
            return
        parent[keys[-1]] = {}
        header = f"[{'.'.join(keys)}]" + (f"  # {comment}" if comment else "")
        text = f"{self._text.rstrip()}\n\n{header}\n".lstrip("\n" if not self._text else "")
        if not self._means_the_data(text):  # its parent is an inline table
            text = self._with(keys, {})
        self._accept(text, keys)

    def set(self, keys: Keys, value: object) -> None:
        self.add_table(keys[:-1])
        table = _find(self.data, keys[:-1])
        if table.get(keys[-1]) != value:
            table[keys[-1]] = value
            self._accept(self._with(keys, value), keys)

    def remove(self, keys: Keys) -> None:
        del _find(self.data, keys[:-1])[keys[-1]]
        self._accept(self._with(keys, None), keys)

    def replace_string(self, place: Place, value: str) -> None:
        """In the quotes that it had."""
        _find(self.data, place[:-1])[place[-1]] = value
        self._accept(self._with(place, value), place)

    def text(self) -> str:
        """The edited file. It starts, and its lines end, as its first line did."""
        mark = _BYTE_ORDER_MARK if self._saved.startswith(_BYTE_ORDER_MARK) else ""
        windows = self._saved.partition("\n")[0].endswith("\r")
        return mark + (self._text.replace("\n", "\r\n") if windows else self._text)

    def _with(self, keys: Place, value: object) -> str:
        with suppress(TOMLKitError, KeyError, ValueError):  # `_accept` reports it
            document = tomlkit.parse(self._text)
            _put(_find(document, keys[:-1]), keys[-1], value)
            return document.as_string()
        return self._text

    def _means_the_data(self, text: str) -> bool:
        try:
            return repr(_sorted(tomllib.loads(text))) == repr(_sorted(self.data))  # nan != nan
        except tomllib.TOMLDecodeError:
            return False

    def _accept(self, text: str, place: Place) -> None:
        keys = [key for key in place if isinstance(key, str)]
        if not self._means_the_data(text):
            raise WheelweldError(
                f"cannot edit {'.'.join(keys)} without disturbing the rest of the file",
                fix=f"give that table a header of its own, as in [{'.'.join(keys[:2])}]",
                file=self.path,
            )
        self._text = text
        self.changed.append(".".join(keys))


def _find(table: Any, keys: Place) -> Any:
    for key in keys:
        table = table[key]
    return table


def _sorted(value: object) -> object:
    if isinstance(value, dict):
        return {key: _sorted(value[key]) for key in sorted(value)}
    return value


def _put(table: Any, key: Any, value: object) -> None:
    if isinstance(value, list) and key in table:
        _update_array(table[key], value)
        return
    value = _inline(value)
    if value is None:
        del table[key]
    elif isinstance(table, Table) and key not in table:
        _append(table, key, value)
    elif isinstance(value, str) and (isinstance(key, int) or key in table):
        literal = isinstance(table[key], String) and table[key].as_string().startswith("'")
        table[key] = tomlkit.string(value, literal=literal and "'" not in value)
    else:
        table[key] = value


def _update_array(array: Any, wanted: list[object]) -> None:
    """Item by item, which keeps the array's layout and comments."""
    for index in reversed(range(len(array))):
        if array[index] not in wanted:
            del array[index]
    array.extend([_inline(item) for item in wanted if item not in array])


def _inline(value: object) -> object:
    """tomlkit would give each table a header. A list of them gets a line for each."""
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update(value)
        return table
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        array = tomlkit.array()
        for item in value:
            array.add_line(_inline(item), indent="  ")
        array.add_line(indent="")
        return array
    return value


def _append(table: Table, key: str, value: object) -> None:
    """Add the key above the comments that end the table, as they belong to what follows."""
    body, trailing = table.value.body, []
    while body and body[-1][0] is None:
        trailing.append(body.pop())
    table[key] = value
    body.extend(reversed(trailing))
