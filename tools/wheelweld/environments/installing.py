"""`uv pip install`, neither filling uv's cache with our wheels nor trusting damaged files in it.

That cache is the user's: no entry in it is changed or removed here.
"""

import base64
import csv
import json
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from packaging.utils import canonicalize_name

from wheelweld import secrets
from wheelweld.environments.uv import UnreadableCacheError, run_uv
from wheelweld.errors import WheelweldError
from wheelweld.files import sha256, write_text

# A line of `--dry-run`, as in " + demo @ file:///demo-1-py3-none-any.whl" or " - numpy==2.3.0".
_CHANGE = re.compile(r"^ ([+-]) ([\w.-]+)(.*)$", re.MULTILINE)
WHEEL_FILE = re.compile(r" @ file:.*\.whl(#.*)?$")


def install_into(
    python: Path,
    site_packages: Path,
    requirements: Sequence[str],
    options: Sequence[str],
    *,
    purpose: str,
    for_build: bool,
) -> None:
    def run(*arguments: str, with_stderr: bool = False) -> str:
        command = ("pip", "install", f"--python={python}", *arguments, "--", *requirements)
        return run_uv(*command, purpose=purpose, for_build=for_build, with_stderr=with_stderr)

    if "--refresh" in options or any("file:" in text for text in (*requirements, *options)):
        changes = _CHANGE.findall(run(*options, "--dry-run", with_stderr=True))
        # uv keeps an unpacked copy of each wheel that it installs, and each edit makes a new wheel.
        # So those that are given by file go in first, with no cache, and then count as installed.
        wheels = {name: name + rest for _, name, rest in changes if WHEEL_FILE.match(rest)}
        if wheels:
            # Removals come first, since one may take a file that a new wheel has too.
            if removed := [name for sign, name, _ in changes if sign == "-" and name not in wheels]:
                run_uv("pip", "uninstall", "--python", python, *removed, purpose=purpose)
            install_wheel_files(python, wheels.values(), purpose=purpose)
            if all(sign == "-" or name in wheels for sign, name, _ in changes):
                return
            done = {"--reinstall", *(f"--reinstall-package={name}" for name in wheels)}
            options = [option for option in options if option not in done]

    def install(*more: str) -> None:
        if "--refresh" in options and not more:
            # The dry run has read the index anew, and many mirrors would send each wheel again.
            # Offline, --upgrade refreshes only the wheels of folders, which may have been rebuilt.
            others = (option for option in options if option != "--refresh")
            with suppress(WheelweldError):  # as when uv's cache lacks one
                run(*others, "--offline", "--upgrade")
                return
        run(*options, *more)

    install_verified(site_packages, install, only_links=True)


def install_wheel_files(python: Path, requirements: Iterable[str], *, purpose: str) -> None:
    """Install just these `NAME @ file:` requirements, and leave nothing in uv's cache."""
    options = ("--no-deps", "--reinstall", "--no-cache", "--link-mode=copy")
    command = ("pip", "install", f"--python={python}", *options, "--", *requirements)
    run_uv(*command, purpose=purpose, constrained=False)


def install_verified(
    site_packages: Path, install: Callable[..., object], *, only_links: bool = False
) -> None:
    """Call `install`, and again with further options for uv if that brought damaged files.

    uv installs hard links into its cache, so a file that was written to in any environment is
    damaged there too. `only_links` spares reading the files that uv has copied.
    """
    before = _records(site_packages)
    try:
        install()
        now = _records(site_packages)
        new = [record for record, date in now.items() if before.get(record) != date]
        if damaged := _damaged_distributions(new, only_links):
            install("--no-cache", *(f"--reinstall-package={name}" for name in damaged))
    except UnreadableCacheError:
        install("--no-cache", "--reinstall")  # what it did install may be damaged too
    finally:
        _mask_direct_urls(site_packages)


def _mask_direct_urls(site_packages: Path) -> None:
    """uv records the URL of `NAME @ URL` without its login, but with its path and query."""
    for file in site_packages.glob("*.dist-info/direct_url.json"):
        try:
            origin = json.loads(file.read_bytes())
            url = origin["url"]
        except (ValueError, LookupError, TypeError):  # a damaged one
            continue
        if url.startswith("file:") or secrets.MASK in url:
            continue
        secrets.remember(f"@ {url}")
        if secrets.holds_secret(url):
            record, old_digest = file.with_name("RECORD"), _record_digest(file)
            old_row = f"{old_digest},{file.stat().st_size}"
            write_text(file, json.dumps(origin | {"url": secrets.mask(url)}))
            new_row = f"{_record_digest(file)},{file.stat().st_size}"
            write_text(record, record.read_text("utf-8").replace(old_row, new_row))


def distribution_name(dist_info: Path) -> str:
    return canonicalize_name(dist_info.name.partition("-")[0])


def _records(site_packages: Path) -> dict[Path, int]:
    """The RECORD file of each distribution, with its date."""
    return {file: file.stat().st_mtime_ns for file in site_packages.glob("*.dist-info/RECORD")}


def _damaged_distributions(records: Iterable[Path], only_links: bool) -> list[str]:
    """The names of those with a file that is not what their RECORD says."""
    owners: dict[Path, dict[str, str]] = {}  # several distributions may have a file of one name
    for record in records:
        name = distribution_name(record.parent)
        for row in csv.reader(record.read_text("utf-8").splitlines()):
            if len(row) == 3 and row[1].startswith("sha256="):
                digest = row[1].removeprefix("sha256=").rstrip("=")
                owners.setdefault(record.parents[1] / row[0], {})[digest] = name
    damaged: set[str] = set()
    for file, names in owners.items():
        with suppress(FileNotFoundError):
            if only_links and file.stat().st_nlink == 1:
                continue
            if _record_digest(file) not in names:
                damaged.update(names.values())
    return sorted(damaged)


def _record_digest(file: Path) -> str:
    return base64.urlsafe_b64encode(bytes.fromhex(sha256(file))).decode().rstrip("=")
