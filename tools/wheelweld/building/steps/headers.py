"""What the text of a header says of other files. Most compiles read the same few hundred."""

from __future__ import annotations

import hashlib
import os
import re
from typing import NamedTuple

from .dependencies import file_digest

_PROBED = re.compile(rb"""__has_(?:include(?:_next)?|embed)\s*\(\s*["<]([^">\n]+)""")
_INCLUDED = re.compile(rb"""#\s*include(?:_next)?\s*["<]([^">\n]+)""")
_EMBEDS = re.compile(rb"\.(incbin|include)\s+\\*\"")


class Mentions(NamedTuple):
    probed: list[str]
    included: list[str]
    embeds: bool  # whether it has the assembler read a file


_by_digest: dict[str, Mentions] = {}


def mentions_in(path: str) -> Mentions:
    if known := _by_digest.get(file_digest(path)):
        return known
    with open(path, "rb") as stream:
        text = stream.read()
    probed, included = ([*map(os.fsdecode, names.findall(text))] for names in (_PROBED, _INCLUDED))
    found = Mentions(probed, included, bool(_EMBEDS.search(text)))
    _by_digest[hashlib.sha256(text).hexdigest()] = found  # the file may have been saved just now
    return found
