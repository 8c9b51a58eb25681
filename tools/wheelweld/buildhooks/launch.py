"""The program that stands in front of a compiler: `python -I -S launch.py COMMAND...`."""

import os
import sys
from importlib import import_module

if __name__ == "__main__":
    # With -S there is no site-packages, and no hook that would watch this process too.
    hooks = os.path.dirname(os.path.abspath(__file__))
    site_packages, package = os.path.split(os.path.dirname(hooks))
    sys.path.append(site_packages)
    raise SystemExit(import_module(f"{package}.buildhooks.compiler.wrapper").call(sys.argv[1:]))
