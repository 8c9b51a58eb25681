"""Running cibuildwheel, and reading what it prints."""

import re
from pathlib import Path

from wheelweld import process
from wheelweld.building.builder import PureWheelError
from wheelweld.building.builders.cibuildwheel.configuration import Inputs, prepare
from wheelweld.building.repair import FOR_EVERY_PROCESSOR, NEEDS_NEWER_PROCESSOR
from wheelweld.cuda.msvc import developer_environment
from wheelweld.environments import programs

_PURE_WHEEL_STATUS = 5
_TOOLS = {
    "compiler": r"(?m)^wheelweld-compiler: (.+)$",
    "image": r"Starting container image (\S+)\.\.\.",
}
_COLOURS = re.compile(r"\x1b\[[\d;]*m")
# What leads up to cibuildwheel's last words: its own error, or the traceback of its crash.
_VERDICT = re.compile(
    r"cibuildwheel: error: |"
    r"Traceback .*\n(?=(?:  .*\n)*.*cibuildwheel.__main__\.py)(?:  .*\n)+"
)
# How it echoes a command in the container, and one on this machine.
_ECHOES = (re.compile(r"(?m)^    \+ .*\n"), re.compile(r"(?m)^\+ .*\n"))
# What follows a command's own output: pip's, build's and uv's last words, cibuildwheel's warning of
# .so files, which are our toolkit's, and the time that the step took.
_AFTERWORD = re.compile(
    r"(?m)^(?: +\[end of output\]|(?:TIP .*\s+)?ERROR Backend |\s*(?:error|\S) Failed to build `|"
    r"NOTE: Shared object| +(?:✕|failed) [\d.]+s$)"
)
_FAILED_TO_CREATE = re.compile(r"Command \['(docker|podman)', 'create'")
_PULL_FIX = (
    "check that the engine can pull the image, or name another one as "
    "manylinux-x86_64-image or manylinux-aarch64-image in [tool.cibuildwheel]"
)
_FIXES = {
    r"(docker|podman) is too old": "start the engine, or install a newer one",
    r"exec format error": "build this platform on a machine of its own, or set up QEMU",
    r"unrecognized arguments: --env-dir": (
        'the image has an old `build`: set build-frontend = "build" in [tool.cibuildwheel]'
    ),
    NEEDS_NEWER_PROCESSOR.pattern: FOR_EVERY_PROCESSOR,
    r"Cannot repair wheel|cannot repair": (
        "install what is missing with before-all in [tool.cibuildwheel]"
    ),
}


def run_cibuildwheel(inputs: Inputs, stage: Path, log: Path) -> tuple[Path, dict[str, str]]:
    """The repaired wheel, in `stage`, and the tools that made it. A failure is a `CommandError`."""
    command = programs.module_command("cibuildwheel", extra="release")
    config_file, variables = prepare(inputs, stage)
    if not inputs.in_container:
        variables = developer_environment(variables, inputs.toolkit if inputs.kernels else None)
    command += [f"--only={inputs.target.identifier}", f"--config-file={config_file}"]
    command += [f"--output-dir={stage / 'built'}"]
    if inputs.project != inputs.source:
        command.append(f"./{inputs.source.relative_to(inputs.project).as_posix()}")
    try:
        output = process.run(command, cwd=inputs.project, env=variables, log=log)
    except process.CommandError as error:
        if error.status == _PURE_WHEEL_STATUS:
            raise PureWheelError("cibuildwheel does not build pure-Python wheels") from error
        raise
    (wheel,) = (stage / "built").glob("*.whl")
    tools = {k: m[1] for k, pattern in _TOOLS.items() if (m := re.search(pattern, output))}
    return wheel, tools


def own_complaint(output: str) -> tuple[str, str]:
    """What the command that failed has printed, and a fix where one is known.

    Nothing earlier counts: a first pull of the image, for one, begins with an error of the engine.
    """
    output = _COLOURS.sub("", output)
    before, *verdicts = _VERDICT.split(output)
    verdict = verdicts[0] if verdicts else ""
    echo = next((echo for echo in _ECHOES if echo.search(before)), _ECHOES[0])
    said = _AFTERWORD.split(echo.split(before)[-1])[0].strip()
    if _FAILED_TO_CREATE.match(verdict):
        return said, _PULL_FIX
    # Of a command that failed, the verdict only quotes every word again.
    if not (said and verdict.startswith("Command ")):
        said = f"{said}\n{verdict.strip()}".strip()
    return said, next((fix for cause, fix in _FIXES.items() if re.search(cause, said)), "")
