"""What `--json` prints."""

import json
from collections.abc import Mapping

from wheelweld.secrets import mask_values


def print_json(document: Mapping[str, object]) -> None:
    print(json.dumps(mask_values(document), indent=2))


def print_refusal(error: Exception) -> None:
    print_json({"ok": False, "error": str(error)})
