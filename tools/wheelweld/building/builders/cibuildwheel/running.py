"""Running cibuildwheel, and reading what it prints."""

import re
from pathlib import Path

from wheelweld import process
from wheelweld.building.builders.cibuildwheel.configuration import Inputs, prepare
from wheelweld.environments import programs
from wheelweld.errors import WheelweldError

_PURE_WHEEL_STATUS = 5
_TOOLS = {
    "compiler": r"(?m)^wheelweld-compiler: (.+)$",
    "image": r"Starting container image (\S+)\.\.\.",
}
_DECORATION = re.compile(r"\x1b\[[\d;]*m|^::(end)?group::", re.MULTILINE)
_COMPLAINTS = {
    r"(docker|podman) (not found|is too old)": "install Docker or Podman, and start it",
    r"Unable to find image|Error response from daemon": (
        "check that the engine can pull the image, or name another one as "
        "manylinux-x86_64-image or manylinux-aarch64-image in [tool.cibuildwheel]"
    ),
    r"exec format error": "build this platform on a machine of its own, or set up QEMU",
    r"unrecognized arguments: --env-dir": (
        'the image has an old `build`: set build-frontend = "build" in [tool.cibuildwheel]'
    ),
    r"Cannot repair wheel|cannot repair": (
        "install what is missing with before-all in [tool.cibuildwheel]"
    ),
}


class PureWheelError(WheelweldError):
    """The package has nothing compiled in it."""


def run_cibuildwheel(inputs: Inputs, stage: Path, log: Path) -> tuple[Path, dict[str, str]]:
    """The repaired wheel, in `stage`, and the tools that made it. A failure is a `CommandError`."""
    command = programs.module_command("cibuildwheel", extra="release")
    config_file, variables = prepare(inputs, stage)
    command += [f"--only={inputs.target.identifier}", f"--config-file={config_file}"]
    command += [f"--output-dir={stage / 'built'}"]
    try:
        output = process.run(command, cwd=inputs.source, env=variables, log=log)
    except process.CommandError as error:
        if error.status == _PURE_WHEEL_STATUS:
            raise PureWheelError("cibuildwheel does not build pure-Python wheels") from error
        raise
    (wheel,) = (stage / "built").glob("*.whl")
    tools = {k: m[1] for k, pattern in _TOOLS.items() if (m := re.search(pattern, output))}
    return wheel, tools


def own_complaint(output: str) -> tuple[str, str]:
    """The part of a failed run's output that holds the cause, and a fix where one is known."""
    output = _DECORATION.sub("", output)
    for pattern, fix in _COMPLAINTS.items():
        if match := re.search(f"^.*(?:{pattern}).*$", output, re.MULTILINE):
            return match[0], fix
    # cibuildwheel echoes each command. After the failed one's output it quotes that command
    # again, however long, and warns of the .so files that it sees, which are our toolkit's.
    before, failed, _ = output.rpartition("cibuildwheel: error: Command ")
    last_step = re.split(r"(?m)^ *\+ .*\n", before)[-1]
    said = re.split(r"(?m)^NOTE: Shared object|^ +✕", last_step)[0].strip()
    return said if failed and said else output, ""
