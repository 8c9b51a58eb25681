"""Load each `module` or `module:attribute` named on stdin, and write what came of it to a file."""

import importlib
import json
import os
import re
import sys
import traceback
import warnings
from pathlib import Path
from typing import Any

MARK = "wheelweld: "  # starts a line that says how far the program has come
_GIL_WARNING = re.compile(r"\(GIL\) has been enabled to load module '([^']+)'")


def load(name: str) -> str:
    """The attribute's value, or the module's file. Empty for None, and for a module with none."""
    module, _, attribute = name.partition(":")
    found = importlib.import_module(module)
    value = getattr(found, attribute) if attribute else getattr(found, "__file__", None)
    return "" if value is None else str(value)


def describe(error: BaseException) -> str:
    """The error's message, the line that raised it, and the same of the error that caused it."""
    lines = ["".join(traceback.format_exception_only(error)).strip()]
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if f.filename not in (__file__, importlib.__file__)]
    if frame := next((f for f in reversed(own) if not f.filename.startswith("<frozen")), None):
        file = re.split(r"site-packages[\\/]", frame.filename)[-1]
        lines.append(f"    at {file}:{frame.lineno}" + (f": {frame.line}" if frame.line else ""))
    behind = error.__cause__ if error.__suppress_context__ else error.__context__
    if behind and behind is not error:
        lines.append(f"  caused by {describe(behind)}")
    return "\n".join(lines)


def watch_files() -> set[str]:
    """Gets each file that Python opens or loads from now on."""
    used = set()

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        opens = event in ("open", "ctypes.dlopen")
        if opens and isinstance(arguments[0], (str, bytes, os.PathLike)):
            used.add(os.path.abspath(os.fsdecode(arguments[0])))

    sys.addaudithook(on_event)
    return used


def mapped_files() -> list[str]:
    """The libraries that compiled code has loaded are among them."""
    maps = Path("/proc/self/maps")
    lines = os.fsdecode(maps.read_bytes()).splitlines() if maps.exists() else []
    return [line[line.index("/") :] for line in lines if "/" in line]


def gil_is_on() -> bool:
    return bool(getattr(sys, "_is_gil_enabled", lambda: True)())


def main() -> None:
    report = Path(sys.argv[1])
    os.dup2(1, 2)  # so that a crash's output follows the name of the module
    loaded, failures = {}, {}
    warned: list[str] = []
    warnings.showwarning = lambda message, *_, **__: warned.append(str(message))
    gil: dict[str, Any] = {}
    is_free, opened = not gil_is_on(), watch_files()
    for name in (names := json.load(sys.stdin)):
        print(f"{MARK}importing {name}", flush=True)
        try:
            loaded[name] = load(name)
        except BaseException as error:
            failures[name] = describe(error)
        if is_free and gil_is_on():
            is_free = False
            culprit = _GIL_WARNING.search("\n".join(warned))
            untried = [other for other in names if other not in sys.modules]
            gil = {"culprit": culprit[1] if culprit else name, "untried": untried}
    files = sorted({*opened, *mapped_files()})
    report.write_text(json.dumps([loaded, failures, files, gil]), encoding="utf-8")
    print(f"{MARK}exiting after the imports", flush=True)


if __name__ == "__main__":
    main()
