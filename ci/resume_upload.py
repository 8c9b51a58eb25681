# From wheelweld 0.2.0 (sha256 d4d8cd70cc47). `init --refresh` updates it unless you edit it.
"""Copies the files of a release that the index does not have yet, so that an upload can be rerun.

    python ci/resume_upload.py dist/release dist/upload && twine upload dist/upload/*

It runs where the right to publish is held, and so installs nothing.
"""

import argparse
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import unquote, urlsplit
from urllib.request import Request, urlopen


class RefusalError(Exception):
    pass


class ProjectPage(HTMLParser):
    """An index's list of a project's files."""

    def __init__(self, html: str) -> None:
        super().__init__()
        self.hashes: dict[str, str] = {}  # such as "sha256=...", by file name
        self.feed(html)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a":
            link = urlsplit(dict(attrs).get("href") or "")
            self.hashes[unquote(link.path).rpartition("/")[2]] = link.fragment


def default_index() -> str | None:
    """PyPI's simple API, as pip names it when nothing is configured."""
    command = [sys.executable, "-m", "pip", "--isolated", "download", "--help"]
    variables = {**os.environ, "PIP_CONFIG_FILE": os.devnull, "COLUMNS": "1000"}
    said = subprocess.run(command, env=variables, capture_output=True, text=True).stdout
    if not (found := re.search(r"https://[\w.]+/simple", said)):
        # PyPI takes the same bytes again and refuses others, so the upload can go on.
        print("pip does not tell PyPI's address, so no file is left out; --index would give it")
    return found[0] if found else None


def hashes_on(index: str, project: str) -> dict[str, str]:
    url = f"{index.rstrip('/')}/{project}/"
    request = Request(url, headers={"Accept": "text/html", "Cache-Control": "no-cache"})
    try:
        with urlopen(request, timeout=60) as page:
            return ProjectPage(page.read().decode()).hashes
    except OSError as error:
        if isinstance(error, HTTPError) and error.code == 404:  # its first release
            return {}
        raise RefusalError(f"cannot read {url}: {error}") from error


def hash_of(file: Path, algorithm: str = "sha256") -> str:
    with file.open("rb") as stream:
        return f"{algorithm}={hashlib.file_digest(stream, algorithm).hexdigest()}"


def still_to_upload(release: Path, index: str | None) -> list[Path]:
    """Raises unless every file is as it was verified, and is either on the index or absent."""
    entries = [
        e for e in json.loads((release / "manifest.json").read_bytes())["files"] if e["upload"]
    ]
    if not entries:
        raise RefusalError(f"{release} holds nothing that is for upload")
    packages = {entry["package"] for entry in entries}
    published = {name: hashes_on(index, name) if index else {} for name in packages}
    pending, faults = [], []
    for entry in entries:
        file, theirs = release / entry["file"], published[entry["package"]].get(entry["file"])
        if hash_of(file) != f"sha256={entry['sha256']}":
            faults.append(f"{file.name} has changed since it was verified")
        elif theirs is None:
            pending.append(file)
        elif (algorithm := theirs.partition("=")[0]) not in hashlib.algorithms_guaranteed:
            faults.append(f"the index has {file.name}, and gives no hash to compare")
        elif theirs != hash_of(file, algorithm):
            faults.append(f"the index has other bytes as {file.name}, so release a new version")
        else:
            print(f"already there: {file.name}")
    if faults:
        raise RefusalError("\n".join(["nothing may be uploaded:", *faults]))
    return pending


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("release", type=Path, help="the folder that `wheelweld release` made")
    parser.add_argument("upload", type=Path, help="an empty or new folder, for what is left")
    parser.add_argument("--index", metavar="URL", help="the index's simple API (default: PyPI's)")
    args = parser.parse_args()
    try:
        if any(args.upload.glob("*")):
            raise RefusalError(f"{args.upload} is not empty")
        pending = still_to_upload(args.release, args.index or default_index())
        args.upload.mkdir(parents=True, exist_ok=True)
        for file in pending:
            print(f"to upload: {shutil.copy(file, args.upload)}")
    except (RefusalError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
