"""Reading a text file as editors save it."""

import codecs
import re
import unicodedata
from pathlib import Path

from wheelweld.errors import WheelweldError

# The no-break space and its like, which come with text that is copied from a web page.
_ODD_SPACE = re.compile("[\u00a0\u2000-\u200a\u202f\u205f\u3000]")


def read_text(path: Path) -> str:
    """The text with no byte-order mark and with plain newlines."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise WheelweldError(f"cannot read it: {error.strerror}", file=path) from error
    # YAML allows UTF-16, and Windows PowerShell redirects output so.
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise WheelweldError(
            "this is not UTF-8 text", fix="save the file as UTF-8", file=path, line=line
        ) from error
    return text.replace("\r\n", "\n").replace("\r", "\n")


def refuse_code_fence(path: Path, text: str) -> None:
    """For a `text` that does not parse."""
    if fence := re.search(r"^\s*?(```|~~~)", text, re.MULTILINE):
        line = text.count("\n", 0, fence.start(1)) + 1
        cause = f"{fence[1]} is Markdown's, and came with the text that was pasted here"
        raise WheelweldError(cause, fix="remove the lines that start with it", file=path, line=line)


def with_plain_spaces(text: str) -> str:
    return _ODD_SPACE.sub(" ", text)


def odd_space_error(path: Path, text: str) -> WheelweldError:
    """For a `text` that would read differently `with_plain_spaces`."""
    found = [
        (number, match[0], line[: match.start()].count("#"))
        for number, line in enumerate(text.split("\n"), 1)
        if (match := _ODD_SPACE.search(line))
    ]
    number, space, _ = min(found, key=lambda place: place[2] > 0)  # a comment is not to blame
    return WheelweldError(
        f"a {unicodedata.name(space).lower()} (U+{ord(space):04X}) stands in place of a space",
        fix="replace each one with a plain space",
        file=path,
        line=number,
    )
