"""Resolving requirements on the user's index for any platform, and fetching just those wheels."""

import hashlib
import re
import sys
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from packaging.requirements import Requirement
from packaging.tags import Tag
from packaging.utils import canonicalize_name, parse_wheel_filename

from wheelweld import process
from wheelweld.config.targets import Target
from wheelweld.environments.cache import cache_folder, made_once
from wheelweld.environments.index_settings import index_settings, path_of
from wheelweld.environments.uv import UnresolvableError, run_uv
from wheelweld.errors import WheelweldError

_PYTHON_3 = re.compile(r"(cp|py)3\d*")
_URL_WITH_PASSWORD = re.compile(r"""https?://[^\s"'/]+@[^\s"']+""")


@dataclass(frozen=True)
class IndexWheel:
    url: str
    sha256: str | None  # an index need not give one

    @property
    def file_name(self) -> str:
        return unquote(urlsplit(self.url).path.rpartition("/")[2])

    @property
    def tags(self) -> frozenset[Tag]:
        return parse_wheel_filename(self.file_name)[3]


@dataclass(frozen=True)
class Pin:
    """The release that a requirement resolved to."""

    version: str
    wheel: IndexWheel | None  # `None` if it has only sources for the target


def resolve(
    requirements: Iterable[str],
    target: Target,
    *options: str,
    purpose: str,
    for_build: bool = False,
) -> dict[str, Pin]:
    """By name. `options` go to `uv pip compile`; the rest is as for `run_uv`."""
    platform = f"--python-platform={target.platform.uv_target}"
    locked = _lock(requirements, target, platform, *options, purpose=purpose, for_build=for_build)
    if target.python != target.python_version:
        # uv cannot be told of a free-threaded Python, and lists only the wheels of the usual one.
        pins = [f"{e['name']}=={e['version']}" for e in locked.values() if "wheels" in e]
        locked |= _lock(pins, target, "--universal", "--no-deps", purpose=purpose)
    return {name: Pin(e.get("version", ""), _best_wheel(e, target)) for name, e in locked.items()}


def fetch_wheel(requirement: str, target: Target, *options: str) -> Path:
    """The one wheel that `requirement` resolves to, without what that depends on."""
    purpose = f"find a wheel of {requirement} for {target}"
    pins = resolve(
        [requirement], target, "--no-deps", "--only-binary=:all:", *options, purpose=purpose
    )
    pin = pins.get(canonicalize_name(Requirement(requirement).name))
    if pin is None or pin.wheel is None:
        raise UnresolvableError(f"cannot {purpose}")
    return download(pin.wheel)


def download(wheel: IndexWheel) -> Path:
    """The file that was resolved, and no other of its name. It is cached."""
    if wheel.url.startswith("file:"):
        return path_of(wheel.url)

    def fetch(folder: Path) -> None:
        # pip, since uv keeps no wheel whole. It refuses one whose tags it was not told to expect.
        tag = min(wheel.tags, key=lambda tag: (not _PYTHON_3.fullmatch(tag.interpreter), str(tag)))
        version = tag.interpreter[2:]
        command = [sys.executable, "-P", "-m", "pip", "download", "--no-deps", f"--dest={folder}"]
        command += [f"--python-version={version}", f"--abi={tag.abi}", f"--platform={tag.platform}"]
        command += ["--implementation=cp", "--ignore-requires-python", "--no-input"]
        link = f"{wheel.url}#sha256={wheel.sha256}" if wheel.sha256 else wheel.url
        try:
            process.run([*command, link], env=_pip_variables())
        except process.CommandError as error:
            said = process.tail(error.output, lines=5)
            raise WheelweldError(f"cannot fetch {wheel.file_name}:\n{said}") from error

    name, version = parse_wheel_filename(wheel.file_name)[:2]
    identity = hashlib.sha256(f"{wheel.file_name} {wheel.sha256 or wheel.url}".encode())
    entry = cache_folder("wheels") / f"{name}-{version}-{identity.hexdigest()[:16]}"
    return made_once(entry, fetch) / wheel.file_name


def _lock(
    requirements: Iterable[str],
    target: Target,
    *options: str,
    purpose: str,
    for_build: bool = False,
) -> dict[str, Any]:
    lock = run_uv(
        *("pip", "compile", "-", "--format=pylock.toml", "--python", sys.executable),
        *(f"--python-version={target.python_version}", *options),
        stdin="".join(f"{requirement}\n" for requirement in requirements),
        purpose=purpose,
        for_build=for_build,
    )
    return {entry["name"]: entry for entry in tomllib.loads(lock).get("packages", [])}


def _best_wheel(entry: Mapping[str, Any], target: Target) -> IndexWheel | None:
    files = entry.get("wheels") or [entry.get("archive", {})]
    found = (_read_file(file) for file in files if file)
    by_tag = {tag: w for w in found if w.file_name.endswith(".whl") for tag in w.tags}
    return next((by_tag[tag] for tag in target.installable_tags() if tag in by_tag), None)


def _read_file(file: Mapping[str, Any]) -> IndexWheel:
    # A path is from the folder that uv ran in.
    url = file.get("url") or Path(Path.cwd().anchor, file["path"]).as_uri()
    return IndexWheel(url.partition("#")[0], file.get("hashes", {}).get("sha256"))


def _pip_variables() -> dict[str, str]:
    """What pip needs to get into the indexes that uv knows of. It is asked to resolve nothing."""
    settings = index_settings()
    variables = dict(settings.variables)
    indexes = " ".join(value for name, value in variables.items() if name.startswith("UV_"))
    logins = _URL_WITH_PASSWORD.findall(" ".join([indexes, *settings.uv_configuration()]))
    for name, scheme, place in re.findall(r"([\w-]+)=(https?://)(\S+)", indexes):
        prefix = "UV_INDEX_" + name.upper().replace("-", "_")
        user, password = (variables.get(f"{prefix}_{key}", "") for key in ("USERNAME", "PASSWORD"))
        if password:
            logins.append(f"{scheme}{quote(user, safe='')}:{quote(password, safe='')}@{place}")
    return variables | {
        "PIP_EXTRA_INDEX_URL": " ".join(logins),
        "PIP_TRUSTED_HOST": variables.get("UV_INSECURE_HOST", ""),
        "PIP_CERT": variables.get("PIP_CERT") or variables.get("SSL_CERT_FILE", ""),
        "PIP_CLIENT_CERT": variables.get("SSL_CLIENT_CERT", ""),
    }
