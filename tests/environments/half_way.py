"""A run that gets half way with everything, says so, and waits."""

import sys
from pathlib import Path

from wheelweld.environments.cache import cache_folder, made_once
from wheelweld.environments.scratch import scratch_folder
from wheelweld.files import replacing

name = sys.argv[1]


def fill(folder):
    (folder / "file").write_text(name)
    print("half way", flush=True)
    sys.stdin.read()


with scratch_folder() as scratch, replacing(Path("dist", name)) as draft:
    (scratch / "file").write_text(name)
    draft.write_text(name)
    made_once(cache_folder("wheels") / name, fill)
