"""Working in a testbed by hand: a script that enters it, with the variables that its tests have."""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path

from merge_wheels import Variant
from wheelweld.environments.outer_environment import recording_outer_environment
from wheelweld.files import write_text
from wheelweld.secrets import holds_secret
from wheelweld.testing.testbed import Testbed

_ENTER = """\
#!/bin/sh
. {variables}
[ $# -eq 0 ] || exec "$@"
case "${{SHELL:=sh}}" in
  */bash | bash) exec "$SHELL" --rcfile {bashrc} ;;
  */zsh | zsh) _WHEELWELD_ZDOTDIR="${{ZDOTDIR:-$HOME}}" ZDOTDIR={folder} exec "$SHELL" ;;
esac
exec "$SHELL"
"""
# Ours come after the user's own start-up files, which often set PATH and CUDA_HOME.
_START_UP = {
    ".bashrc": '[ ! -f ~/.bashrc ] || . ~/.bashrc\n. {variables}\nPS1={prompt}"$PS1"\n',
    ".zshenv": """\
ZDOTDIR="$_WHEELWELD_ZDOTDIR"
[ ! -f "$ZDOTDIR/.zshenv" ] || . "$ZDOTDIR/.zshenv"
_WHEELWELD_ZDOTDIR="$ZDOTDIR" ZDOTDIR={folder}
""",
    ".zshrc": """\
ZDOTDIR="$_WHEELWELD_ZDOTDIR"
[ ! -f "$ZDOTDIR/.zshrc" ] || . "$ZDOTDIR/.zshrc"
. {variables}
PS1={prompt}"$PS1"
""",
}


def write_entrance(testbed: Testbed, folder: Path, variant: Variant) -> Path:
    """A script in `folder` that runs its arguments as a command, or else a shell."""
    changes, prompt = changes_inside(testbed), f"({variant}) "
    if os.name == "nt":
        return _write_for_cmd(changes, folder, prompt)
    lines = (
        f"unset {name}\n" if value is None else f"export {shlex.quote(f'{name}={value}')}\n"
        for name, value in changes.items()
    )
    write_text(folder / "variables.sh", "".join(lines))
    paths = {"variables": folder / "variables.sh", "bashrc": folder / ".bashrc", "folder": folder}
    quoted = {name: shlex.quote(str(path)) for name, path in paths.items()}
    for name, text in {"enter": _ENTER, **_START_UP}.items():
        write_text(folder / name, text.format(**quoted, prompt=shlex.quote(prompt)))
    (folder / "enter").chmod(0o755)
    return folder / "enter"


def changes_inside(testbed: Testbed) -> dict[str, str | None]:
    """What an entrance sets. A variable that holds a secret is left to the user's own shell."""
    variables = testbed.variables()
    names = ("PATH", "VIRTUAL_ENV", "PYTHONPATH", "PYTHONHOME", *testbed.settings)
    changes = {name: variables.get(name) for name in names}
    return recording_outer_environment(
        {name: value for name, value in changes.items() if not _is_secret(name, value)}
    )


def _is_secret(name: str, value: str | None) -> bool:
    """The old value is recorded too. A search path is always set, whatever its folders' names."""
    values = (value, os.environ.get(name))
    return not name.endswith("PATH") and any(holds_secret(f"{name}={v}") for v in values if v)


def _write_for_cmd(changes: Mapping[str, str | None], folder: Path, prompt: str) -> Path:
    lines = ["@echo off", "setlocal"]
    lines += [f'set "{name}={(value or "").replace("%", "%%")}"' for name, value in changes.items()]
    lines += [f'set "PROMPT={prompt}$P$G"', 'if "%~1"=="" (cmd) else (%*)', ""]
    write_text(folder / "enter.cmd", "\r\n".join(lines))
    return folder / "enter.cmd"
