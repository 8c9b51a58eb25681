"""The JSON files that the merger keeps in `.dist-info`."""

import json
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from merge_wheels._errors import MergeError

STAMP_FILE = "wheelweld-stamp.json"
MANIFEST_FILE = "wheelweld-manifest.json"
# In a wheel of one build: the entry points as they were before the merge added its own.
OWN_ENTRY_POINTS_FILE = "wheelweld-entry-points.txt"
# Format 2 brought builds with no bindings, and the toolkit's libraries. A document that has
# neither is still written in format 1, which older releases read.
_FORMAT = 2

_Parsed = TypeVar("_Parsed")


def encode_document(fields: Mapping[str, object], format_number: int) -> bytes:
    return (json.dumps({"format": format_number, **fields}, indent=1) + "\n").encode()


def decode_document(source: str, text: str, parse: Callable[[Any], _Parsed]) -> _Parsed:
    try:
        document = json.loads(text)
        if document["format"] > _FORMAT:
            raise MergeError(
                f"{source} has format {document['format']}, and this release reads up to "
                f"{_FORMAT}; upgrade wheelweld"
            )
        return parse(document)
    except KeyError as error:
        raise MergeError(f"{source} lacks the key {error}") from None
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise MergeError(f"{source} is malformed: {error}") from None
