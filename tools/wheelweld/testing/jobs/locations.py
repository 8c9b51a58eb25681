"""Where the files of a lock's entry are, stored without a secret and found again for a replay.

| A file                    | Is stored as                   | Is found                          |
| ------------------------- | ------------------------------ | --------------------------------- |
| under its index           | a URL relative to that index   | under today's index               |
| elsewhere, as PyPI's are  | its name                       | by asking today's indexes for it  |
| of `NAME @ URL`           | that URL, with secrets masked  | by the URL in today's settings    |
"""

import posixpath
import re
from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from wheelweld import secrets
from wheelweld.errors import WheelweldError

Entry = Mapping[str, Any]
"""A table of `packages` in a pylock.toml."""

_DIRECT_REQUIREMENT = re.compile(r"(\S+) @ (git\+)?((?!file:)\w+://[^#]+)(#.*)?")


def stored(entry: Entry, indexes: Mapping[str, str]) -> Entry:
    """uv's `entry`, fit to be stored. `indexes` are URLs by name."""
    entry = deepcopy(dict(entry))
    entry.pop("index", None)
    for source in _direct_sources(entry):
        secrets.remember(f"@ {source['url']}")
        source["url"] = secrets.mask(source["url"])
    files = [f for f in _index_files(entry) if not f.get("url", "file:").startswith("file:")]
    for name, index in sorted(indexes.items(), key=lambda item: -len(_without_login(item[1]))):
        relative = [_relative(file["url"], index) for file in files]
        if files and all(relative):
            for file, url in zip(files, relative, strict=True):
                file["url"] = url
            return entry | {"tool": {"wheelweld": {"index": name}}}
    for file in files:
        file["name"] = _file_name(file)
        del file["url"]
    return entry


def index_of(entry: Entry) -> str | None:
    """The name of the index that its URLs are relative to."""
    name: str | None = entry.get("tool", {}).get("wheelweld", {}).get("index")
    return name


def located(entry: Entry, indexes: Mapping[str, str]) -> Entry:
    """A stored `entry` with whole URLs. Its files have only names if their index is not given."""
    entry, index = deepcopy(dict(entry)), index_of(entry)
    entry.pop("tool", None)
    for source in _direct_sources(entry):
        source["url"] = _with_secrets(entry["name"], source["url"])
    for file in _index_files(entry):
        if index is None or not file.get("url") or "://" in file["url"]:
            continue
        if index in indexes:
            file["url"] = urljoin(_as_folder(_without_login(indexes[index])), file["url"])
        else:
            file["name"] = _file_name(file)
            del file["url"]
    return entry


def lacks_urls(entry: Entry) -> bool:
    return any("url" not in file and "path" not in file for file in _index_files(entry))


def with_urls_from(entry: Entry, listed: Iterable[Entry]) -> Entry:
    """`entry` with those of its files that are among the `listed`. They keep their own hashes."""
    if not lacks_urls(entry):
        return entry
    places: dict[str, Entry] = {
        _file_name(file): {key: file[key] for key in ("url", "path") if key in file}
        for other in listed
        for file in _index_files(other)
    }

    def placed(files: Iterable[Entry]) -> list[Entry]:
        return [{**f, **places[_file_name(f)]} for f in files if _file_name(f) in places]

    found = {key: value for key, value in entry.items() if key not in ("wheels", "sdist")}
    if wheels := placed(entry.get("wheels", ())):
        found["wheels"] = wheels
    elif "wheels" in entry:  # so the sdist is not what the job installed
        raise _not_on_the_index(entry["wheels"][0])
    if "sdist" in entry:
        if sdists := placed([entry["sdist"]]):
            found["sdist"] = sdists[0]
        elif not wheels:
            raise _not_on_the_index(entry["sdist"])
    return found


def with_secrets_in_requirement(line: str) -> str:
    """A line of `uv pip freeze`, which gives a URL with no login and with secrets masked."""
    if not (parts := _DIRECT_REQUIREMENT.fullmatch(line)):
        return line
    name, git, url, fragment = parts.groups(default="")
    commit = ""
    if git:
        url, _, commit = url.rpartition("@")
    return f"{name} @ {git}{_with_secrets(name, url)}{commit and f'@{commit}'}{fragment}"


def _with_secrets(name: str, url: str) -> str:
    """The URL of this process's settings that `url` stands for."""
    known = [
        _without_revision(found) for found in secrets.known_urls() if secrets.MASK not in found
    ]
    known.sort(key=lambda found: urlsplit(found).username is None)
    # Either side may mask more than the other.
    pattern = "[^/]*".join(map(re.escape, _without_login(url).split(secrets.MASK)))
    if same := [found for found in known if re.fullmatch(pattern, _without_login(found))]:
        return same[0]
    if secrets.MASK not in url:
        return url
    file_name = _file_name({"url": url})
    if moved := [found for found in known if _file_name({"url": found}) == file_name]:
        return moved[0]
    raise WheelweldError(
        f"{name} came from {url}, and no requirement here says what that URL's secret is",
        fix=f"check out the commit that requires {name} by that URL",
    )


def _not_on_the_index(file: Entry) -> WheelweldError:
    return WheelweldError(
        f"the earlier run installed {_file_name(file)}, which the package index does not have",
        fix="set the index as that run did",
    )


def _index_files(entry: Entry) -> list[dict[str, Any]]:
    return [*entry.get("wheels", ()), *filter(None, [entry.get("sdist")])]


def _direct_sources(entry: Entry) -> list[dict[str, Any]]:
    sources = (entry.get(key, {}) for key in ("archive", "vcs"))
    return [source for source in sources if not source.get("url", "file:").startswith("file:")]


def _file_name(file: Entry) -> str:
    path = file.get("path") or unquote(urlsplit(file.get("url", "")).path)
    return str(file.get("name") or posixpath.basename(path))


def _relative(url: str, index: str) -> str | None:
    """None unless `url` is under `index`, or beside its `simple/`, with nothing secret after."""
    url, folder = _without_login(url).partition("#")[0], _as_folder(_without_login(index))
    parent = re.sub(r"/\+?simple/$", "/", folder)
    if "?" in url or not url.startswith(parent):
        return None
    if secrets.holds_secret(f"https://index/{url.removeprefix(parent)}"):
        return None
    return url.removeprefix(folder) if url.startswith(folder) else f"../{url.removeprefix(parent)}"


def _as_folder(index: str) -> str:
    return index.partition("?")[0].rstrip("/") + "/"


def _without_login(url: str) -> str:
    return re.sub(r"(?<=://)(?!git@)[^/]*@", "", url, count=1)


def _without_revision(url: str) -> str:
    """`git+URL@REVISION` as a lock has it."""
    if not url.startswith("git+"):
        return url
    return re.sub(r"^git\+(\w+://[^/]*/[^@]*).*", r"\1", url)
