"""A job: its values, the ID that is made from them, and the runner that takes it."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from merge_wheels import Variant
from wheelweld.config.platforms import PLATFORMS
from wheelweld.config.yamlfile import Node
from wheelweld.matrix.keys import (
    ABSENT,
    ENV_ALIASES,
    ENV_PREFIX,
    KEYS,
    PER_THREAD_VARIABLE,
    Values,
    key_order,
    major_of,
    or_default,
    without_defaults,
)
from wheelweld.matrix.model import Matrix
from wheelweld.matrix.rules import MACHINE_KEYS, runner_driver
from wheelweld.secrets import is_plainly_secret

# How each key shows in an ID, in order. Users' scripts hold IDs: only ever add to this.
_ID_PARTS = {
    "PLATFORM": "{}",
    "FLAVOR": "{}",
    "PY_VER": "py{}",
    "CUDA_VER": "cu{}",
    "LOCAL_CTK": "local",
    "GPU": "{}",
    "GPU_COUNT": "x{}",
    "DRIVER": "driver_{}",
    "DRIVER_MODE": "{}",
    "MODE": "{}",
    "TORCH_VER": "torch_{}",
    "TORCH_CUDA": "{}",
    "NUMBA_CUDA": "numba_{}",
    "BINDINGS": "bindings_{}",
    "PER_THREAD_STREAM": "ptds",
}


@dataclass(frozen=True)
class Job:
    values: Values
    place: Node
    """The row or the block that the job comes from."""
    written: Mapping[str, object] = field(default_factory=dict)
    runner: str = ""
    packages: tuple[str, ...] = ()
    """The packages that a change has narrowed the job to, if any has."""

    def __getitem__(self, key: str) -> str:
        return or_default(key, self.values.get(key, ABSENT))

    @property
    def os(self) -> str:
        return PLATFORMS[self["PLATFORM"]].os

    @property
    def arch(self) -> str:
        return PLATFORMS[self["PLATFORM"]].arch

    @property
    def variant(self) -> Variant:
        """The build of a merged wheel that the job tests."""
        return Variant(major_of(self["CUDA_VER"]))

    @cached_property
    def id(self) -> str:
        """Depends on this job's values alone, so other jobs can come and go."""
        values = without_defaults(self.values)
        parts = [form.format(values[key]) for key, form in _ID_PARTS.items() if key in values]
        # The project's own keys may hold any text: a hint of it is for people, the hash for IDs.
        if others := sorted((key, value) for key, value in values.items() if key not in KEYS):
            shown = " ".join(value for key, value in others if not is_plainly_secret(key, value))
            words = re.findall(r"[a-z0-9.]+", shown.lower())
            digest = hashlib.sha256(ascii(others).encode()).hexdigest()[:6]
            parts += filter(None, ["-".join(words)[:24].strip("-."), digest])
        return "-".join(parts).lower()

    @property
    def variables(self) -> dict[str, str]:
        """The environment variables that the job sets."""
        keys = [key for key in {**self.values, **self.written} if key.startswith(ENV_PREFIX)]
        variables = {k.removeprefix(ENV_PREFIX): self[ENV_ALIASES.get(k, k)] for k in keys}
        if self["PER_THREAD_STREAM"] == "1":
            variables[PER_THREAD_VARIABLE] = "1"
        return variables

    @property
    def markers(self) -> dict[str, str]:
        """What a requirement's marker sees in the job."""
        python, windows = self["PY_VER"].removesuffix("t"), self.os == "windows"
        machine = PLATFORMS[self["PLATFORM"]].machine
        return {
            "os_name": "nt" if windows else "posix",
            "sys_platform": "win32" if windows else "linux",
            "platform_system": "Windows" if windows else "Linux",
            "platform_machine": machine.upper() if windows else machine,
            "python_version": python,
            "python_full_version": f"{python}.99",
        }

    def as_json(self) -> dict[str, Any]:
        """An entry of GitHub's `strategy.matrix.include`. A row's keys stay where it had them."""
        as_written = {ENV_ALIASES.get(key, key) for key in self.written}
        chosen = {
            key: value for key, value in self.values.items() if value and key not in as_written
        }
        flat = {**chosen, **self.written, "OS": self.os, "ARCH": self.arch, "RUNNER": self.runner}
        entry: dict[str, Any] = {"ID": self.id}
        for key in sorted(flat, key=key_order):
            if key.startswith(ENV_PREFIX):
                entry.setdefault("ENV", {})[key.removeprefix(ENV_PREFIX)] = flat[key]
            else:
                entry[key] = flat[key]
        return entry | ({"PACKAGES": ",".join(self.packages)} if self.packages else {})


def runner_label(job: Job, matrix: Matrix) -> str:
    """The label from the first template there is: the job's, its runner's or the file's."""
    machine = {key: job.values.get(key, ABSENT) for key in MACHINE_KEYS}
    able = [runner for runner in matrix.runners if runner.can_take(machine)]
    with_driver = [r for r in able if job["DRIVER"] in r.offers.get("DRIVER", ["latest"])]
    driver = job["DRIVER"] if with_driver else runner_driver(job["DRIVER"])
    runner = next(iter(with_driver or able), None)
    usual = matrix.runner_label if job["GPU"] else PLATFORMS[job["PLATFORM"]].runner
    template = job["RUNNER"] or (runner and runner.label) or usual
    special = {"OS": job.os, "ARCH": job.arch, "DRIVER": driver}

    def fill(field: re.Match[str]) -> str:
        dash, names = field.groups()
        keys = (key.strip() for key in names.split("|"))
        found: Iterator[str] = filter(None, (special.get(key) or job[key] for key in keys))
        if value := next(found, None):
            return f"{dash}{value}"
        if dash:
            return ""
        raise job.place.error(
            f"the runner label {template} needs {names}, which a job from here lacks",
            "give the job that key, or name a second one to fall back on, as in {FLAVOR|OS}",
        )

    return re.sub(r"\{(-?)([^{}]*)\}", fill, template)
