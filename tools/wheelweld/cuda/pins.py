"""The gccs and Pythons that come from conda-forge, as named sets of packages pinned by hash."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from pathlib import Path

from wheelweld.cuda.conda_forge import PinnedPackage
from wheelweld.environments.cache import cache_folder, made_once
from wheelweld.memos import cache_key

FILE = Path(__file__).with_name("pins.txt")
# Raise it with any change to what is done to the packages once they are unpacked.
_LAYOUT = 1


def gcc_set(host: str, target: str) -> str:
    return f"gcc-{target}" if host == target else f"gcc-{target}-on-{host}"


def nvcc_host_set(platform: str, gcc_major: int) -> str:
    return f"gcc{gcc_major}-{platform}"


def python_set(platform: str, version: str) -> str:
    return f"python{version}-{platform}"


def runtime_set(platform: str) -> str:
    return f"runtime-{platform}"


@cache
def pinned_sets() -> dict[str, list[PinnedPackage]]:
    sets = defaultdict(list)
    for line in FILE.read_text(encoding="utf-8").splitlines():
        if not line.startswith("#"):
            path, sha256, *names = line.split()
            for name in names:
                sets[name].append(PinnedPackage(path, sha256))
    return dict(sets)


def cached(name: str, made_from: object, make: Callable[[Path, Path], None]) -> Path:
    """A folder of the cache. `make` gets the draft to fill, and the path that it will have.

    Its files may hold that path, so a cache that is moved makes it anew.
    """
    folder = cache_folder("toolkits")
    name = f"{name}-{cache_key(_LAYOUT, made_from, folder.resolve())[:8]}"
    final = folder.resolve() / name
    made_once(folder / name, lambda draft: make(draft.resolve(), final))
    return final
