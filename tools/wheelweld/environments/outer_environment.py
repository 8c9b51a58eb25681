"""Restoring the environment variables of outside a `wheelweld shell`, for a wheelweld inside it.

Otherwise that shell's toolkit would get into the builds and the tests of every other major.
"""

import os
from collections.abc import Mapping
from urllib.parse import parse_qsl, urlencode

# Not JSON, since cmd.exe cannot set a value with quotes in it.
_OUTSIDE, _INSIDE = "_WHEELWELD_OUTSIDE", "_WHEELWELD_INSIDE"


def recording_outer_environment(changes: Mapping[str, str | None]) -> dict[str, str | None]:
    """`changes`, where None unsets, with two more variables that record the values around them."""
    outside = {name: os.environ[name] for name in changes if name in os.environ}
    inside = {name: value or "" for name, value in changes.items()}
    return {**changes, _OUTSIDE: _encoded(outside), _INSIDE: _encoded(inside)}


def restore_outer_environment() -> None:
    """What the user has set or added since then stays."""
    outside = _decoded(os.environ.pop(_OUTSIDE, ""))
    for name, inside in _decoded(os.environ.pop(_INSIDE, "")).items():
        now, was = os.environ.get(name, ""), outside.get(name)
        if now == inside:
            os.environ.pop(name, None)
            if was is not None:
                os.environ[name] = was
        elif now and name.endswith(("PATH", "INCLUDE", "LIB")):
            added = set(inside.split(os.pathsep)) - set((was or "").split(os.pathsep))
            os.environ[name] = os.pathsep.join(f for f in now.split(os.pathsep) if f not in added)


def _encoded(variables: Mapping[str, str]) -> str:
    return urlencode(variables, safe="/\\:; ", errors="surrogateescape")


def _decoded(text: str) -> dict[str, str]:
    return dict(parse_qsl(text, keep_blank_values=True, errors="surrogateescape"))
