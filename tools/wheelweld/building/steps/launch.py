"""The program that stands in front of a compiler: `python -I -S launch.py COMMAND...`."""

import os
import sys
from importlib import import_module

if __name__ == "__main__":
    # With -S there is no site-packages, and no hook that would watch this process too.
    home, package = os.path.split(os.path.dirname(os.path.abspath(__file__)))
    sys.path.append(home)
    raise SystemExit(import_module(f"{package}.compiling").call(sys.argv[1:]))
