"""Finding `-march=native` in what a build is given, on Windows, where no compile is observed."""

import re
from collections.abc import Mapping, Sequence

from wheelweld.buildhooks.native_code import is_native

_HOLDS_FLAGS = re.compile(r"\w*FLAGS|CC|CXX|_?CL_?|CMAKE_ARGS|SKBUILD_\w+", re.IGNORECASE)
# Unlike a macro, such a definition of CMake's or Meson's reaches the compiler as flags.
_DEFINES_FLAGS = re.compile(r"-D(?=\w*(?:FLAGS|_args))")

_Values = Mapping[str, str | Sequence[str]]


def asking_for_native(variables: _Values, config_settings: _Values) -> list[str]:
    """The names of those that choose this machine's processor."""
    of_flags = {name: value for name, value in variables.items() if _HOLDS_FLAGS.fullmatch(name)}
    return [
        name
        for name, value in [*of_flags.items(), *config_settings.items()]
        if any(map(_is_native, [value] if isinstance(value, str) else value))
    ]


def _is_native(text: str) -> bool:
    """Each definition is judged alone, as the flags for C do not override those for C++."""
    parts = _DEFINES_FLAGS.split(re.sub("[\"']", " ", text))
    return any(is_native(part.split()) for part in parts)
