"""Where the user's pip gets packages from, in pip's own words."""

import hashlib
import json
import os
import re
import sys
import threading
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from wheelweld import process
from wheelweld.environments.cache import cache_folder, locked
from wheelweld.errors import WheelweldError
from wheelweld.files import replacing, sha256

_OPTIONS = (
    *("index-url", "extra-index-url", "no-index", "find-links", "pre", "uploaded-prior-to"),
    *("constraint", "build-constraint", "only-binary", "no-binary"),
    *("trusted-host", "cert", "client-cert", "proxy", "keyring-provider"),
)
_PROBE = Path(__file__).parent / "probes/ask_pip.py"
# pip's options, and what it finds its files by.
_HEEDED = re.compile(r"PIP_\w+|XDG_CONFIG_\w+|HOME\w*|USERPROFILE|\w*APPDATA|VIRTUAL_ENV")
_ASKING = threading.Lock()


def pip_settings() -> dict[str, str]:
    """The options that are set, from pip's files and variables alike.

    Asking takes half as long as a build with no change. So the answer is kept until one of those
    variables changes, or one of the files that pip said it looks in.
    """
    pip = find_spec("pip")
    if pip is None or pip.origin is None:
        raise WheelweldError("pip is not installed beside wheelweld", fix="install wheelweld again")
    variables = sorted(item for item in os.environ.items() if _HEEDED.fullmatch(item[0]))
    question = (variables, sys.prefix, _OPTIONS, _digests([pip.origin, str(_PROBE)]))
    entry = cache_folder("pip") / hashlib.sha256(repr(question).encode()).hexdigest()[:16]
    with _ASKING:
        with suppress(OSError, ValueError, KeyError, TypeError):
            kept = json.loads((entry / "answer.json").read_bytes())
            if kept["files"] == _digests(list(kept["files"])):
                return dict(kept["values"])
        answer = _ask()
        with suppress(OSError), locked(entry), replacing(entry / "answer.json") as draft:
            entry.chmod(0o700)  # an index's URL may hold a password
            draft.write_text(json.dumps(answer | {"files": _digests(answer["files"])}))
        return dict(answer["values"])


def is_on(value: str) -> bool:
    return value.lower() in ("y", "yes", "t", "true", "on", "1")


def _ask() -> dict[str, Any]:
    try:
        return dict(json.loads(process.run([sys.executable, "-P", _PROBE, *_OPTIONS])))
    except process.CommandError as error:
        cause = f"pip cannot read its configuration:\n{process.tail(error.output)}"
        raise WheelweldError(cause) from error


def _digests(files: list[str]) -> dict[str, str | None]:
    return {file: sha256(Path(file)) if _is_readable(file) else None for file in files}


def _is_readable(file: str) -> bool:
    return os.path.isfile(file) and os.access(file, os.R_OK)
