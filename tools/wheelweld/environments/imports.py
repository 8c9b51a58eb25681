"""Importing modules in a new process of an environment."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from wheelweld import process
from wheelweld.environments import importer
from wheelweld.environments.scratch import scratch_folder
from wheelweld.environments.virtual import Environment
from wheelweld.errors import WheelweldError


@dataclass(frozen=True)
class ImportPass:
    """What one process imported, and what it failed to."""

    loaded: Mapping[str, str]
    failures: Mapping[str, str]
    files: Sequence[str]  # that the process opened or loaded
    culprit: str | None = None  # the module that turned a free-threaded Python's GIL on
    untried: Sequence[str] = ()  # those that were not loaded by then


def try_imports(
    environment: Environment, names: Sequence[str], whose: str, where: str, **settings: str
) -> ImportPass:
    """`whose` and `where` are for the error, if Python crashes. `settings` are variables."""
    variables = environment.variables() | settings
    with scratch_folder() as folder:
        report = folder / "loaded.json"
        # With no -B, Python would leave bytecode among the packages of --python.
        command: process.Command = [environment.python, "-I", "-B", importer.__file__, report]
        status = 0
        try:
            said = process.run(command, cwd=folder, env=variables, stdin=json.dumps(names))
        except process.CommandError as error:
            status, said = error.status, error.output
        if status or not report.exists():
            _, mark, last = said.rpartition(importer.MARK)
            step, _, output = last.partition("\n") if mark else ("starting", "", said)
            cause = f"{whose} crashed Python {where}, with status {status}, while {step}"
            raise WheelweldError(f"{cause}:\n{process.tail(output)}" if output.strip() else cause)
        loaded, failures, files, gil = json.loads(report.read_bytes())
    return ImportPass(loaded, failures, files, **gil)
