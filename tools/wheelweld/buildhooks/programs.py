"""Which of the programs that a backend starts leave an account of what they read."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence

from . import settings
from .compiler import shims

# They read only the files that their arguments name.
_PLAIN_TOOLS = re.compile(r"(.*-)?(ar|ranlib|strip|objcopy|uname)")
# They read only the repository, whose state is one of the build's inputs.
_GIT_QUERIES = re.compile(
    r"archive|branch|cat-file|check-(attr|ignore)|config|describe|diff(-index|-files)?|"
    r"for-each-ref|help|log|ls-(files|tree)|merge-base|name-rev|rev-(list|parse)|show(-ref)?|"
    r"status|symbolic-ref|tag|update-index|version"
)


def why_untraced(
    program: str,
    command: Sequence[str],
    env: Mapping[str, str] | None,
    *,
    is_own: Callable[[str], bool],
    cwd: str | None,
) -> str | None:
    """`is_own` says whether a path is in one of the folders that wheelweld filled."""
    name = os.path.basename(program).removesuffix(".exe")
    if _PLAIN_TOOLS.fullmatch(name) and not any(arg.startswith("@") for arg in command):
        return None
    if name == "ldconfig" and list(command[1:]) == ["-p"]:  # for ctypes' find_library
        return None
    if name == "git" and is_own(os.fspath(cwd or ".")) and _asks_own_repository(command, is_own):
        return None
    is_watched = settings.VARIABLE in (os.environ if env is None else env)
    if is_watched and (command[:4] == shims.launch_command() or _is_our_python(program, command)):
        return None
    if name in ("sh", "bash") and command[1:2] == ["-c"]:
        name = f"`{command[2][:40]}`"
    return f"ran {name}, which is not traced"


def _asks_own_repository(command: Sequence[str], is_own: Callable[[str], bool]) -> bool:
    for before, arg in zip(command, command[1:]):  # noqa: B905, RUF007 (Python 3.9)
        option, _, value = arg.partition("=")
        if before in ("-C", "--git-dir", "--work-tree") or option in ("--git-dir", "--work-tree"):
            if not is_own(value or arg):
                return False
        elif before != "-c" and not arg.startswith("-"):
            return bool(_GIT_QUERIES.fullmatch(arg)) and "--no-index" not in command
    return True  # such as --version


def _is_our_python(program: str, command: Sequence[str]) -> bool:
    """The environment's interpreter or one of its scripts, which is then traced like this one."""
    scripts = os.path.dirname(sys.executable)
    if os.path.dirname(os.path.abspath(program)) != scripts:
        return False
    if os.path.basename(program).startswith("python"):
        return not any(re.fullmatch(r"-[a-zA-Z]*S[a-zA-Z]*", arg) for arg in command)
    with open(program, "rb") as stream:
        start = stream.read(2048)
    return start.startswith(b"#!") and os.fsencode(os.path.join(scripts, "python")) in start
