"""Write the version and the public names of the installed cuda-bindings to a file, as JSON."""

import importlib
import json
import pkgutil
import sys
from pathlib import Path
from types import ModuleType


def names_in(module: ModuleType) -> dict[str, list[str]]:
    """Each with its members if it is a class, or its C signature if it can be cimported."""
    names = {
        name: [member for member in vars(value) if member[0] != "_"]
        if isinstance(value, type)
        else []
        for name, value in vars(module).items()
        if name[0] != "_"
    }
    for name, capsule in getattr(module, "__pyx_capi__", {}).items():
        names.setdefault(name, []).append(repr(capsule).rpartition(" at ")[0])
    return names


def main() -> None:
    bindings = importlib.import_module("cuda.bindings")
    modules = {}
    for _, name, _ in pkgutil.iter_modules(bindings.__path__):
        if name[0] != "_":
            try:
                modules[name] = names_in(importlib.import_module(f"cuda.bindings.{name}"))
            except Exception:  # as for want of a library, which is no reason to pass it over
                modules[name] = {}
    Path(sys.argv[1]).write_text(json.dumps([bindings.__version__, modules]), encoding="utf-8")


if __name__ == "__main__":
    main()
