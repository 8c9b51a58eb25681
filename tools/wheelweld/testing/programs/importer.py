"""Load each `module` or `module:attribute` named on stdin, and write what came of it to a file."""

import importlib
import json
import sys
import traceback
from pathlib import Path


def load(name: str) -> str:
    """The attribute's value, or the module's file. Empty for None, and for a module with none."""
    module, _, attribute = name.partition(":")
    found = importlib.import_module(module)
    value = getattr(found, attribute) if attribute else getattr(found, "__file__", None)
    return "" if value is None else str(value)


def main() -> None:
    report = Path(sys.argv[1])
    loaded, failures = {}, {}
    for name in json.load(sys.stdin):
        print("importing", name, file=sys.stderr, flush=True)  # the last words of a crash
        try:
            loaded[name] = load(name)
        except BaseException as error:
            failures[name] = "".join(traceback.format_exception_only(error)).strip()
    report.write_text(json.dumps([loaded, failures]), encoding="utf-8")


if __name__ == "__main__":
    main()
