"""What each release made, and what it means for a later version to keep it."""

from pathlib import Path

FROZEN = Path(__file__).parents[1] / "frozen"
RELEASES = sorted(folder.name for folder in FROZEN.glob("*/") if folder.is_dir())


def losses(old, new, loose=(), path="", exact=True):
    """What a reader of the JSON `old` misses in `new`. A key that was added is no loss.

    Under the keys in `loose`, keys and types must stay, but values and lengths may change.
    """
    if old is None and not exact:
        return
    if _kind(old) is not _kind(new):
        yield f"{path} was {old!r}, and is {new!r}"
    elif isinstance(old, dict):
        for key, value in old.items():
            if key in new:
                yield from losses(
                    value, new[key], loose, f"{path}.{key}", exact and key not in loose
                )
            else:
                yield f"{path}.{key} is gone"
    elif isinstance(old, list):
        if (len(old) != len(new)) if exact else (old and not new):
            yield f"{path} had {len(old)} items, and has {len(new)}"
        for index, pair in enumerate(zip(old, new, strict=False)):
            yield from losses(*pair, loose, f"{path}[{index}]", exact)
    elif exact and old != new:
        yield f"{path} was {old!r}, and is {new!r}"


def _kind(value):
    return float if type(value) is int else type(value)
