"""A build's requirements, resolved and fetched here for the platform that will build."""

import re
import sys
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from wheelweld import process
from wheelweld.building.distributions import Distribution
from wheelweld.config.targets import Target
from wheelweld.cuda.toolkit import Toolkit
from wheelweld.environments import programs
from wheelweld.environments.cache import cache_folder, made_once
from wheelweld.environments.uv import run_uv, uv_variables
from wheelweld.errors import WheelweldError

_PIP_VARIABLES = {
    "UV_INDEX_URL": "PIP_INDEX_URL",
    "UV_DEFAULT_INDEX": "PIP_INDEX_URL",
    "UV_EXTRA_INDEX_URL": "PIP_EXTRA_INDEX_URL",
    "UV_INDEX": "PIP_EXTRA_INDEX_URL",
    "UV_FIND_LINKS": "PIP_FIND_LINKS",
}


@dataclass(frozen=True)
class Wheelhouse:
    wheels: dict[str, Path]  # by name; a requirement with no wheel is left to the build's own pip
    versions: dict[str, str]


def fetch_wheelhouse(
    requirements: Iterable[str], siblings: Sequence[Distribution], toolkit: Toolkit, target: Target
) -> Wheelhouse:
    """`requirements`, the toolkit's bindings and all that they need. `siblings` beat the index."""
    requirements = [*requirements, toolkit.bindings_requirement]
    local = {sibling.name: sibling for sibling in siblings}
    # The resolver gets what the siblings need, not the siblings: their glibc is the container's.
    wanted = [*map(Requirement, requirements), *(r for s in siblings for r in s.requires)]
    lock = run_uv(
        *("pip", "compile", "-", "--format=pylock.toml", "--python", sys.executable),
        *("--python-version", target.python_version),
        *("--python-platform", target.platform.uv_target),
        stdin="".join(f"{r}\n" for r in wanted if canonicalize_name(r.name) not in local),
        purpose=f"resolve the build requirements for {target}",
    )
    locked = tomllib.loads(lock).get("packages", [])
    versions = {entry["name"]: entry["version"] for entry in locked if entry.get("wheels")}
    if not versions.get("cuda-bindings", "").startswith(f"{toolkit.version}."):
        raise WheelweldError(
            f"found no wheel of {toolkit.bindings_requirement} for {target}, to match the headers",
            fix="remove whatever overrides its version, such as UV_OVERRIDE",
        )
    wheels = {name: _download(name, version, target) for name, version in versions.items()}
    return Wheelhouse(
        wheels | {name: sibling.path for name, sibling in local.items()},
        versions | {name: str(sibling.version) for name, sibling in local.items()},
    )


def _download(name: str, version: str, target: Target) -> Path:
    def fetch(folder: Path) -> None:
        command = [*programs.module_command("pip", extra="release"), "download", "--no-deps"]
        command += ["--only-binary=:all:", "--implementation=cp", f"--abi={target.abi}"]
        command += [f"--python-version={target.python_version}", f"--dest={folder}"]
        command += [f"--platform={tag}" for tag in _platform_tags(target)]
        try:
            process.run([*command, f"{name}=={version}"], env=_pip_variables())
        except process.CommandError as error:
            said = process.tail(error.output, lines=3)
            raise WheelweldError(f"cannot fetch {name} {version} for {target}:\n{said}") from error

    entry = cache_folder("wheels") / f"{name}-{version}-{target.identifier}"
    return next(made_once(entry, fetch).glob("*.whl"))


def _platform_tags(target: Target) -> list[str]:
    machine = target.platform.machine
    if target.platform.os == "windows":
        return [f"win_{machine}"]
    newest_glibc = int(target.platform.uv_target.rpartition("_")[2])
    families = [f"manylinux_2_{minor}" for minor in range(newest_glibc, 4, -1)] + ["manylinux2014"]
    return [f"{family}_{machine}" for family in families]


def _pip_variables() -> dict[str, str]:
    """Send pip to the indexes that uv has just resolved against."""
    variables = uv_variables()
    for theirs, pips in _PIP_VARIABLES.items():
        if value := variables.get(theirs):
            # uv may name an index, as in `name=url`, and puts commas between find-links.
            variables[pips] = re.sub(r"(?<!\S)[\w-]+=", "", value).replace(",", " ")
    return variables
