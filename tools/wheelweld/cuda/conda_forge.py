"""Packages from conda-forge, through the mirror that the user's conda, mamba or pixi would use."""

import asyncio
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import yaml

from wheelweld import secrets
from wheelweld.config.platforms import Platform
from wheelweld.errors import WheelweldError
from wheelweld.files import replacing, write_text

if TYPE_CHECKING:
    from rattler import Client, Gateway, RepoDataRecord

_CHANNEL = "conda-forge"


class PinnedPackage(NamedTuple):
    path: str  # in the channel, as in linux-64/zstd-1.5.7-hb78ec9c_6.conda
    sha256: str


def unpack_newest(specs: Sequence[str], platform: Platform, prefix: Path) -> None:
    """Install the newest match of each spec, with the other parts of the same CUDA release.

    What else they depend on is the C and C++ run time, which every machine has.
    """

    async def newest(spec: str, gateway: "Gateway") -> "RepoDataRecord":
        subdirs: Any = [platform.name, "noarch"]
        found = await gateway.query([channel()], subdirs, [spec], recursive=False)
        records = [record for subdir in found for record in subdir]
        if not records:
            raise WheelweldError(f"{_CHANNEL} has no {spec} for {platform.name}")
        return max(records, key=lambda record: (record.version, record.build_number))

    async def unpack() -> None:
        client, gateway = _connect()
        records = [await newest(spec, gateway) for spec in specs]
        for record in records:  # it grows as it is read
            for dependency in record.depends:
                name, *pin = dependency.split()
                is_new = all(name != known.name.normalized for known in records)
                if name.startswith("cuda-") and len(pin) == 2 and is_new:  # a version and a build
                    records.append(await newest(f"{name} =={pin[0]} {pin[1]}", gateway))
        await _install(records, prefix, prefix, client)

    with _reporting():
        asyncio.run(unpack())


def install_pinned(packages: Sequence[PinnedPackage], draft: Path, prefix: Path) -> None:
    """Install into `draft`, to run once that is renamed to `prefix`. A wrong hash is refused."""
    from rattler import BuildString, Channel, PackageRecord, RepoDataRecord

    def record(package: PinnedPackage, base_url: str) -> RepoDataRecord:
        subdir, file_name = package.path.split("/")
        stem = file_name.removesuffix(".conda").removesuffix(".tar.bz2")
        name, version, build = stem.rsplit("-", 2)
        digest = bytes.fromhex(package.sha256)
        described = PackageRecord(name, version, BuildString(build), 0, subdir, sha256=digest)
        return RepoDataRecord(described, file_name, f"{base_url}/{package.path}", base_url)

    with _reporting():
        base_url = Channel(channel()).base_url.rstrip("/")
        records = [record(package, base_url) for package in packages]
        asyncio.run(_install(records, draft, prefix, _connect()[0]))


def channel() -> str:
    """conda-forge's name, or its address where the user's conda settings give it another."""
    settings = _conda_settings()
    if mirrors := (settings.get("mirrored_channels") or {}).get(_CHANNEL):
        return str(mirrors[0])
    for listed in map(str, settings.get("channels") or ()):
        if "://" in listed and listed.rstrip("/").endswith(f"/{_CHANNEL}"):
            return listed
    base = (settings.get("custom_channels") or {}).get(_CHANNEL) or settings.get("channel_alias")
    return f"{str(base).rstrip('/')}/{_CHANNEL}" if base else _CHANNEL


def _conda_settings() -> dict[str, Any]:
    """What conda and mamba would read. Later files win, and the variables over all."""
    home = Path.home()
    folders = [Path("/etc/conda"), home / ".config/conda", home / ".conda", home]
    if prefix := os.environ.get("CONDA_PREFIX"):
        folders.append(Path(prefix))
    files = [folder / name for folder in folders for name in (".condarc", "condarc", ".mambarc")]
    files += [Path(os.environ[name]) for name in ("CONDARC", "MAMBARC") if name in os.environ]
    settings: dict[str, Any] = {}
    for file in filter(Path.is_file, files):
        try:
            settings |= dict(yaml.safe_load(file.read_bytes()) or {})
        except (yaml.YAMLError, TypeError, ValueError) as error:
            raise WheelweldError(f"cannot read conda's settings: {error}", file=file) from error
    if alias := os.environ.get("CONDA_CHANNEL_ALIAS") or os.environ.get("MAMBA_CHANNEL_ALIAS"):
        settings["channel_alias"] = alias
    secrets.remember(settings)
    return settings


def _connect() -> tuple["Client", "Gateway"]:
    from rattler import Client, Config, Gateway

    config = Config.load_from_default_locations("pixi")
    client = Client.from_config(config)
    return client, Gateway.from_config(config, client=client)


async def _install(
    records: list["RepoDataRecord"], draft: Path, prefix: Path, client: "Client"
) -> None:
    from rattler import install

    await install(
        records,
        draft,
        alternative_target_prefix=prefix,
        client=client,
        execute_link_scripts=False,
        show_progress=False,
    )
    for record in draft.glob("conda-meta/*.json"):  # each names its channel's URL
        write_text(record, json.dumps(secrets.mask_values(json.loads(record.read_bytes()))))
    # Or damage to one of these files would reach rattler's cache, and come back from there.
    for folder, _, names in os.walk(draft):
        for file in map(Path(folder).joinpath, names):
            if not file.is_symlink() and file.stat().st_nlink > 1:
                with replacing(file) as copy:
                    shutil.copy2(file, copy)


@contextmanager
def _reporting() -> Iterator[None]:
    from rattler import exceptions

    try:
        yield
    except (exceptions.GatewayError, exceptions.FetchRepoDataError) as error:
        raise WheelweldError(
            f"{_CHANNEL} cannot be reached: {error}",
            fix="check the network and the proxy, or name a mirror in CONDA_CHANNEL_ALIAS",
        ) from error
    except (
        exceptions.ConfigError,
        exceptions.InstallerError,
        exceptions.InvalidChannelError,
        exceptions.SolverError,
    ) as error:
        raise WheelweldError(f"cannot install from {_CHANNEL}: {error}") from error
