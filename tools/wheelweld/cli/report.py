"""What `--json` prints."""

import json
from collections.abc import Mapping


def print_json(document: Mapping[str, object]) -> None:
    print(json.dumps(document, indent=2))


def print_refusal(error: Exception) -> None:
    print_json({"ok": False, "error": str(error)})
