"""Writes the header that its argument names."""

import os
import sys
from pathlib import Path

folders = [".", "deps", "../common", "../vendor", os.environ["OUTSIDE"]]
sources = (Path(__file__).parent / folder / "generator.txt" for folder in folders)
Path(sys.argv[1]).write_text(f"#define GENERATED {next(filter(Path.exists, sources)).read_text()}")
